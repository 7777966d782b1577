"""Mirroring an output folder in MLflow."""
