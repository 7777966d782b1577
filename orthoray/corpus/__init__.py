"""Sentences: reading CoNLL-U, finding treebanks, and the demo's grammar."""
