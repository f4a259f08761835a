"""Writes what a recorder has seen as a capture."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import tensorflow.compat.v1 as tf

from legacy_tf1.runtime.capture.ahead import Site
from legacy_tf1.runtime.capture.kinds import Feeds
from legacy_tf1.runtime.capture.places import ops_by_origin, spell_place
from legacy_tf1.runtime.capture.recorder import Kept, Recorder
from legacy_tf1.runtime.capture.states import write_checkpoint
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.captures import SHORTER_RUN, Capture, Role
from lockstep_common.checkpoints.origins import write_origins
from lockstep_common.formats.traces import writing_trace


def add_sites_ahead(recorder: Recorder, sites: Iterable[Site], frames: Sequence[FrameType]) -> None:
    """Makes a kind of each call that the script had yet to make, or else notes it as missing."""
    for site in sites:
        place = spell_place(site.file, site.line, recorder.root)
        if site.requests is None:
            what = f"The recording ended before this call of {site.method}()."
            recorder.omit(place, what, SHORTER_RUN)
        for request in site.requests or ():
            graph = [*request.targets, *request.fetches][0].graph
            # What is fed to any other tensor is unknown, and must not pass for a boolean.
            feeds: Feeds = [
                (tensor, [] if value is None else value) for tensor, value in request.feeds
            ]
            found = recorder.kinds.match(graph, request.targets, request.fetches, feeds)
            if not found.kind.description.places:
                found.kind.description.places = [place]
                recorder.name_call(found, [*request.targets, *request.fetches], feeds, frames)


def write_capture(
    recorder: Recorder, folder: Path, command: Sequence[str], sources: list[str], is_cut_short: bool
) -> None:
    graph = recorder.graph
    recorder.store.close()
    _omit_other_graphs(recorder)
    write_checkpoint(folder / captures.BEFORE, recorder.start, graph)
    after = recorder.last_written[1] if recorder.last_written else recorder.start
    write_checkpoint(folder / captures.AFTER, after, graph)
    meta = tf.train.export_meta_graph(graph=graph)
    _drop_nodes(
        meta.graph_def, {op.name for op in recorder.kinds.repeated_ops if op.graph is graph}
    )
    (folder / f"{captures.BEFORE}.meta").write_bytes(meta.SerializeToString())
    ops = (graph.get_operation_by_name(node.name) for node in meta.graph_def.node)
    write_origins(folder, ops_by_origin(ops, recorder.root))
    kept = [call for call in recorder.kept if call.kind.graph is graph]
    with writing_trace(folder / captures.CALLS, "") as add:
        for number, call in enumerate(kept):
            _add_varying_constants(call)
            for key, value in call.arrays.items():
                add(f"step{number}/{key}", value)
    Capture(
        command=captures.without_values(command),
        calls=[call.call for call in kept],
        names={tensor: name for (home, tensor), name in recorder.names.items() if home is graph},
        kinds=[kind.description for kind in recorder.kinds.all],
        order=recorder.order.entries,
        is_order_whole=recorder.order.is_whole,
        is_cut_short=is_cut_short,
        sources=sources,
        omissions=list(recorder.omissions),
    ).write(folder)


def _omit_other_graphs(recorder: Recorder) -> None:
    for kind in (kind for kind in recorder.kinds.all if kind.graph is not recorder.graph):
        description = kind.description
        if description.role.computes and kind.effects.variables:
            recorder.omit(
                description.place,
                "This runs another graph than the one that trains first.",
                "Migrate a command that runs that graph alone, or `lockstep port` its checkpoint.",
            )
        description.role = Role.OTHER_GRAPH if kind.effects.variables else Role.INPUT


def _add_varying_constants(kept: Kept) -> None:
    for first in sorted(kept.kind.varying, key=lambda op: op.name):
        own = kept.constants.get(first, first)
        kept.arrays[first.outputs[0].name] = tf.make_ndarray(own.get_attr("value"))
        kept.call.inputs.append(first.outputs[0].name)


def _drop_nodes(graph_def: Any, names: set[str]) -> None:
    """Removes those of these nodes that no other needs."""
    for index in reversed(range(len(graph_def.node))) if names else ():
        if (node := graph_def.node[index]).name in names:
            del graph_def.node[index]
        else:
            names.difference_update(text.lstrip("^").partition(":")[0] for text in node.input)
