"""Record one path's outputs, gradients and final state for a feed, or run a saved TF1 graph.

Usage: lockstep trace PROGRAM --impl=tf1|tf2 --checkpoint=CHECKPOINT --feed=feed.npz
           --output=trace.npz [the program's flags]
       lockstep trace --graph=CHECKPOINT [--feed=…] [--fetch=TENSOR,…] [--output=trace.npz]

With --graph alone it lists the likely inputs and outputs. With --graph, --feed is an .npz file
whose keys are tensors, or TENSOR=FILE.npy, TENSOR=FILE.npz:KEY or TENSOR=NUMBER, with commas
between them.
"""

import dataclasses
from typing import Any

from converters.commands.arguments import parse_with_program_flags
from converters.compare.trace_graph import GraphOptions, list_endpoints, trace_graph
from converters.compare.trace_program import TraceOptions, trace
from lockstep_common import cli, console
from lockstep_common.cli.options import flag_specs, refuse_other_flags, refuse_without
from lockstep_common.registry import program_named
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import Array, TensorInfo

_GRAPH_FLAGS = (GraphOptions, OutputOptions)


def main(arguments: list[str]) -> None:
    line, flags = parse_with_program_flags(arguments, __doc__, TraceOptions, *_GRAPH_FLAGS)
    if "graph" in line.values:
        line.expect()
        refuse_other_flags(line.values, _GRAPH_FLAGS, "with --graph", ["output", "force"])
        _trace_graph(line)
        return
    only_for_graphs = {name for options in _GRAPH_FLAGS for name in flag_specs(options)} - {"feed"}
    refuse_without(line.values, only_for_graphs, "--graph")
    (name,) = line.expect("PROGRAM")
    settings = program_named(name).settings_class.from_values(flags)
    console.say(f"Wrote {trace(name, settings, line.options(TraceOptions))}")


def _trace_graph(line: cli.CommandLine) -> None:
    options, as_json = line.options(GraphOptions), line.options(OutputOptions).json
    output = line.values.get("output", "")
    if not options.feed and not options.fetch:
        _list_endpoints(options, as_json)
        if output:
            console.notice(f"Without --feed and --fetch, {output} is not written.")
        return
    done = trace_graph(options, output, line.values.get("force", False))
    summaries = [_summary(name, value) for name, value in done.values.items()]
    if as_json:
        facts = {"graph": done.graph, "tensorflow": done.tensorflow, "output": output or None}
        console.say_json(facts | {"tensors": summaries})
        return
    rows = [
        (
            found["tensor"],
            TensorInfo(found["shape"], found["dtype"]),
            *("" if found[key] is None else f"{found[key]:.6g}" for key in ("min", "mean", "max")),
        )
        for found in summaries
    ]
    console.say(console.table(rows, ("tensor", "type and shape", "min", "mean", "max")))
    written = f"Wrote {output}" if output else "--output=FILE.npz would keep the values."
    console.say(f"\nRan on TensorFlow {done.tensorflow}. {written}")


def _list_endpoints(options: GraphOptions, as_json: bool) -> None:
    options.require("graph")
    found = list_endpoints(options.graph, options.tags)
    if as_json:
        console.say_json(dataclasses.asdict(found))
        return
    for title, ends in (("likely input", found.inputs), ("likely output", found.outputs)):
        rows = [(end.tensor, end.type_and_shape(), end.note) for end in ends]
        console.say(console.table(rows, (title, "type and shape", "")) + "\n")
    console.say("Run it with --feed=TENSOR=FILE.npy,… --fetch=TENSOR,… --output=trace.npz")


def _summary(name: str, value: Array) -> dict[str, Any]:
    has_numbers = value.size > 0 and value.dtype.kind in "fiub"
    figures = {
        key: float(getattr(value, key)()) if has_numbers else None for key in ("min", "mean", "max")
    }
    return {"tensor": name, "shape": value.shape, "dtype": value.dtype.name, **figures}
