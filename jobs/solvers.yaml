# Does `fast` suit a model? It should be level with the better of the `paper` solver's probes.
model: google-bert/bert-base-cased
treebank: UD_English-EWT@2.6
layers: [4]
seeds: 1
probes:
  - {preset: A, objectives: [dep_distance]}
  - {preset: A, objectives: [dep_distance], solver: paper}
  - {preset: II, objectives: [dep_distance], solver: paper}
