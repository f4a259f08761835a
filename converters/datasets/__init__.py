"""Writes each program's data. A program's module has an `Options` class and `prepare`."""
