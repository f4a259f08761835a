import dataclasses

import pytest

from lockstep_common import cli, console
from lockstep_common.errors import InputError
from lockstep_common.ocr.settings import Settings
from lockstep_common.options import Options, flag
from tests.support.commands import run_command


@dataclasses.dataclass(frozen=True, kw_only=True)
class Toy(Options):
    size: int = flag(3, "A size.", minimum=1)
    rates: tuple[float, ...] = flag((0.1,), "Rates.")
    log_dir: str = flag("", "A name that absl owns.")
    shuffle: bool = flag(True, "A switch.")
    limit: int | None = flag(None, "Optional.")


def parse(*arguments):
    return cli.parse(arguments, "Usage", Toy).options(Toy)


def test_values_get_their_types():
    parsed = parse("--size", "5", "--rates=1e-3,2", "--log_dir=a b", "--noshuffle", "--limit=0")
    assert parsed == Toy(size=5, rates=(0.001, 2.0), log_dir="a b", shuffle=False, limit=0)


def test_a_default_that_was_typed_counts_as_given():
    assert parse("--size=3").is_given("size")
    assert not parse().is_given("size")
    assert Toy(size=4).is_given("size")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--sise=3"], "Did you mean --size"),
        (["--size=0"], "at least 1"),
        (["--size=1.5"], "whole number"),
        (["--rates=1,nan"], "finite"),
        (["--size"], "Missing value"),
        (["--shuffle", "False"], "--shuffle=false"),
        (["--noshuffle", "true"], "--shuffle=true"),
        (["--shuffle=maybe"], "maybe"),
        (["--flagfile=absent.cfg"], "absent.cfg"),
    ],
)
def test_wrong_flags_are_explained(arguments, message):
    with pytest.raises(InputError, match=message):
        parse(*arguments)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flagfile_in_any_encoding(tmp_path, encoding):
    path = tmp_path / "run.cfg"
    path.write_bytes("--size=7\r\n\r\n# note\r\n--log_dir=é x\r\n".encode(encoding))
    assert parse(f"--flagfile={path}", "--noshuffle") == Toy(size=7, log_dir="é x", shuffle=False)


def test_flagfile_that_includes_itself(tmp_path):
    path = tmp_path / "run.cfg"
    path.write_text(f"--flagfile={path}\n")
    with pytest.raises(InputError, match="includes itself"):
        parse("--flagfile", str(path))


def test_fix_all_names_every_quirk():
    assert Settings(fix=("all",)).fix == ("batch_norm_updates", "infeasible_labels")
    with pytest.raises(InputError, match="Did you mean batch_norm_updates"):
        Settings(fix=("batchnorm_update",))


def test_unknown_command_and_program():
    run_command("lockstep", "conver").refused("Did you mean convert")
    run_command("lockstep", "compare", "orc").refused("no program 'orc'")
    run_command("lockstep", "convert", "only-one").refused("DEST is missing")


def test_table_cells_stay_text():
    assert console.table([("007", "1e3", "a\x1b[2J")]).split() == ["007", "1e3", r"a\x1b[2J"]
