"""The passes, in the order in which they run."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from absl import logging

from converters.generate.ir.printer import ir_text
from converters.generate.ir.program import Program
from converters.generate.ir.structure import Block, Function
from converters.generate.ir.verifier import verify
from converters.generate.passes.assign_loops import find_assign_loops
from converters.generate.passes.averages import find_averages
from converters.generate.passes.block_calls import find_block_calls
from converters.generate.passes.channels_last import to_channels_last
from converters.generate.passes.clipping import find_clipping
from converters.generate.passes.dropout import find_dropouts
from converters.generate.passes.free_batch import free_batch
from converters.generate.passes.gradient_lists import gather_gradients
from converters.generate.passes.idioms import find_idioms
from converters.generate.passes.layers import find_layers
from converters.generate.passes.model_tree import arrange_flat
from converters.generate.passes.named_losses import find_named_losses
from converters.generate.passes.penalties import find_penalties
from converters.generate.passes.recurrences import find_recurrences
from converters.generate.passes.simplify import simplify
from converters.generate.passes.subscripts import find_subscripts, lower_resource_ops
from converters.generate.passes.unrolled_cells import find_unrolled_cells

OPTIMIZERS, DROPOUT = "optimizers", "dropout"
"""Lifting asks whether these two are on."""


class Pass(NamedTuple):
    name: str
    run: Callable[[Program], None]
    is_optional: bool = True
    """Whether the code is right without it, only longer."""


def _on_each(rewrite: Callable[[Block], None]) -> Callable[[Program], None]:
    def run(program: Program) -> None:
        for function in program.functions:
            rewrite(function.body)

    return run


PASSES = (
    Pass("channels", _on_each(to_channels_last), is_optional=False),
    Pass("simplifying", _on_each(simplify)),
    Pass(DROPOUT, find_dropouts),
    Pass("simplifying", _on_each(simplify)),  # Constants may meet where a mode switch was.
    Pass("idioms", _on_each(find_idioms)),
    Pass("named losses", _on_each(find_named_losses)),
    Pass("averages", find_averages),
    Pass("layers", find_layers),
    Pass("recurrences", _on_each(find_recurrences)),
    Pass("free batch", free_batch),
    Pass("unrolled cells", _on_each(find_unrolled_cells)),
    Pass("clipping", _on_each(find_clipping)),
    Pass("penalties", _on_each(find_penalties)),
    Pass("subscripts", _on_each(find_subscripts)),
    Pass("resources", _on_each(lower_resource_ops), is_optional=False),
    Pass("loops of assignments", _on_each(find_assign_loops)),
    Pass("gradients", _on_each(gather_gradients), is_optional=False),
    Pass("the model", arrange_flat, is_optional=False),
    Pass("classes", find_block_calls),
)
OPTIONAL = (OPTIMIZERS, *dict.fromkeys(each.name for each in PASSES if each.is_optional))


def run_passes(program: Program, chosen: Collection[str]) -> None:
    _settle(program.functions, "lifting")
    for each in PASSES:
        if each.name in chosen or not each.is_optional:
            each.run(program)
            _settle(program.functions, f"the pass for {each.name}")


def _settle(functions: list[Function], stage: str) -> None:
    for function in functions:
        function.forget_dead_nodes()
        verify(function, stage)
        if logging.level_debug():
            logging.debug("After %s:\n%s", stage, ir_text(function))
