"""Writes TF2 code for a saved TF1 graph, with its proof."""

import dataclasses
from pathlib import Path
from typing import Any

from converters.compare.findings import Comparison
from converters.compare.report import write_report
from converters.generate import overwrite
from converters.generate.keras_graph import with_its_graph
from converters.generate.port_file import BATCHES, CAPTURE
from converters.graphs.saved import open_graph
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.locate import is_hdf5
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow, guarded, note_inputs
from lockstep_common.formats.outputs import check_output_folder, ignore_in_git, staged_folder
from lockstep_common.startup import expect_any_graph

REPORT = "report.html"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CodeOptions(Options):
    keras: int = flag(2, "The Keras to write for: 2 is tf_keras.", minimum=2, maximum=3)
    fetch: tuple[str, ...] = flag(
        (), "The tensors that `predict` returns. Default: the script's, or else the likely ones."
    )
    train_op: tuple[str, ...] = flag(
        (),
        "The ops that become steps. `a+b` runs two at once, and `none` ports only `predict`. "
        "Default: the captured ones, or else all.",
    )
    feed: tuple[str, ...] = flag(
        (),
        "The batches for the proof: an .npz file whose keys are tensors, or TENSOR=FILE.npy. A fed "
        "tensor becomes an input. Default: the captured batches, or else made-up ones.",
    )
    tf1_python: str = flag("", "Run the old graph with this Python, which has TensorFlow 1.")
    force: bool = flag(False, "Replace the code in a folder that is not empty.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class GenerateOptions(CodeOptions):
    steps: int = flag(3, "Calls of each train op to prove, unless they were captured.", minimum=1)
    tags: tuple[str, ...] = flag((), "Which of a SavedModel's graphs to take, or `untagged`.")


@dataclasses.dataclass(frozen=True)
class Ported:
    folder: Path
    comparison: Comparison
    lines: int
    """Of `model.py` and `train.py`."""
    ops: int
    raw_ops: int
    """How many of the ops are written with `tf.raw_ops`."""
    style: str

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def as_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("lines", "ops", "raw_ops", "style")}
        places = {"folder": str(self.folder.resolve()), "report": str(self.report.resolve())}
        return places | facts | self.comparison.as_json()


@guarded()
def port(
    source: str | Path,
    folder: str | Path,
    options: GenerateOptions | None = None,
) -> Ported:
    """Writes TF2 code that resumes a saved graph's training, and runs it against that graph.

    Args:
      source: A checkpoint with its graph, a SavedModel, a frozen graph, a Keras file, or a capture.
      folder: Where the code, its checkpoint, its test and the report go.
      options: What to port, and for which Keras.

    Returns:
      The proof, whose `equal` says whether the code may be trusted, and the size of the code.
    """
    folder, options = Path(folder), options or GenerateOptions()
    _check_folder(folder, options.force)
    expect_any_graph()
    saved = with_its_graph(Path(source)) if is_hdf5(source) else open_checkpoint(source)
    graph = open_graph(saved, options.tags)
    if capture := graph.checkpoint.capture:
        note_inputs(*capture.sources)
        overwrite.check_replaceable(folder)

    from converters.generate import report_sections
    from converters.generate.fallback import best_draft
    from converters.generate.planning.planner import Planner
    from converters.graphs.calls import read_batches
    from converters.graphs.stateful import GraphState

    state, batches = GraphState(graph, options.tf1_python), read_batches(graph, options.feed)
    planner = Planner(state, batches, options.train_op, options.fetch, options.steps)
    outdated = overwrite.unedited_files(folder)
    with staged_folder(folder, force=options.force, outdates=outdated) as staged:
        draft, found, plan = best_draft(staged, planner, state, options.keras)
        style = str(draft.assembly.style)
        found.require_evidence(str(graph.path))
        lines = sum(
            len((draft.folder / name).read_bytes().splitlines()) for name in draft.source.files
        )
        subject = {"script": " ".join(capture.command)} if capture else {}
        subject |= {
            "graph": str(graph.path),
            "code": f"{lines} lines for Keras {options.keras}, with {style}",
            "batches": batches.describe(),
            "TensorFlow of the graph": state.tensorflow,
        }
        found = dataclasses.replace(found, subject=subject)
        found.gaps.extend(omission.what.rstrip(".") for omission in plan.unchosen)
        readme = report_sections.readme(draft.assembly, options.keras, found)
        (draft.folder / "README.md").write_text(readme, encoding="utf-8")
        _report(found, draft.folder / REPORT)
        for entry in draft.folder.iterdir():
            entry.rename(staged / entry.name)
        draft.folder.rmdir()
        overwrite.prepare_to_replace(folder, staged)
    ignore_in_git(folder / CAPTURE, "*")
    ignore_in_git(folder, f"/{CAPTURE}/", f"/{BATCHES}")
    return Ported(folder, found, lines, draft.source.ops, len(draft.source.raw_ops), style)


def _report(comparison: Comparison, path: Path) -> None:
    curves = {
        "TF1": {drift.step: drift.tf1_loss for drift in comparison.drift},
        "TF2": {drift.step: drift.tf2_loss for drift in comparison.drift},
    }
    write_report(comparison, path, curves if comparison.drift[1:] else None)


def _check_folder(folder: Path, force: bool) -> None:
    overwrite.check_replaceable(folder)
    check_output_folder(folder, force)
    check_readable_by_tensorflow(folder.absolute())
    if later := [file for file in folder.glob("checkpoints/*.index") if file.stem != "ckpt-1"]:
        raise InputError(
            f"{later[0].with_suffix('')} holds training that a new port would not continue. "
            "Choose another folder, or move its checkpoints away."
        )
