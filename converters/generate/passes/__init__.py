"""Rewrites the IR towards the code that a person would write. `order.py` lists the passes."""
