"""Runs anyone's unmodified TF1 code on today's TensorFlow. What it patches stays in its process."""

from collections.abc import Sequence


def activate(python: int = 3, packages: Sequence[str] = ()) -> None:
    """Makes `import tensorflow` give TF1 in your own code from here on, as in a notebook.

    Args:
      python: The version in which the files that you import are written.
      packages: Installed packages that are old code too.
    """
    from legacy_tf1.runtime.importing import OldCode

    OldCode(python == 2, tuple(packages)).install()
