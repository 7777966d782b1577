# One seed of the cells that docs/measurements.md compares with the paper.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
seeds: 1
probes:
  - {preset: I, objectives: [dep_distance], layers: [18]}
  - {preset: II, objectives: [dep_distance], layers: [17]}
  - {preset: A, objectives: [dep_distance], layers: [15]}
  - {preset: E, layers: [16]}
  - {objectives: [dep_distance], layers: [16], lambda_s: [0, 0.005, 0.01, 0.05, 0.1, 0.2, 0.3]}
