"""Watches what each expression of an old program holds, and what each of its calls gives."""
