"""Tries one style of code after the other, until one proves equal."""

import shutil
from pathlib import Path

from absl import logging

from converters.compare.findings import Comparison
from converters.generate.planning import Plan
from converters.generate.program import STYLES
from converters.generate.writing import Draft, prove, write_code
from converters.graphs.stateful import GraphState
from lockstep_common import console
from lockstep_common.errors import InputError


def best_draft(
    staged: Path, plan: Plan, state: GraphState, keras: int
) -> tuple[Draft, Comparison, str]:
    """Returns the first equal draft, or else the last that ran, with its proof and its style."""
    failures: list[str] = []
    best = None
    has_loops = any(op.type == "Enter" for op in state.graph.flow.ops)
    for number, (name, style) in enumerate(STYLES.items()):
        if style.has_patterns and style.pins_shapes and not has_loops:
            continue
        (folder := staged / f"draft-{number}").mkdir()
        reasons = [] if style.has_patterns else failures[:1]
        remarks = [*plan.remarks, *(f"The code is plainer than usual: {why}" for why in reasons)]
        try:
            draft = write_code(folder, plan.task, style, keras)
            found = prove(draft, state, plan.calls, remarks)
        except Exception as error:  # Whatever a style gets wrong, a plainer one may get right.
            if isinstance(error, OSError) or (isinstance(error, InputError) and not failures):
                raise
            logging.info("With %s:", name, exc_info=True)
            failures.append(f"with {name}, {_cause_of(error)}")
            state.changed.clear()
            shutil.rmtree(folder)
            continue
        if best:
            shutil.rmtree(best[0].folder)
        best = draft, found, name
        if found.equal:
            break
        failures.append(f"with {name}, {found.differences[0].describe()}")
    if best is None:
        raise InputError(
            f"{state.graph.path} cannot be ported: {failures[0].rstrip('.')}. Choose other "
            "--train_op and --fetch, or make the tensor after that op an input with --feed."
        )
    return best


def _cause_of(error: Exception) -> str:
    words = str(getattr(error, "message", error)).split()
    return console.printable(" ".join(words))[-400:]
