"""One thin module per command. Its docstring is the help, and `main` takes the arguments."""
