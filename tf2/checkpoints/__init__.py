"""Reads and writes checkpoints of both kinds through a map of TF1 names to variables."""
