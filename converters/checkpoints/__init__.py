"""Inspects and converts checkpoints."""
