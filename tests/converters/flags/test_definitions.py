import runpy
import shlex
import subprocess
import sys
import textwrap

import pytest

from converters.flags.definitions.definition import RESERVED_NAMES
from converters.flags.definitions.reading import read_definitions
from tests.support.commands import run_command

ARGPARSE = """
import argparse, os

SMALL = False
SIZE = 2 if SMALL else 4 * 8
def str2bool(word):
    return word.lower() in ("yes", "true")

def add_switch(parser, name, default=False):
    parser.add_argument("--" + name, dest=name, action="store_true")
    parser.add_argument("--no-" + name, dest=name, action="store_false")
    parser.set_defaults(**{name: default})

def build():
    parser = argparse.ArgumentParser()
    add = parser.add_argument
    add("data")
    add("--version", action="version", version="1")
    add("-b", "--batch-size", type=int, default=SIZE, help="100%% of %(default)s")
    group = parser.add_argument_group("model")
    group.add_argument("--rate", type=float, default="1e-3")
    group.add_argument("--net", choices=["a", "b"], default="a")
    group.add_argument("--depth", type=int, choices=range(1, 4), default=1)
    add("--sizes", nargs="+", type=int, default=[1, 2])
    add("--names", nargs="*", default=[])
    add("--tag", action="append", default=["base"])
    add("--loud", "-l", action="count", default=0)
    add("--fast", dest="speed", action="store_const", const=2, default=1)
    add("--out", nargs="?", const="here", default=os.path.join("runs", "%d" % SIZE))
    add("--flip", type=bool, default=False)
    add("--crop", type=str2bool, default=True)
    add("--exact", type=lambda word: word == "True", default=False)
    add("--color", action=argparse.BooleanOptionalAction, default=True)
    add_switch(parser, "cuda", default=True)
    for name, weight in {"x": 0.5, "y": 2.0}.items():
        add(f"--{name}_weight", type=float, default=weight)
    return parser
"""

PYTHON_2 = """\
# -*- coding: latin-1 -*-
import tensorflow as tf
flags = tf.app.flags
flags.DEFINE_string('log_dir', 'C:\\Users', u'Caf\xe9 '
                    "logs")
flags.DEFINE_string('scopes', ['a', 'b'], ur'\\d')
flags.DEFINE_integer('steps', 1e6, "print 0777 <> 10L")
flags.DEFINE_integer('ratio', 0.5, '')
flags.DEFINE_integer('per_epoch', 50000L / 0200, '')
tf.flags.DEFINE_bool(flag_name='augment', default_value=True, docstring='')
tf.app.flags.DEFINE_string('gpu', 0, '')

def main(_, (a, b)=(1, 2)):
        if a <> b: print "different", `a`
\ttry:
\t    exec "1" in {}
\texcept IOError, error:
\t    print >>sys.stderr, \\
  error
\t    raise ValueError, "no"
"""


@pytest.fixture
def source(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "train.py"
        path.write_bytes(textwrap.dedent(text).encode(encoding))
        return path

    return write


@pytest.fixture
def new_values(lockstep_flags, values_in_absl):
    """What the generated module makes of the converted command."""

    def run(path, arguments):
        module = path.with_name("new_flags.py")
        options = (f"--definitions={path}", f"--output={module}", "--force")
        printed = lockstep_flags(f"python train.py {arguments}", *options).check().out
        assert shlex.split(printed)[:2] == ["python", "train.py"]
        return values_in_absl(module, *shlex.split(printed)[2:])

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        "in.txt",
        "-b 8 --ra 0.5 'my $(file)' --net b --depth 3 --sizes 3 -4 --names 'a,b' \"c'd\"",
        "x --tag a --tag b,c -lll --fast --out --no-cuda --no-color --x_weight 3",
        "x --flip False --crop no --exact true --names",
        "x --flip '' --crop YES --exact True --no-cuda --cuda",
    ],
)
def test_argparse_and_the_generated_module_agree(arguments, source, new_values):
    path = source(ARGPARSE)
    old = runpy.run_path(str(path))["build"]().parse_args(shlex.split(arguments))
    assert new_values(path, arguments) == vars(old)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [([], "--data"), (["--data=x", "--net=c"], "net"), (["--data=x", "--depth=4"], "among")],
)
def test_the_module_keeps_the_checks(arguments, complaint, source, values_in_absl, tmp_path):
    (tmp_path / "new.py").write_text(read_definitions(source(ARGPARSE)).module)
    with pytest.raises(ValueError, match=complaint):
        values_in_absl(tmp_path / "new.py", *arguments)


def test_python_2_source_is_mended(source, new_values):
    path = source("", "latin-1")
    path.write_bytes(PYTHON_2.replace("\n", "\r\n").encode("latin-1"))
    assert new_values(path, "") == {
        "train_log_dir": "C:\\Users",
        "scopes": ["a", "b"],
        "steps": 1000000,
        "ratio": 0.5,
        "per_epoch": 390,
        "augment": True,
        "gpu": "0",
    }
    given = new_values(path, "--log x --augment False --scopes c,d --unknown 1 --gpu 0,1")
    expected = {"train_log_dir": "x", "augment": False, "scopes": ["c", "d"], "gpu": "0,1"}
    assert expected.items() <= given.items()
    found = read_definitions(path)
    assert [flag.help for flag in found.flags[:3]] == ["Café logs", "\\d", "print 0777 <> 10L"]
    assert [note.split(": ")[:2] for note in found.notes] == [
        ["Line 4", "log_dir"],
        ["Line 6", "scopes"],
        ["Line 7", "steps"],
        ["Line 8", "ratio"],
        ["Line 11", "gpu"],
    ]


def test_later_kinds_of_tf_flags(source, new_values, converted):
    path = source("""
        flags.DEFINE_list("names", "a,b", "")
        flags.DEFINE_enum("mode", "x", ["x", "y"], "")
        flags.DEFINE_multi_integer("size", [1], "", short_name="s")
        flags.DEFINE_boolean("fast", True, "")
    """)
    expected = {"names": ["a", "b"], "mode": "y", "size": [2, 3], "fast": True}
    assert new_values(path, "--mode y -s 2 --size 3") == expected
    (note,) = converted("python train.py --fast False", f"--definitions={path}")["notes"]
    assert "later version" in note


def test_reserved_names_cover_absl_and_tensorflow():
    script = "from absl import app, flags; app.define_help_flags(); print(*flags.FLAGS)"
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    from absl import flags  # The test process has TensorFlow's flags in it.

    assert "log_dir" in names
    assert {*names, *flags.FLAGS} <= RESERVED_NAMES


def test_clashes(source, new_values):
    path = source("""
        parser.add_argument("-v", "--verbosity", type=int, default=0)
        parser.add_argument("--log_dir")
        parser.add_argument("--train_log_dir")
        parser.add_argument("--mode", choices=["a"], default="b")
        parser.add_argument("--mode", choices=["a"], default="a")
    """)
    assert new_values(path, "-v 2 --log_dir a --train_log_dir b") == {
        "train_verbosity": 2,
        "my_train_log_dir": "a",
        "train_log_dir": "b",
        "mode": "b",
    }


def test_subcommands_become_a_flag(source, new_values):
    path = source("""
        commands = parser.add_subparsers(dest="job")
        commands.add_parser("fit").add_argument("--steps", type=int, default=1)
        commands.add_parser("score")
    """)
    assert new_values(path, "fit --steps 2") == {"job": "fit", "steps": 2}


@pytest.mark.parametrize(
    "default",
    [
        "os.getcwd()",
        "9 ** 9 ** 9",
        "'a' * 10 ** 12",
        "1 / 0",
        "'{0.__class__}'.format(1)",
        "EITHER",
        "GROWN",
        "SUMMED",
        "{'a': 1}",
    ],
)
def test_a_default_that_is_no_constant_is_reported(default, source):
    path = source(f"""
        EITHER = 1
        if os.name == "nt":
            EITHER = 2
        GROWN = []
        GROWN.append(1)
        SUMMED = 0
        for step in (1, 2):
            SUMMED += 1
        parser.add_argument("--x", default={default})
    """)
    (flag,) = read_definitions(path).flags
    assert flag.default is None
    assert "not a plain constant" in flag.notes[-1]


def test_an_unreadable_definition_is_reported_and_its_flag_passed_on(source, lockstep_flags):
    path = source("""
        parser.add_argument("--batch", type=int)
        parser.add_argument("--b", action=Custom)
        parser.add_argument(name_from_elsewhere())
    """)
    outcome = lockstep_flags("python train.py --b 2 --batch 1", f"--definitions={path}").check()
    assert outcome.out == "python train.py --batch=1 --b 2\n"
    assert "Line 3: the add_argument of --b is left out" in outcome.err
    assert "Line 4: the add_argument is left out" in outcome.err


def test_the_source_is_not_run_and_its_text_stays_text(source, new_values, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    text = f'\'"""\\\n{code}\r{code}#'
    path = source(
        f"{code}\n"
        f"parser.add_argument('--a', default={text!r}, help={text!r}, choices=[{text!r}])\n"
        f"parser.add_argument('--b', default=({code}, {text!r}), type={text!r})\n"
        f"parser.add_argument({'--' + text!r}, action=Custom)\n"
    )
    assert new_values(path, "") == {"a": text, "b": None}
    assert not (tmp_path / "ran").exists()


def test_the_module_is_printed(source):
    path = source("parser.add_argument('-n', '--n_steps', type=int, default=3, help='Steps.')")
    printed = run_command("lockstep", "flags", f"--definitions={path}").check().out
    assert printed.endswith("flags.DEFINE_integer('n_steps', 3, 'Steps.', short_name='n')\n")


def test_a_script_is_rewritten_by_the_definitions(source, bash, tmp_path):
    (tmp_path / "run.sh").write_text("S='3 4'\npython old/train.py x --sizes $S -b 2\n")
    options = (f"--definitions={source(ARGPARSE)}", f"--script={tmp_path / 'run.sh'}")
    assert bash(run_command("lockstep", "flags", *options).check().out) == [
        ["old/train.py", "--data=x", "--sizes=3", "--sizes=4", "--batch_size=2"]
    ]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "no argparse or tf.app.flags definition"),
        ("x = 1\nparser.add_argument('--a'\n", "neither Python 2 nor Python 3"),
        ("print 'a'\nx = = 1\n", "line 2"),
        ("\0", "save it as UTF-8"),
    ],
)
def test_bad_sources(text, phrase, source):
    path = source(text)
    run_command("lockstep", "flags", f"--definitions={path}").refused(path, phrase)


def test_the_source_is_never_overwritten(source):
    path = source(ARGPARSE)
    options = (f"--definitions={path}", f"--output={path}", "--force")
    run_command("lockstep", "flags", *options).refused("would be lost")
    assert path.read_text() == ARGPARSE
