"""Generated old commands: argparse reads the old side, and bash and absl read the new one."""

import argparse
import shlex

from hypothesis import HealthCheck, assume, given, seed, settings
from hypothesis import strategies as st

from converters.flags.command_line import convert_command
from converters.flags.launch_script import rewrite_script
from converters.flags.options import FlagsOptions
from lockstep_common import cli
from lockstep_common.arcface import settings as arcface
from lockstep_common.dnagan import settings as dnagan
from lockstep_common.motivation import settings as motivation
from lockstep_common.ocr import settings as ocr
from lockstep_common.reid import settings as reid

PIECES = [*"aZ0 ,'\"\\$`;&|#*?~!=(){}[]<>é字\t\n", "$(touch x)", "${HOME}", "--json", "False"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map(lambda p: "".join(p).lstrip("-"))
ITEM = TEXT.map(str.strip).filter(bool)
COUNT = st.integers(2, 50).map(str)
RATE = st.sampled_from(["0.5", "1e-4", ".25", "1", "3.5E-4", "0.30000000000000004"])
TRUTH = st.sampled_from(["True", "False", "true", "t", "T", "1", "0", "yes", "data.txt", ""])

seeded = settings(
    max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


class OldProgram:
    """An argparse parser, and a strategy for the command lines that it takes."""

    def __init__(self, program, script, *classes):
        self.program, self.script, self.classes = program, script, classes
        self.parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
        self.uses = []

    def add(self, values, *options, **keywords):
        self.parser.add_argument(*options, **keywords)
        self.uses.append((options, values if "nargs" in keywords else values.map(lambda v: [v])))

    def add_tf13_boolean(self, name):
        def truth(word):
            return word.lower() in ("true", "t", "1")

        self.add(st.lists(TRUTH, max_size=1), f"--{name}", nargs="?", const=True, type=truth)
        self.parser.add_argument(f"--no{name}", action="store_false", dest=name)
        self.uses.append(((f"--no{name}",), st.just([])))

    def draw(self, data):
        arguments = []
        for options, values in data.draw(st.lists(st.sampled_from(self.uses), max_size=6)):
            option, words = data.draw(st.sampled_from(options)), data.draw(values)
            if len(option) > 8 and data.draw(st.booleans()):
                option = option[:-1]
            joined = len(words) == 1 and option.startswith("--") and data.draw(st.booleans())
            arguments += [f"{option}={words[0]}"] if joined else [option, *words]
        return arguments

    def check(self, arguments, bash, folder, expected=None):
        if expected is None:
            expected = vars(self.parser.parse_args(arguments))
        old, options = ["python", self.script, *arguments], FlagsOptions(program=self.program)
        (folder / "old.sh").write_text(shlex.join(old) + "\n")
        as_line = str(convert_command(old, options))
        as_script = rewrite_script(folder / "old.sh", options).text
        calls = bash(f"{as_line}\n{as_script}", cwd=folder)
        assert len(calls) == 2
        for call in calls:
            line = cli.parse(call[2:], "", *self.classes)
            new = {n: v for c in self.classes for n, v in line.options(c).values().items()}
            new = {name: list(v) if isinstance(v, tuple) else v for name, v in new.items()}
            assert not line.words
            assert {name: new[name] for name in expected} == expected
        assert not (folder / "x").exists()


@seed(1)
@seeded
@given(st.data())
def test_ocr(bash, tmp_path, data):
    old = OldProgram("ocr", "test.py", ocr.Settings)
    old.add(TEXT, "--train_dir")
    old.add(TEXT, "--checkpoint_basedir")
    old.add(TRUTH, "--recurrent_conv", type=bool)
    old.add(RATE, "--learning_rate", type=float)
    old.add(COUNT, "--batch_size", type=int)
    old.check(old.draw(data), bash, tmp_path)


@seed(2)
@seeded
@given(st.data())
def test_dnagan(bash, tmp_path, data):
    old = OldProgram("dnagan", "test.py", dnagan.Settings, dnagan.EditOptions)
    old.add(st.lists(ITEM, min_size=1, max_size=4, unique=True), "-a", "--attributes", nargs="+")
    old.add(st.lists(ITEM, min_size=1, max_size=4), "--targets", nargs="+")
    old.add(st.lists(COUNT, min_size=2, max_size=2), "-s", "--size", nargs="+", type=int)
    old.add(TEXT, "-i", "--input")
    old.add(COUNT, "-n", "--num", type=int)
    arguments = old.draw(data)
    assume(not any(word.partition("=")[0] == "--target" for word in arguments))
    old.check(arguments, bash, tmp_path)


@seed(3)
@seeded
@given(st.data())
def test_reid(bash, tmp_path, data):
    old = OldProgram("reid", "train_ReID_classifier.py", reid.Settings)
    for name in ("entropy_loss", "standard", "resume_train", "use_clf"):
        old.add_tf13_boolean(name)
    old.add(TEXT, "--dataset_dir")
    old.add(TEXT, "--set")
    old.add(RATE, "--weight_decay", type=float)
    old.add(COUNT, "--max_number_of_steps", type=int)
    old.check(old.draw(data), bash, tmp_path)


@seed(4)
@seeded
@given(st.data())
def test_motivation(bash, tmp_path, data):
    old = OldProgram("motivation", "train_step1.py", motivation.Settings)
    old.add(COUNT, "--max_steps", type=int)
    old.add(COUNT, "--batch_size", type=int)
    arguments = old.draw(data) + data.draw(st.sampled_from([[], ["--other", "1"], ["stray"]]))
    old.check(arguments, bash, tmp_path, vars(old.parser.parse_known_args(arguments)[0]))


@seed(5)
@seeded
@given(st.data(), st.lists(RATE, min_size=4, max_size=4), st.booleans())
def test_arcface(bash, tmp_path, data, rates, is_quoted):
    old = OldProgram("arcface", "train.py", arcface.Settings)
    old.add(TEXT, "--tfrecords")
    old.add(TEXT, "--ckpt_save_dir")
    old.add(COUNT, "--num_classes", type=int)
    arguments, listed = old.draw(data), f"[{', '.join(rates)}]"
    expected = vars(old.parser.parse_args(arguments)) | {"lr": [float(rate) for rate in rates]}
    old.check(
        ["--lr", *([listed] if is_quoted else listed.split()), *arguments], bash, tmp_path, expected
    )
