"""Records what a script asks of TensorFlow: its graph, its state, and every call in order."""
