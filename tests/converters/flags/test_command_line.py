import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from converters.flags.command_line import convert_command
from lockstep_common import cli
from lockstep_common.dnagan.settings import Settings
from tests.support.commands import run_command


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("python3 -u a/b/train_step1.py", "python3 -u -m tf2.motivation.train"),
        ("python2.7 -W ignore train_step1.py", "python -W ignore -m tf2.motivation.train"),
        ("./train_step1.py --max_steps=5", "python -m tf2.motivation.train --max_steps=5"),
        ("python -m pdb train_step1.py", "python -m pdb -m tf2.motivation.train"),
        (
            "conda run -n py3 -v python train_step1.py",
            "conda run -n py3 -v python -m tf2.motivation.train",
        ),
        ("python -m old.train_step1", "python -m tf2.motivation.train"),
        ("A='x y' nohup python train_step1.py", "A='x y' nohup python -m tf2.motivation.train"),
        (r"python 'C:\old\train_step1.py' -h", "python -m tf2.motivation.train --help"),
        ("'python train.py -a \"A B\" C'", "python -m tf2.dnagan.train --attributes='A B,C'"),
        ("python train.py -g0 -aBangs", "python -m tf2.dnagan.train --gpu=0 --attributes=Bangs"),
    ],
)
def test_ways_to_start_a_script(old, new, lockstep_flags):
    assert lockstep_flags(old).check().out == new + "\n"


def test_json_has_the_module_typed_flags_and_notes(converted):
    result = converted("python train.py --learning_rate 1e-3 --n_ep 2")
    assert result == {
        "module": "tf2.ocr.train",
        "flags": {"learning_rate": 0.001, "n_epochs": 2},
        "notes": ["`--n_ep 2` renamed to `--n_epochs=2`: each flag now has one name."],
    }


def test_the_python_function_takes_a_line():
    assert convert_command("python train_step1.py \\\n --max_steps 3").flags == {"max_steps": 3}


def test_the_separator_may_be_forgotten():
    outcome = run_command("lockstep", "flags", "--to=tf1", "python", "train.py", "-a", "Bangs")
    assert outcome.check().out == "python -m legacy_tf1.dnagan.train --attributes=Bangs\n"


@pytest.mark.parametrize(
    ("command", "options", "module"),
    [
        ("python train.py --batch_size 8", ["--program=ocr"], "tf2.ocr.train"),
        ("python train.py --batch_size 8", ["--program=arcface"], "tf2.arcface.train"),
        ("python my_eval.py --batch_size 8", ["--program=ocr"], "tf2.ocr.evaluate"),
        ("python run.py --test_dir a --n_epochs 1", [], "tf2.ocr.train"),
        ("-m swap -a Bangs", ["--program=dnagan"], "tf2.dnagan.predict"),
    ],
)
def test_recognition(command, options, module, converted):
    assert converted(command, *options)["module"] == module


def test_a_renamed_reid_script_is_told_by_its_model(converted):
    flags = converted("python mine.py --model_name resnet_v1_50", "--program=reid")["flags"]
    assert flags["learning_rate"] == 3.5e-4


@pytest.mark.parametrize(
    ("command", "phrases"),
    [
        ("python train.py --batch_size 8", ["--program", "arcface, ocr"]),
        ("python train.py", ["--program"]),
        ("python mine.py --epoch 3", ["--program", "--definitions"]),
        ("python train.py --train_dir a --n_epocs 2", ["--n_epocs", "--n_epochs?"]),
        ("python train.py --train_dir a b", ["'b' belongs to no flag"]),
        ("python train.py --train_dir", ["expected one argument"]),
        ("python train.py --train_dir a --check 2", ["ambiguous", "--checkpoint_interval"]),
        ("python train_step1.py --batch_size 0x10", ["a whole number", "0x10"]),
        ("python train_step1.py --batch_size 0", ["at least 1"]),
        ("python train.py --lr [0.1, 0.2", ["--lr takes numbers"]),
        ("python train.py --lr [0.1, 0.2]", ["four rates"]),
        ("python test.py -m matirx", ["Did you mean matrix?"]),
        ("python train.py -a ' Bangs'", ["strips the space"]),
        ("python train_ReID_classifier.py --model_name resnet_v2_50", ["resnet_v2"]),
        ("python -m tf2.ocr.train", ["already"]),
        ("ls -l", ["no Python script"]),
        ("", ["Nothing to convert"]),
    ],
)
def test_bad_commands(command, phrases, lockstep_flags):
    assert lockstep_flags(command).refused(*phrases).out == ""


@pytest.mark.parametrize(
    ("option", "phrase"),
    [
        ("--program=ried", "Did you mean reid?"),
        ("--program=reid", "motivation's script"),
        ("--to=tf3", "tf1, tf2"),
        ("--flagfile_ou=x", "Did you mean --flagfile_out?"),
        ("--script=x.sh", "not both"),
        ("--output=x", "--flagfile_out"),
    ],
)
def test_bad_options(option, phrase, lockstep_flags):
    lockstep_flags("python train_step1.py", option).refused(phrase)


def test_flagfile_gives_the_same_settings(tmp_path, lockstep_flags):
    path = tmp_path / "new folder" / "run.flags"
    old = """python train.py -a 'a,b' '$(c) "d"' '#é' -g 0"""
    printed = lockstep_flags(old, f"--flagfile_out={path}").check().out
    assert shlex.split(printed)[3:] == [f"--flagfile={path}"]
    settings = cli.parse(shlex.split(printed)[3:], "", Settings).options(Settings)
    assert (settings.attributes, settings.gpu) == (("a,b", '$(c) "d"', "#é"), "0")


def test_flagfile_is_replaced_only_by_force(tmp_path, lockstep_flags):
    path = tmp_path / "run.flags"
    path.write_text("mine")
    old, option = "python train_step1.py --max_steps 2", f"--flagfile_out={path}"
    lockstep_flags(old, option).refused(path, "--force")
    assert path.read_text() == "mine"
    lockstep_flags(old, option, "--force").check()
    assert path.read_text() == "--max_steps=2\n"


@pytest.mark.parametrize("value", ["a\n--fix=all", "a ", "a\rb"])
def test_flagfile_refuses_what_it_would_change(value, tmp_path, lockstep_flags):
    old = shlex.join(["python", "train.py", "--train_dir", value])
    lockstep_flags(old, f"--flagfile_out={tmp_path / 'x'}").refused("flagfile cannot hold")
    assert not list(tmp_path.iterdir())


def test_it_imports_neither_tensorflow_nor_numpy():
    old = ["python", "train.py", "-a", "Bangs"]
    command = [sys.executable, "-X", "importtime", "-m", "converters", "flags", "--", *old]
    root = Path(__file__).parents[3]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "absl.flags" in imported
    assert not imported & {"tensorflow", "tf_keras", "numpy"}
