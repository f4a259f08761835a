"""Python 2 programs on Python 3, translated in memory by meaning."""
