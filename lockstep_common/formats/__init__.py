"""Readers and writers for the file formats that the programs and the converters share."""
