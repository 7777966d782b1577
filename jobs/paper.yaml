# All of Limisiewicz and Mareček (2021): thousands of trials. Look at --dry-run first.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: all
seeds: 6
solver: fast                         # `paper` is their protocol, step for step.
probes:
  - I                                # A scaling vector alone.
  - II                               # Hewitt and Manning's linear probe.
  - A                                # Each objective alone.
  - B                                # Depth with distance.
  - C                                # All distances.
  - D                                # All depths.
  - E                                # All eight objectives.
  - {preset: A, lambda_s: [0.005, 0.05, 0.1], seeds: 1}  # Table 2's sparsity columns.
