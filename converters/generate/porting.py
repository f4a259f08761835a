"""Writes TF2 code for a saved TF1 graph, in the most readable style that proves equal."""

import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from converters.compare.findings import Comparison, Section
from converters.compare.report import write_report
from converters.graphs.saved import open_graph
from converters.implementations import open_checkpoint
from lockstep_common import console
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow, guarded
from lockstep_common.formats.outputs import check_output_folder, staged_folder

if TYPE_CHECKING:
    from converters.generate.planning import Plan
    from converters.generate.writing import Draft
    from converters.graphs.stateful import GraphState

REPORT = "report.html"
_OUTDATED = ("faithful/*.py", "left_behind/*", "constants.npz", "batches.npz")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CodeOptions(Options):
    keras: int = flag(2, "The Keras to write for: 2 is tf_keras.", minimum=2, maximum=3)
    fetch: tuple[str, ...] = flag(
        (), "The tensors that `predict` returns. Default: the likely ones."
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
    """How many of the ops are spelled through `tf.raw_ops`."""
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
    facts: Mapping[str, str] | None = None,
    sections: Sequence[Section] = (),
) -> Ported:
    """Writes TF2 code that resumes a saved graph's training, and runs it against that graph.

    Args:
      source: A checkpoint with its graph, a SavedModel, a frozen graph, or a capture.
      folder: Where the code, its checkpoint, its test and the report go.
      options: What to port, and for which Keras.
      facts: Further lines for the top of the report.
      sections: Further parts for the report.

    Returns:
      The proof, whose `equal` says whether the code may be trusted, and the size of the code.
    """
    options, folder = options or GenerateOptions(), Path(folder)
    _check_folder(folder, options.force)
    graph = open_graph(open_checkpoint(source), options.tags)

    from converters.generate.planning import make_plan
    from converters.graphs.calls import read_batches
    from converters.graphs.stateful import GraphState

    state, batches = GraphState(graph, options.tf1_python), read_batches(graph, options.feed)
    plan = make_plan(state, batches, options.train_op, options.fetch, options.steps)
    with staged_folder(folder, force=options.force, outdates=_OUTDATED) as staged:
        draft, found, style = _best_draft(staged, plan, state, options.keras)
        found.require_evidence(str(graph.path))
        lines = sum(
            len((draft.folder / name).read_bytes().splitlines()) for name in draft.source.files
        )
        subject = {
            **(facts or {}),
            "graph": str(graph.path),
            "code": f"{lines} lines for Keras {options.keras}, with {style}",
            "batches": batches.describe(),
            "TensorFlow of the graph": state.tensorflow,
        }
        found = dataclasses.replace(found, subject=subject, sections=[*found.sections, *sections])
        _report(found, draft.folder / REPORT)
        for entry in draft.folder.iterdir():
            entry.rename(staged / entry.name)
        draft.folder.rmdir()
    return Ported(folder, found, lines, draft.source.ops, len(draft.source.raw_ops), style)


def _report(comparison: Comparison, path: Path) -> None:
    curves = {
        "TF1": {drift.step: drift.tf1_loss for drift in comparison.drift},
        "TF2": {drift.step: drift.tf2_loss for drift in comparison.drift},
    }
    write_report(comparison, path, curves if comparison.drift[1:] else None)


def _check_folder(folder: Path, force: bool) -> None:
    check_output_folder(folder, force)
    check_readable_by_tensorflow(folder.absolute())
    if later := [file for file in folder.glob("checkpoints/*.index") if file.stem != "ckpt-1"]:
        raise InputError(
            f"{later[0].with_suffix('')} holds training that a new port would not continue. "
            "Choose another folder, or move its checkpoints away."
        )


def _best_draft(
    staged: Path, plan: "Plan", state: "GraphState", keras: int
) -> tuple["Draft", Comparison, str]:
    """Returns the first draft that proves equal, or else the last that ran."""
    from converters.generate.program import STYLES
    from converters.generate.writing import prove, write_code

    failures: list[str] = []
    different = None
    for number, (name, style) in enumerate(STYLES.items()):
        (folder := staged / f"draft-{number}").mkdir()
        remarks: Sequence[str] = [
            *plan.remarks,
            *(
                f"The code is plainer than usual: {f}"
                for f in failures[:1]
                if not style.has_patterns
            ),
        ]
        try:
            draft = write_code(folder, plan.task, style, keras)
            found = prove(draft, state, plan.calls, remarks)
        except (InputError, OSError) as error:
            if isinstance(error, OSError) or not failures:
                raise
            failures.append(str(error))
        except Exception as error:  # Whatever a style gets wrong, a plainer one may get right.
            failures.append(f"with {name}, {_cause_of(error)}")
        else:
            if different:
                shutil.rmtree(different[0].folder)
            if found.equal:
                return draft, found, name
            different = draft, found, name
            failures.append(f"with {name}, {found.differences[0].describe()}")
            continue
        finally:
            state.changed.clear()
        shutil.rmtree(folder)
    if different is None:
        raise InputError(
            f"{state.graph.path} cannot be ported: {failures[0].rstrip('.')}. Choose other "
            "--train_op and --fetch, or make the tensor after that op an input with --feed."
        )
    return different


def _cause_of(error: Exception) -> str:
    import os
    import traceback

    if os.environ.get("PORT_DEBUG"):
        traceback.print_exception(error)
    return " ".join(
        console.printable(str(getattr(error, "message", error)).replace("\n", " ")).split()
    )[-400:]
