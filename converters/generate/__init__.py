"""Writes a saved graph and its training steps as TF2 source code, and proves that code."""
