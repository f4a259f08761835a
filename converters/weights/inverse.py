"""Takes values from a model's layout back to TF1's, by following where each element went."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from converters.weights.plan import FillPlan
from lockstep_common.tensors import Array


@dataclasses.dataclass
class Inverse:
    plan: FillPlan

    @functools.cached_property
    def places(self) -> dict[str, Array]:
        """Returns where each element of a variable comes from, among its sources laid end to end.

        They count from 1, and 0 marks an element that TF1 does not have.
        """
        found = {}
        for name in self.plan.filled():
            recipe, numbered, start = self.plan.recipes[name], [], 1
            for source in recipe.sources:
                info = self.plan.catalog.checkpoint.layout[source]
                numbered.append(np.arange(start, start + info.size).reshape(info.shape))  # type: ignore[arg-type]
                start += info.size
            found[name] = recipe.rearranged(numbered, self.plan.shape_of(name))
        return found

    def stored(self, values: Mapping[str, Array], adding: bool = False) -> dict[str, Array]:
        """Returns TF1's tensors for these variables. Gradients of a shared one are `adding`."""
        layout, found = self.plan.catalog.checkpoint.layout, dict[str, Array]()
        for name in (name for name in self.places if name in values):
            places, start = self.places[name], 1
            for source in self.plan.recipes[name].sources:
                info = layout[source]
                flat = found.setdefault(source, np.zeros(info.shape, info.dtype)).reshape(-1)  # type: ignore[type-var]
                own = (places >= start) & (places < start + info.size)
                where = places[own] - start
                flat[where] = values[name][own] + (flat[where] if adding else 0)
                start += info.size
        return found

    def offsets(self) -> dict[str, Array]:
        """Returns what the model keeps added to a stored tensor: the forget bias of an LSTM."""
        added = {}
        for name, recipe in self.plan.recipes.items():
            if recipe.forget_bias:
                zeros = np.zeros(self.plan.shape_of(name), np.float32)
                added[name] = recipe.value([zeros], zeros.shape)
        return self.stored(added)

    def lost(self, values: Mapping[str, Array]) -> list[str]:
        """Returns the variables that TF1's tensors cannot hold, as a tied pair that has parted."""
        stored = self.stored(values)

        def comes_back(name: str) -> bool:
            recipe = self.plan.recipes[name]
            again = recipe.rearranged([stored[s] for s in recipe.sources], self.plan.shape_of(name))
            return np.array_equal(again, values[name].astype(again.dtype), equal_nan=True)

        return [name for name in self.places if name in values and not comes_back(name)]
