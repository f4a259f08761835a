"""Functions that their libraries have removed or changed, with their old results."""
