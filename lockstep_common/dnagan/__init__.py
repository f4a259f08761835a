"""Swapping face attributes with DNA-GAN."""
