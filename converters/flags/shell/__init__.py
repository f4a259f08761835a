"""Reading and writing shell syntax. Nothing here runs a command."""
