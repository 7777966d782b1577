# Lexical cells of Table 1 under the paper's own protocol, to tell a solver's gap from the data's.
model: google-bert/bert-large-cased  # A hub name or a local folder: change this line for your own.
treebank: UD_English-EWT@2.6
lexical_pairs: published             # What the released code computed; see docs/method.md.
max_pieces: 127                      # The paper leaves out longer sentences.
seeds: 1
solver: paper
probes:
  - {preset: I, objectives: [lex_distance], layers: [13]}
  - {preset: II, objectives: [lex_depth], layers: [8]}
  - {preset: II, objectives: [lex_distance], layers: [6]}
  - {preset: A, objectives: [lex_distance], layers: [6]}
