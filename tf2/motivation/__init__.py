"""Step 1 of "Joint Perception Learning and Causal Reasoning for Motivation Understanding"."""
