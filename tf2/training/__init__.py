"""The one training loop: steps, logging, checkpoints, resume and distribution."""
