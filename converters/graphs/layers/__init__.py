"""What each kind of layer looks like in a graph.

A `read_…` function describes a layer from the op at its heart, for matching and diagnosis, and
returns None for any other op. A pattern fits only the exact cluster that the generator may replace.
"""
