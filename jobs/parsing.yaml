# Table 4 of the paper: trees decoded from the probes.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [15, 16]
seeds: 1
probes:
  - {preset: II, objectives: [dep_depth, dep_distance]}
  - {preset: A, objectives: [dep_depth, dep_distance]}  # Trained apart, and joined for UAS.
  - {preset: B, objectives: [dep_depth, dep_distance]}
  - C
  - E
