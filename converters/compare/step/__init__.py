"""Judges whole training steps of a saved graph against a port, written by hand or generated."""
