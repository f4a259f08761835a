"""Turns the finished IR into Python source."""
