"""Small graphs as the generator's IR, before or after chosen passes."""

import tensorflow as tf

from converters.generate.assembly import Assembly, Style
from converters.generate.emit.trainer import SourceWriter
from converters.generate.ir.printer import ir_text
from converters.generate.ir.structure import Leaf
from converters.generate.planning.planner import Planner
from converters.graphs.calls import read_batches
from converters.graphs.saved import open_graph
from converters.graphs.stateful import GraphState
from converters.implementations import open_checkpoint
from tests.support.random_graphs import saving, v1


def weight(name, *shape, **options):
    return v1.get_variable(name, shape, use_resource=False, **options)


class Lifted:
    """`build(x)` gets rows of four numbers, and returns a tensor to predict or an op to run."""

    def __init__(self, folder, build):
        with saving(folder):
            made = build(v1.placeholder(tf.float32, [None, 4], "x"))
            is_step = isinstance(made, tf.Operation)
            ends = ((made.name,), ()) if is_step else (("none",), (made.name,))
            weight("unused")  # A Saver needs one.
        graph = open_graph(open_checkpoint(folder))
        self.task = Planner(GraphState(graph), read_batches(graph, ()), *ends, 1).plan().task

    def after(self, *passes):
        """Returns the first method."""
        return next(iter(Assembly(self.task, Style(passes)).steps.values()))

    def text_after(self, *passes):
        return ir_text(self.after(*passes))

    def types_after(self, *passes):
        nodes = self.after(*passes).body.nodes()
        return [getattr(n, "function", n.type) for n in nodes if not isinstance(n, Leaf)]

    def source(self):
        return "".join(SourceWriter(Assembly(self.task, Style()), 2).write().files.values())
