"""Telling an image by its name, without importing an imaging library."""

# HEIC cannot be read, but such a photograph should be named and not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic"),
)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)
