"""A saved graph and a user's model as the two sides of a comparison."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence

from converters.diagnosis.recording import record
from converters.diagnosis.reference import Reference
from converters.graphs.saved import SavedGraph
from converters.porting.model_layers import ModelParts
from converters.porting.user_model import UserModel
from lockstep_common import console
from lockstep_common.errors import InputError, listing
from lockstep_common.tensors import Array, Computed, Feed


@dataclasses.dataclass
class GraphStepper:
    """Runs the graph, and keeps all its inner tensors as `reference` for the diagnosis."""

    graph: SavedGraph
    fetches: Sequence[str]
    substitutes: Mapping[str, str]
    tf1_python: str
    optional: Collection[str] = ()
    """The fetches to do without if they fail, as one that expects another size of image may."""

    def trace_inference(self, feed: Feed) -> Computed:
        def run(fetches: Sequence[str]) -> Computed:
            self.reference = Reference(self.graph, feed, fetches, self.substitutes, self.tf1_python)
            values = self.reference.values
            return Computed({tensor: values[tensor] for tensor in fetches}, values, {})

        try:
            return run(self.fetches)
        except InputError:
            if not self.optional:
                raise
        computed = run([tensor for tensor in self.fetches if tensor not in self.optional])
        console.notice(f"The graph runs on this feed only without {listing(self.optional)}.")
        return computed


@dataclasses.dataclass
class ModelStepper:
    """Runs the model on its part of the graph's feed, and keeps each call as `recording`."""

    user: UserModel
    parts: ModelParts
    inputs_of: Callable[[Feed], list[Array]]
    training: bool

    def trace_inference(self, feed: Feed) -> Computed:
        self.recording = found = record(self.user, self.parts, self.inputs_of(feed), self.training)
        if not found.outputs:
            raise InputError(f"{self.user.origin} returns no tensor. Return its outputs.")
        outputs = {str(index): value for index, value in enumerate(found.outputs)}
        return Computed(outputs, {call.name: call.outputs[0] for call in found.calls}, {})
