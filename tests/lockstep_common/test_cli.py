import dataclasses
import subprocess
import sys

import pytest
from absl import flags
from hypothesis import given, settings
from hypothesis import strategies as st

from converters.flags.command_line import convert_command, into_flagfile
from converters.flags.options import FlagsOptions
from lockstep_common import cli, console
from lockstep_common.cli.options import Options, flag
from lockstep_common.errors import InputError
from lockstep_common.ocr.settings import Settings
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
@pytest.mark.parametrize(
    "text",
    [
        "--size=7\r\n\r\n# note\r\n--log_dir=é x\r\n--noshuffle",
        "--size 7\n--log_dir\té x\n--shuffle false\n",
        "--SIZE = 7  # words\n--log_dir='é x' # quoted\n--NoShuffle # off\n",
        '--size="7" \\\n  --noshuffle --log_dir "é x"\n',
        "--log_dir=é x --size=7 --noshuffle\n",
        "--size\n7\n--log_dir\né x\n--shuffle=False\n",
    ],
)
def test_flagfile_as_people_write_it(tmp_path, text, encoding):
    path = tmp_path / "run.cfg"
    path.write_bytes(text.encode(encoding))
    assert parse(f"--flagfile={path}") == Toy(size=7, log_dir="é x", shuffle=False)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--log_dir=a # b", "a comment or part of the value"),
        ("--size=0", "at least 1"),
        ("--shuffle=maybe", "maybe"),
        ("--sise=3", "Did you mean --size"),
        ("My settings", "a title or comment with #"),
    ],
)
def test_a_wrong_line_of_a_flagfile_is_named(tmp_path, line, message):
    (tmp_path / "run.cfg").write_text(f"--limit=1\n{line}\n")
    with pytest.raises(InputError, match=rf"run\.cfg, line 2: .*{message}"):
        parsed = cli.parse([f"--flagfile={tmp_path / 'run.cfg'}"], "Usage", Toy)
        parsed.expect()
        parsed.options(Toy)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.sampled_from([*"a \"'#\\=,", "--size", "//"]), max_size=6).map("".join))
def test_a_written_flagfile_means_the_same_to_us_and_to_absl(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "written.cfg"
    old = convert_command(
        ["python", "train.py", f"--train_dir={value}"], FlagsOptions(program="ocr")
    )
    try:
        path.write_text(into_flagfile(old, str(path))[0])
    except InputError:
        assert value != value.strip() or value.startswith(("#", "//"))
        return
    registry = flags.FlagValues()
    flags.DEFINE_string("train_dir", "", "", flag_values=registry)
    registry(["", f"--flagfile={path}"])
    ours = cli.parse([f"--flagfile={path}"], "Usage", Settings).options(Settings)
    assert ours.train_dir == registry.train_dir == value


def test_a_flagfile_keeps_a_space_at_the_start_of_text(tmp_path):
    (tmp_path / "run.cfg").write_text("--log_dir= ab\n--size= 7\n--shuffle= false")
    assert parse(f"--flagfile={tmp_path / 'run.cfg'}") == Toy(log_dir=" ab", size=7, shuffle=False)


def test_a_tilde_that_no_shell_expanded_means_home(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    assert parse("--log_dir=~/logs").log_dir == "/home/user/logs"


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


@pytest.mark.parametrize("word", ["--verbosity=-1", "--noalsologtostderr", "--undefok=old"])
def test_absls_own_flags_are_taken(word):
    assert cli.parse([word, *["--old=1"] * ("undefok" in word)], "", Settings).values == {}


def test_only_check_args_checks_and_runs_nothing():
    with pytest.raises(SystemExit, match="0"):
        cli.parse(["--only_check_args"], "", Settings)
    with pytest.raises(InputError, match="--seed"):
        cli.parse(["--only_check_args", "--seed=x"], "", Settings)


def test_a_crash_does_not_end_with_the_status_of_different():
    code = "from lockstep_common import cli; cli.launch(lambda _: 1 / 0)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert "ZeroDivisionError" in done.stderr
