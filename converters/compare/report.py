"""One self-contained HTML page about a comparison."""

import base64
from collections.abc import Mapping
from pathlib import Path

from converters.compare.findings import SUMMARY_HEADERS, Comparison
from lockstep_common.formats.guard import check_output_file, holding
from lockstep_common.formats.outputs import staged_file

_MOST_DIFFERENCES = 50


def check_report_path(path: str | Path, force: bool = False) -> None:
    """Raises if the report would replace an input or, without `force`, anything but a report."""
    check_output_file(Path(path), force, holding(b"<title>Lockstep: "))


def write_report(
    comparison: Comparison,
    path: str | Path,
    losses: Mapping[str, Mapping[int, float]] | None = None,
    force: bool = False,
) -> Path:
    """Writes a comparison as one self-contained HTML page.

    Args:
      comparison: What `compare`, `compare_graph` or `diff` returned.
      path: The file to write.
      losses: Each path's training loss by step, to add as a plot.
      force: Whether it may replace a file that is no report.

    Returns:
      The page's path.
    """
    import jinja2

    from converters.compare import plots

    check_report_path(path, force)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("converters.compare", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        comparison=comparison,
        summary_headers=SUMMARY_HEADERS,
        most_differences=_MOST_DIFFERENCES,
        by_layer=_embedded(plots.error_by_layer(comparison)),
        by_step=_embedded(plots.error_by_step(comparison)),
        loss_curve=_embedded(plots.loss_curve(losses) if losses else None),
    )
    with staged_file(Path(path)) as staged:
        staged.write_text(page, encoding="utf-8", errors="backslashreplace")
    return Path(path)


def _embedded(svg: bytes | None) -> str | None:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}" if svg else None
