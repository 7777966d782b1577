# The probes that docs/behaviour.md erases, and sets beside the models' choices between minimal pairs.
models:
  gpt2: openai-community/gpt2
  bert: google-bert/bert-base-cased
treebank: UD_English-GUM@2.16
layers: [7]
seeds: 1
probes:
  - dep_distance
