# How few dimensions hold syntax? A search over λ_S, which stops poor values early.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [16]
seeds: 3                             # The first seed searches; the others run at the λ that wins.
probes:
  - objectives: [dep_distance]
    lambda_s: {min: 0.0005, max: 0.1, trials: 8, goal: fewest_dims, tolerance: 0.01}
