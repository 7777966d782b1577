# How much does training the model add? The same probes on a randomly initialised copy of it.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [17]
seeds: 3
probes:
  - {preset: A, objectives: [dep_depth, dep_distance]}
  - {preset: A, objectives: [dep_depth, dep_distance], weights: random}
