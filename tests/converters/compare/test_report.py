import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.commands import run_command

NAMES = ["<img src=x>", '"><b>&amp;', "{{ 7 * 7 }}", r"$\frac{$", "a\x1b[2Jb", "卷积"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_from_files_stay_text(tmp_path):
    files = [tmp_path / "<i>a.npz", tmp_path / "b.npz"]
    for value, file in enumerate(files):
        np.savez(file, **{f"step0/layer/{name}": np.full(2, value, float) for name in NAMES})
    outcome = run_command("lockstep", "diff", *files, f"--report={tmp_path / 'r.html'}").check(1)
    assert "\x1b" not in outcome.out

    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert not re.search("<img src=x|<b>|<i>", page)
    assert all(name in html.unescape(page) for name in NAMES)
    by_layer = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    assert {name.replace("\x1b", r"\x1b") for name in NAMES} <= set(by_layer.itertext())
