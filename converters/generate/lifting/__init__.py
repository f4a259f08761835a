"""Turns the ops of each Session call into the IR."""
