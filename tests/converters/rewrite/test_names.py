"""Each call of the old API gives in its new spelling what TensorFlow 1.15.5 was recorded to."""

import ast
import importlib
import json
import re
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf

from converters.rewrite.imports import Imports
from converters.rewrite.names import Names
from converters.rewrite.project import Project
from converters.rewrite.source import Source
from converters.rewrite.support import support_files, with_imports
from lockstep_common.surveys import Survey
from tests.legacy_tf1.runtime.test_api_calls import UNDEFINED_IN_TF1
from tests.support.api_records import differences, read_record
from tests.support.real_tf1 import SCRIPTS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_grappler")]
HELPERS = ("values", "unit", "steps", "averaged", "sampled", "diagonal", "derivatives", "as_json")
OF_KERAS_OR_SESSIONS = re.compile(r"K\.|fitted|masked|fed_after|about_|beam_search\(|__class__")
USED_BY_THE_TEST = """step build compact start_afresh name_of trainable_variables global_variables
    local_variables collection initialize"""
NOT_PORTED = 31
EXCUSED = ["renorm=True", "tf.cast(image * 400"]
"""An option that raises, and a cast out of range, which TF1 left undefined."""


def translated(calls, folder):
    """Imports the helpers of `api_calls.py` and one function for each call, in TF2."""
    tree = ast.parse((SCRIPTS / "api_calls.py").read_text())
    wanted = [
        n
        for n in tree.body
        if getattr(n, "name", "") in HELPERS or "INPUTS = " in ast.unparse(n)[:9]
    ]
    lines = [
        "import zlib",
        "import numpy as np",
        "import tensorflow as tf",
        "slim = tf.contrib.slim",
    ]
    lines += [
        *map(ast.unparse, wanted),
        "CALLS = [",
        *(f"    lambda: ({call})," for call in calls),
        "]",
    ]
    source = Source("calls.py", "calls.py", "\n".join(lines))
    project = Project([source], Survey())
    Names(project, Imports(project)).rewrite(source)
    code = with_imports(project, source)
    for name, text in (
        support_files(
            code + "".join(f" faithful.{name}" for name in USED_BY_THE_TEST.split()),
            project.supplied,
        )
        | {"calls.py": code}
    ).items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    return importlib.import_module("calls")


def recorded(module, call, function):
    """Yields what `api_calls.py` records, but for the second derivatives."""
    faithful, words = module.faithful, set(re.findall(r"\w+", call))
    faithful.start_afresh()
    given = {name: value for name, value in sorted(module.INPUTS.items()) if name in words}
    is_metric, plain = "tf.metrics" in call, {}

    @faithful.compact
    def compute(inputs):
        vars(module).update(inputs)
        for name, entries in (("sparse_ids", [2, 0, 2]), ("sparse_weights", [0.5, 2, -1])):
            setattr(module, name, tf.SparseTensor([[0, 0], [0, 1], [2, 0]], entries, [3, 2]))
        made = tf.nest.flatten(function())
        made = [own.update() if hasattr(own, "result") else own for own in made]
        tensors = [own for own in made if isinstance(own, tf.Tensor)]
        plain.update((place, own) for place, own in enumerate(made) if isinstance(own, int))
        sources = {name: t for name, t in inputs.items() if t.dtype == tf.float32}
        sources |= {faithful.name_of(v): v for v in faithful.trainable_variables()}
        slopes = (
            []
            if is_metric or "nans" in words
            else module.derivatives(tensors, list(sources.values()))
        )
        faithful.collection("update_ops")
        return tensors, dict(zip(sources, slopes, strict=False))

    specs = {name: tf.TensorSpec(value.shape, value.dtype) for name, value in given.items()}
    faithful.build(compute, specs)
    variables = faithful.global_variables() + faithful.local_variables()
    yield (
        "variables",
        " ".join(sorted(f"{faithful.name_of(v)}{v.shape.as_list()}" for v in variables)),
    )
    yield from ((f"value {place}", own) for place, own in plain.items())
    for weight in faithful.trainable_variables():
        seed = zlib.crc32(faithful.name_of(weight).encode())
        weight.assign(np.asarray(np.random.RandomState(seed).randn(*weight.shape), "f") / 2)
    faithful.initialize([v for v in variables if "ExponentialMovingAverage" in v.name])
    step = faithful.step(specs)(lambda inputs: compute(inputs))
    tensors, slopes = step(given)
    yield from ((f"value {place}", value) for place, value in enumerate(tensors))
    yield from ((f"first derivative {name}", slope) for name, slope in slopes.items())
    step(given)
    yield from ((f"update {faithful.name_of(v)}", v.numpy()) for v in variables)


def test_new_spellings_give_the_old_numbers_and_names(tmp_path, monkeypatch):
    record = read_record(SCRIPTS / "api_calls.npz")
    calls = [c for c in record if not OF_KERAS_OR_SESSIONS.search(c) and c not in UNDEFINED_IN_TF1]
    monkeypatch.syspath_prepend(tmp_path)
    module = translated(calls, tmp_path)
    helpers, wrong, refused = dict(vars(module)), {}, []
    for call, function in zip(calls, module.CALLS, strict=True):
        # The record's updates race with its results.
        is_stateful = re.search(
            r"tf\.metrics|optimize_loss|updates_collections=None|averaged", call
        )
        skipped = (
            "second",
            *["update"] * bool(is_stateful),
            *["first"] * ("optimize_loss" in call),
        )
        expected = {n: v for n, v in record[call].items() if not n.startswith(skipped)}
        try:
            found = {
                name: json.loads(json.dumps(module.as_json(value)))
                for name, value in recorded(module, call, function)
            }
        except SystemExit:
            refused.append(call)
            continue
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {str(error)[-200:]}"}
        finally:
            vars(module).update(helpers)
        if (found := differences(found, expected)) and "error" not in expected:
            wrong[call] = found[0]
    for name in [name for name in sys.modules if name.partition(".")[0] in ("calls", "ported")]:
        del sys.modules[name]
    assert {call: own for call, own in wrong.items() if not any(o in call for o in EXCUSED)} == {}
    assert len(refused) <= NOT_PORTED
