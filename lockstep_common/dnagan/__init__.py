"""Swaps face attributes with DNA-GAN."""
