"""The intermediate representation (IR), in which a graph is rewritten before it becomes text."""
