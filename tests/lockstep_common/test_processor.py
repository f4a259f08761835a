import os
import sys

import pytest

from lockstep_common import processor, startup


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(processor.Path, "exists", lambda _: True)


@pytest.mark.parametrize(
    ("features", "given", "expected"),
    [
        ("avx2 avx512f avx512bw", {}, "1"),
        ("avx2", {}, "0"),
        ("avx2 avx512f avx512bw", {"ONEDNN_MAX_CPU_ISA": "AVX2"}, "0"),
    ],
)
def test_onednn_needs_avx512(features, given, expected, monkeypatch):
    monkeypatch.setattr(processor.Path, "read_text", lambda _: features)
    os.environ.update(given)
    assert processor.onednn_setting() == expected


def test_a_strangers_graph_gets_tf1s_kernels_on_any_processor(monkeypatch):
    monkeypatch.setattr(processor.Path, "read_text", lambda _: "avx512bw")
    monkeypatch.delitem(sys.modules, "tensorflow")
    startup.expect_any_graph()
    assert os.environ[processor.ONEDNN] == "0"
