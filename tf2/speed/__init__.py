"""Quicker ways to compute what a layer computes anyway. They change nothing but rounding."""
