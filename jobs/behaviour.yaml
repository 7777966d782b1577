# The probes that docs/behaviour.md erases, and sets beside the models' choices of sentences.
models:
  gpt2: openai-community/gpt2
  bert: google-bert/bert-base-cased
treebank: UD_English-GUM@2.16  # The page has six of its genres: `treebank=data/gum/dep`.
layers: [7]
seeds: 1
probes:
  - dep_distance
