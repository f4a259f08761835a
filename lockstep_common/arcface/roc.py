"""The ROC plot of a verification."""

import warnings
from pathlib import Path

from matplotlib.figure import Figure
from sklearn import metrics

from lockstep_common.console import printable
from lockstep_common.formats.guard import SOFTWARE
from lockstep_common.formats.outputs import staged_file
from lockstep_common.tensors import Array


def write_roc(path: Path, name: str, distances: Array, same: Array) -> None:
    false_accepts, true_accepts, _ = metrics.roc_curve(same, -distances)
    area = metrics.auc(false_accepts, true_accepts)
    figure = Figure(figsize=(4.5, 4.5), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.plot(false_accepts, true_accepts, color="#0072b2", label=f"area {area:.4f}")
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    axes.set(xlabel="false-accept rate", ylabel="true-accept rate", aspect="equal")
    axes.set_title(f"{printable(name)}: {len(same)} pairs", parse_math=False)
    axes.legend(loc="lower right")
    with staged_file(path) as staged, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(staged, metadata={"Creator": SOFTWARE})
