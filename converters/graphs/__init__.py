"""Reading, repairing and running the graph that TF1 saved beside a checkpoint."""
