"""Reads, repairs and runs the graph that TF1 saved beside a checkpoint."""
