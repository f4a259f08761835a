"""Traces the two paths and judges whether they agree."""
