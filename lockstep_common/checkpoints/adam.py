"""Counting steps from the powers that TF1's Adam stores."""

import math
from collections.abc import Mapping

import numpy as np

from lockstep_common.tensors import Array


def steps_from_powers(
    checkpoint: Mapping[str, Array], beta2: float = 0.999, name: str = "beta2_power"
) -> int | None:
    """After n steps the power is beta2^(n + 1), until it underflows to 0 near step 87,000."""
    if name not in checkpoint or checkpoint[name].size != 1:
        return None
    power = float(checkpoint[name].item())
    if not (0 < power < 1 and 0 < beta2 < 1):
        return None
    # The float32 value of beta2 is the one that was multiplied; the double miscounts late steps.
    return max(0, round(math.log(power) / math.log(float(np.float32(beta2)))) - 1)
