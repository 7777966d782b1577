"""Proving a device against the CPU, and timing it. It needs no network, Ray or MLflow."""
