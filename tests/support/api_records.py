"""Reads and compares what `tests/tf1_inputs/api_calls.py` records."""

import json

import numpy as np


def read_record(path):
    with np.load(path) as file:
        return json.loads(file["json"].tobytes())


def differences(found, expected):
    """Lists what differs. Where TF1 failed, as for want of a derivative, anything goes."""
    names = [name for name in expected if name != "error"]
    if missing := [name for name in names if name not in found]:
        return [f"{missing[0]} is missing: {found.get('error')}"]
    return [
        f"{name}: {str(found[name])[:150]}, where TF1 has {str(expected[name])[:150]}"
        for name in names
        if not _agree(found[name], expected[name])
    ]


def _agree(found, expected):
    if found[:2] != expected[:2] or "float" not in expected[0]:
        return found == expected
    ours, theirs = np.array(found[2]), np.array(expected[2])
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    tolerance = 4e-3 if expected[0] == "float16" else 1e-4
    return np.allclose(ours, theirs, 0, tolerance * scale + 1e-6, equal_nan=True)
