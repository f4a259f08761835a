"""Reads and writes shell syntax. Nothing here runs a command."""
