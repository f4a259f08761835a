"""Measurements behind docs/performance.md. Run them from a checkout; they are not installed."""
