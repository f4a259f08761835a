"""Runs a migrated program against the old one, call by call."""
