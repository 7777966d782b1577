# Figures 5 and 6 and footnote 4 of the paper: the penalties in training, and their weights.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [16]
seeds: 1
solver: paper                        # Only this solver has an orthogonality penalty.
probes:
  - {objectives: [dep_distance], lambda_o: [0.005, 0.05, 0.5]}
  - {objectives: [dep_distance], penalty: dso_squared}  # Eq. 9 as it is printed.
  - {objectives: [dep_distance], penalty: so}           # Eq. 13.
  - {objectives: [dep_distance], lambda_s: 0.05}
