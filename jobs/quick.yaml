# The paper's headline: dependency distance and depth, each alone, at their best layer.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [17]
seeds: 6
probes:
  - preset: A
    objectives: [dep_depth, dep_distance]
