"""Tracing the two paths and judging whether they agree."""
