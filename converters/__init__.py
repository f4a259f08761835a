"""The `lockstep` command: converting checkpoints, preparing data and comparing the paths."""
