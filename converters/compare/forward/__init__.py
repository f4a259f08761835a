"""Compares a saved TF1 graph with a port, and finds the layer where the port goes wrong."""
