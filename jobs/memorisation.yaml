# Does an orthogonal probe memorise less than a linear one? Under the paper's own protocol.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
seeds: 1
solver: paper
probes:
  - {preset: A, objectives: [dep_depth, dep_distance], layers: [17]}
  - {preset: A, objectives: [rnd_depth, rnd_distance], layers: [18]}
  - {preset: II, objectives: [rnd_depth], layers: [17]}
  - {preset: II, objectives: [rnd_distance], layers: [19]}
