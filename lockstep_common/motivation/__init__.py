"""Scene, action and motivation from sentence vectors, each conditioned on those before it."""
