# Tables 3 and 5-7 and Figures 3, 4 and 7 of the paper: the dimensions that objectives share.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
layers: [1, 6, 16, 24]
seeds: 1
probes: [E]
