"""Step 1 of "Joint Perception Learning and Causal Reasoning for Motivation Understanding"."""

from legacy_tf1.motivation import model
from legacy_tf1.motivation.input_data import input_data

__all__ = ["input_data", "model"]
