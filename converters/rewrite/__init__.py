"""Rewrites an author's files: which statements build, run, save or log, and what replaces each."""
