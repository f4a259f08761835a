"""Inspecting and converting checkpoints."""
