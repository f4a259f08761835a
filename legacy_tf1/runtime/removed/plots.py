"""Settings that Matplotlib has narrowed."""

import matplotlib


def accept_listed_preambles() -> None:
    """Lets a LaTeX preamble be a list of lines."""
    for key in ("pgf.preamble", "text.latex.preamble"):
        matplotlib.rcParams.validate[key] = lambda text: (
            text if isinstance(text, str) else "\n".join(text)
        )
