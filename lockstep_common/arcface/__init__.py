"""Face embeddings with an additive angular margin."""
