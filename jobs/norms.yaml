# Tables 4 and 5 of Hamden and Pindikanti's study: other norms and other correlations.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [17]
seeds: 1
norm: [l1, l2, l3, linf]             # Only l2 has a Gram form; other distances are much slower.
probes:
  - preset: A
    objectives: [dep_depth, dep_distance]  # Without this line, all eight.
