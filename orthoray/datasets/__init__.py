"""A treebank with its gold targets and its vectors, in the form that a probe reads."""
