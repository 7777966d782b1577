"""Structures, which turn a sentence into gold depths, distances, labels and heads."""
