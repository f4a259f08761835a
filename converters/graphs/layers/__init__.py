"""A graph's layers as typed descriptions, which matching and diagnosis both use.

Each module reads one kind of layer from the op at its heart, and returns None for any other op.
"""
