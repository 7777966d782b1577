# A quick look at any model: pass model=NAME. See docs/models.md.
model: google-bert/bert-base-cased
treebank: UD_English-EWT@2.6
layers: [4]
seeds: 2
probes:
  - preset: A
    objectives: [dep_depth, dep_distance]
