"""Exports a migrated program or a port as a SavedModel, and checks that in a fresh process."""
