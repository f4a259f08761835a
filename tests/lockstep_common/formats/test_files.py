import pytest

from lockstep_common.errors import InputError
from lockstep_common.formats.outputs import staged_file, staged_folder


def test_failure_leaves_nothing_not_even_new_parents(tmp_path):
    with pytest.raises(RuntimeError), staged_folder(tmp_path / "a" / "b", force=False) as staged:
        (staged / "half").write_text("x")
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []


def test_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "report"
    path.write_text("old")
    with pytest.raises(RuntimeError), staged_file(path) as staged:
        staged.write_text("new")
        raise RuntimeError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_force_replaces_only_what_it_outdates(tmp_path):
    for name in ("part-0", "part-1", "notes"):
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="--force"), staged_folder(tmp_path, force=False):
        pass
    with staged_folder(tmp_path, force=True, outdates=["part-*"]) as staged:
        (staged / "part-0").write_text("new")
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {"part-0": "new", "notes": "old"}
