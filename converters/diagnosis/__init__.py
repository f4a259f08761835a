"""Comparing a saved TF1 graph with a port, and finding the layer where the port goes wrong."""
