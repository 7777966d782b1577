# Do dependency and constituency trees share their dimensions? See docs/constituency.md.
model: google-bert/bert-base-cased
treebank: data/gum/dep     # CoNLL-U files. Change these two lines, or override them.
brackets: data/gum/const   # The same sentences' constituency trees.
layers: [7]
seeds: 3
probes:
  - {preset: A, objectives: [dep_distance, con_distance, con_depth, con_label, pos_distance]}
  # One rotation for both trees. Word position and random trees show what any structure shares.
  - objectives: [dep_distance, con_distance, pos_distance, rnd_distance]
  - objectives: [dep_distance, con_distance]
