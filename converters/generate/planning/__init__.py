"""Decides what of a graph or a recording is ported, and on which batches it is proved."""
