# Figure 2 of the paper: ρ and dimensions by layer, for all eight objectives trained jointly.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: all
seeds: 3
probes: [E]
