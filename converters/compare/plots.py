"""The report's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from converters.compare.findings import Comparison, Finding, Kind
from lockstep_common.console import printable

# A logarithmic axis has no 0 and no infinity, so both get a labelled place at its ends.
_EXACT, _INCOMPARABLE = 1e-10, 1e2
_MOST_LABELS = 45
_FAILED = "#c62828"
_COLOURS = {
    Kind.INPUT: "#7f7f7f",
    Kind.LAYER: "#0072b2",
    Kind.OUTPUT: "#56b4e9",
    Kind.GRADIENT: "#e69f00",
    Kind.START: "#999999",
    Kind.SETTING: "#d55e00",
    Kind.UPDATE: "#009e73",
    Kind.STATE: "#cc79a7",
    Kind.STORED: "#0072b2",
}
_MARKERS = dict(zip(Kind, "+xosDP^v.", strict=True))
_STYLE: Any = {
    "text.parse_math": False,  # Names come from users' files.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "lockstep",
}


@matplotlib.rc_context(_STYLE)
def error_by_layer(comparison: Comparison) -> bytes | None:
    """Plots each layer's worst error of each kind, over all steps."""
    findings = [finding for finding in comparison.findings if finding.layer]
    if not findings:
        return None
    # Updates run from the first variable to the last, unlike gradients.
    ordered = sorted(findings, key=lambda finding: finding.kind is Kind.GRADIENT)
    layers = list(dict.fromkeys(finding.layer or "" for finding in ordered))
    figure, axes = _error_axes(findings, layers, lambda finding: finding.layer or "", height=4.8)
    shown = range(0, len(layers), math.ceil(len(layers) / _MOST_LABELS))
    labels = [_shortened(layers[index]) for index in shown]
    axes.set_xticks(shown, labels, rotation=50, ha="right", rotation_mode="anchor", fontsize=8)
    return _svg(figure, axes)


@matplotlib.rc_context(_STYLE)
def error_by_step(comparison: Comparison) -> bytes | None:
    """Plots each step's worst error of each kind, beside the drift of a free run."""
    findings = [finding for finding in comparison.findings if finding.phase]
    if not findings:
        return None
    phases = list(dict.fromkeys(finding.phase for finding in findings))
    figure, axes = _error_axes(findings, phases, lambda finding: finding.phase, height=3.4)
    if comparison.drift:
        steps = [phase.partition(" (")[0] for phase in phases]
        places = [steps.index(f"step {drift.step}") for drift in comparison.drift]
        errors = [_on_axis(drift.error) for drift in comparison.drift]
        axes.plot(places, errors, "k+--", linewidth=1, label="free run (not judged)")
    shown = range(0, len(phases), math.ceil(len(phases) / 12))
    is_crowded = sum(len(phases[index]) for index in shown) > 80
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axes.set_xticks(shown, [phases[index] for index in shown], **slant)
    return _svg(figure, axes)


@matplotlib.rc_context(_STYLE)
def loss_curve(losses: Mapping[str, Mapping[int, float]]) -> bytes:
    """Plots each path's loss by step."""
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots()
    # Each still shows where the next lies on it.
    pens = ("#e69f00", 3.0), ("#0072b2", 1.2), ("#555555", 0.5)
    for (label, curve), (colour, width) in zip(losses.items(), pens, strict=False):
        axes.plot(list(curve), list(curve.values()), color=colour, linewidth=width, label=label)
    axes.set(xlabel="step", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(figure, axes)


def _error_axes(
    findings: Sequence[Finding],
    columns: Sequence[str],
    column_of: Callable[[Finding], str],
    height: float,
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplots()
    axes.set(yscale="log", ylim=(_EXACT / 4, _INCOMPARABLE * 4), ylabel="error relative to scale")
    place = {column: index for index, column in enumerate(columns)}
    for kind in Kind:
        found = [finding for finding in findings if finding.kind is kind and not finding.not_judged]
        if not found:
            continue
        worst: dict[int, float] = {}
        for finding in found:
            index = place[column_of(finding)]
            worst[index] = max(worst.get(index, 0), _on_axis(finding.error - finding.allowance))
        xs, ys = zip(*sorted(worst.items()), strict=True)
        style: dict[str, Any] = {"color": _COLOURS[kind], "linewidth": 0.8}
        axes.plot(xs, ys, marker=_MARKERS[kind], markersize=4, label=kind.value, **style)
        axes.axhline(_on_axis(max(finding.tolerance for finding in found)), linestyle=":", **style)
    if first := next((finding for finding in findings if not finding.passes), None):
        axes.axvline(place[column_of(first)], color=_FAILED, linewidth=1, label="first difference")
    ticks = [10.0**power for power in range(-8, 1, 2)]
    labels = ["0", *(f"{tick:.0e}" for tick in ticks), "missing, NaN"]
    axes.set_yticks([_EXACT, *ticks, _INCOMPARABLE], labels)
    axes.minorticks_off()
    return figure, axes


def _on_axis(error: float) -> float:
    return min(max(error, _EXACT), _INCOMPARABLE)


def _shortened(name: str) -> str:
    name = printable(name)  # XML cannot hold control characters.
    return name if len(name) <= 36 else f"…{name[-35:]}"


def _svg(figure: Figure, axes: Any) -> bytes:
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    buffer = io.BytesIO()
    # The plot's own font lacks many scripts, so such names are left to the browser's fonts.
    is_plain = all(label.get_text().lstrip("…").isascii() for label in axes.get_xticklabels())
    fonts: Any = {"svg.fonttype": "path" if is_plain else "none"}
    with matplotlib.rc_context(fonts), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
