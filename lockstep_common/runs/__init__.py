"""What a training run needs in either path: settings, progress, checkpoints and seeds."""
