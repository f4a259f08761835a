"""What each of TF1's optimizers stores, under the name of its class in `tf2.faithful`."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class OptimizerSpec:
    slots: tuple[str, ...] = ()
    """The inputs of its op that are slots, in the order in which TF1 makes and numbers them."""
    suffixes: tuple[str, ...] = ()
    """What follows a variable's name in the names of its slots, unless that is the optimizer's."""
    object_slots: tuple[tuple[str, ...], ...] = ()
    """The sorted names that Keras or an object-based checkpoint may give them."""
    optional_slot: str = ""
    """One of `slots` that only a setting adds."""
    has_powers: bool = False
    required: tuple[str, ...] = ()
    """The arguments without a default, other than the rate."""
    spares_absent_rows: bool = False
    """Whether a row without a gradient moves otherwise than one with a gradient of 0."""
    is_generated: bool = True
    """Whether its updates in a graph become one call of its class."""

    @property
    def slot_count(self) -> int:
        return len(self.slots) - bool(self.optional_slot)


_ADAM_VARIANT = OptimizerSpec(("m", "v"), has_powers=True, is_generated=False)
OPTIMIZERS = {
    "GradientDescent": OptimizerSpec(),
    "Momentum": OptimizerSpec(
        ("accum",), object_slots=(("momentum",),), required=("momentum",), spares_absent_rows=True
    ),
    "MomentumW": OptimizerSpec(
        ("accum",), required=("weight_decay", "momentum"), is_generated=False
    ),
    "Adam": OptimizerSpec(("m", "v"), object_slots=(("m", "v"),), has_powers=True),
    "AdamW": dataclasses.replace(_ADAM_VARIANT, required=("weight_decay",)),
    "Nadam": _ADAM_VARIANT,
    "LazyAdam": _ADAM_VARIANT,
    "AdamWeightDecay": OptimizerSpec(("m", "v"), ("adam_m", "adam_v"), (("adam_m", "adam_v"),)),
    "RMSProp": OptimizerSpec(
        ("ms", "mg", "mom"),
        object_slots=(("rms",), ("momentum", "rms")),
        optional_slot="mg",
        spares_absent_rows=True,
    ),
    "Adagrad": OptimizerSpec(("accum",), object_slots=(("accumulator",),)),
    "Adadelta": OptimizerSpec(("accum", "accum_update"), spares_absent_rows=True),
    "Ftrl": OptimizerSpec(
        ("accum", "linear"), object_slots=(("accumulator", "linear"),), spares_absent_rows=True
    ),
}
ADAMS = tuple(kind for kind, spec in OPTIMIZERS.items() if spec.has_powers)
UNPORTED = ("AdaMax", "AdagradDA", "ProximalAdagrad", "LARSOptimizer")
"""Their slots are recognised in a checkpoint, but no class takes them."""


def slot_suffixes(kind: str) -> tuple[str, ...]:
    """Returns `Adam` and `Adam_1` for Adam."""
    spec = OPTIMIZERS[kind]
    return spec.suffixes or tuple(f"{kind}_{n}" if n else kind for n in range(len(spec.slots)))
