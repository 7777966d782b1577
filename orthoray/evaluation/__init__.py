"""Scores for a fitted probe: tensors in, numbers out."""
