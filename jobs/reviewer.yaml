# Did the model learn it, or the probe? docs/reviewer.md reads this job's output point by point.
model: google-bert/bert-base-cased  # A hub name or a local folder: change this line for your own.
treebank: data/gum/dep
layers: [7]                         # The layer in question.
seeds: 3
probes:
  # Is it more than word identity? Each layer is tested against layer 0.
  - {objectives: [dep_distance], layers: all}
  # Could the probe have learnt the parser by itself? Learning curves, beside a random twin's.
  - {preset: A, objectives: [dep_distance, dep_head], sentences: [30, 300, all]}
  - {preset: A, objectives: [dep_distance, dep_head], sentences: [30, 300, all], weights: random}
  - {objectives: [dep_head], layers: [0]}
  # What does the probe memorise? Distances and labels each have a control task.
  - {preset: A, objectives: [rnd_distance, dep_label, type_label]}
  # Does it give directed, labelled trees?
  - {objectives: [dep_head, dep_label]}
  # Would other settings change the answer? A search for the best UUAS on dev.
  - {objectives: [dep_distance], lambda_s: {min: 0.001, max: 0.1, trials: 4, goal: best_uuas}}
