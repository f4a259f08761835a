"""Wrong input gives status 2 and one message, and changes no file.

A case is a command line and what its message must hold. `PATH` stands for both paths.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bad_files import write_bad_files
from tests.support.commands import run_command
from tests.support.reid import shallow_backbone

LOCKSTEP = {
    "conver a b": ("conver", "Did you mean convert"),
    "inspect gone": ("gone", "no checkpoint"),
    "inspect hollow": ("hollow", "no checkpoint"),
    "inspect truncated": ("truncated/model.ckpt.data", "is truncated"),
    "inspect face.jpg": ("face.jpg", "checkpoint"),
    "convert gone out": ("gone", "no checkpoint"),
    "convert truncated out": ("truncated/model.ckpt.data", "is truncated"),
    "convert motivation out --program=ocr": ("motivation/model.ckpt", "not a checkpoint of ocr"),
    "convert motivation foreign": ("foreign", "--force"),
    "convert motivation empty.txt/out": ("empty.txt", "Cannot write"),
    "convert ocr out --recalibrate=hollow": ("hollow", "no records"),
    "diff trace.npz gone.npz": ("gone.npz", "No such file"),
    "diff trace.npz cut.npz": ("cut.npz", "cut off"),
    "diff trace.npz newer.npz": ("newer.npz", "format version 99"),
    "diff trace.npz pickled.npz": ("pickled.npz", "pickled objects"),
    "diff trace.npz motivation": ("trace.npz", "two of one kind"),
    "diff trace.npz trace.npz --report=trace.npz": ("trace.npz", "would be lost"),
    "trace ocr --checkpoint=ocr --feed=trace.npz --output=out.npz": ("trace.npz", "step0/"),
    "trace ocr --checkpoint=ocr --feed=trace.npz --output=face.jpg": ("face.jpg", "--force"),
    "compare ocr --checkpoint=motivation": ("motivation", "not a checkpoint of ocr"),
    "compare ocr --train_dir=gone": ("gone", "not a folder"),
    "compare ocr --steps=-1": ("--steps", "at least 1"),
    "compare ocr --report=empty.txt/report.html": ("empty.txt", "is a file"),
    "demo orc": ("orc", "no program"),
    "demo --output=.": ("ocr", "no demo wrote"),
    "flags --script=gone.sh": ("gone.sh", "No such file"),
    "flags --script=wrong.sh": ("wrong.sh, line 1", "many"),
    "flags --definitions=broken.py": ("broken.py", "line"),
    "flags --flagfile_out=out -- python train.py": ("train.py", "--program"),
    "prepare ocr --sample --output=full": ("full", "not empty"),
    "prepare ocr --sample --output=empty.txt": ("empty.txt", "is a file"),
    "prepare ocr --sample --output=empty.txt/out": ("empty.txt", "Cannot write"),
}
PREPARE = {
    "ocr --labels=empty.txt": ("empty.txt", "no row"),
    "ocr --labels=hollow": ("hollow", "Is a directory"),
    "ocr --labels=latin1.csv": ("latin1.csv, line 1", "UTF-8"),
    "ocr --labels=trace.npz": ("trace.npz", "not text"),
    "ocr --labels=gone.csv": ("gone.csv, line 2", "no image gone.png"),
    "ocr --labels=accent.csv": ("accent.csv, line 1", "--alphabet lacks"),
    "ocr --labels=three.csv": ("three.csv, line 1", "cannot tell"),
    "ocr --labels=huge.csv": ("huge.png", "over the limit"),
    "arcface --rec=cut.rec": ("cut.rec, record 2", "cut off"),
    "arcface --rec=face.jpg": ("face.idx", "No such file"),
    "arcface --images=people": ("wide.jpg", "224×56, not 112×112"),
    "arcface --images=hollow": ("hollow", "no folder with images"),
    "motivation --table=phrases.csv --vectors=trace.npz": ("trace.npz", "no array named s"),
    "motivation --table=phrases.csv --vectors=vectors/skipthoughts.npz": ("phrases.csv", "2048"),
    "motivation --table=no_action.csv --vectors=trace.npz": ("no_action.csv", "named action"),
    "reid --images=market": ("holiday.jpg", "identity and camera"),
    "reid --images=hollow": ("hollow", "none of the folders"),
    "reid --sample --label_noise=10": ("--label_noise", "below 1"),
    "dnagan --images=. --labels=attributes.txt": ("attributes.txt, line 3", "2 numbers"),
    "dnagan --images=. --labels=sound_attributes.txt --landmarks=landmarks.txt": (
        "landmarks.txt",
        "outside",
    ),
}
OCR = "PATH.ocr.train --checkpoint_basedir=out"
ARCFACE = "PATH.arcface.train --ckpt_save_dir=out --num_classes=5 --batch_size=2"
MOTIVATION = "--model_dir=out --summary_dir=out"
REID = "PATH.reid.train --train_dir=out --batch_size=4"
DNAGAN = "PATH.dnagan.train --exp_dir=out"
EDIT = "tf2.dnagan.predict --swap_list=0 --target=face.jpg"
PROGRAMS = {
    f"{OCR} --train_dir=hollow": ("hollow", "no records"),
    f"{OCR} --train_dir=words --checkpoint=gone": ("gone", "no checkpoint"),
    f"{OCR} --train_dir=words --batch_size=-4": ("--batch_size", "at least 1"),
    f"{OCR} --recurrent_conv False": ("--recurrent_conv=false",),
    f"{OCR} --flagfile=typo.flags": ("typo.flags, line 2", "Did you mean --batch_size"),
    f"{OCR} --flagfile=word.flags": ("word.flags, line 1", "whole number"),
    "PATH.ocr.train --train_dir=words --checkpoint_basedir=empty.txt": (
        "empty.txt",
        "Cannot write",
    ),
    "PATH.ocr.evaluate --checkpoint=ocr --test_dir=words_cut": ("record 2", "cut off"),
    "tf2.ocr.predict --checkpoint=ocr face.jpg cut.jpg": ("cut.jpg", "truncated"),
    "tf2.ocr.predict --checkpoint=ocr hollow": ("hollow", "is a folder"),
    "tf2.ocr.predict --checkpoint=ocr --skip_bad text.png": ("Nothing", "usable"),
    f"{ARCFACE} --tfrecords=gone": ("gone", "does not exist"),
    f"{ARCFACE} --tfrecords=label.tfrecords": ("label.tfrecords, record 1", "label 5 is outside"),
    f"{ARCFACE} --tfrecords=png.tfrecords": ("png.tfrecords, record 1", "not a JPEG"),
    f"{ARCFACE} --tfrecords=size.tfrecords": ("size.tfrecords, record 1", "224×56"),
    f"{ARCFACE} --tfrecords=other.tfrecords": ("other.tfrecords, record 1", "lacks the feature"),
    f"{ARCFACE} --tfrecords=empty.txt": ("empty.txt", "no records"),
    "PATH.arcface.evaluate --datasets=foreign.bin": ("foreign.bin", "getcwd"),
    "PATH.arcface.evaluate --datasets=cut.bin": ("cut.bin", "cut off"),
    "PATH.arcface.evaluate --datasets=pairs.txt": ("pairs.txt, line 2", "maybe"),
    "PATH.arcface.evaluate --datasets=pairs.bin --roc=empty.txt/a.png": ("empty.txt", "is a file"),
    "tf2.arcface.predict face.jpg wide.jpg": ("wide.jpg", "--resize"),
    "tf2.arcface.predict --output=face.jpg --force face.jpg": ("face.jpg", "would be lost"),
    **{
        f"{train} {MOTIVATION} {flags}": phrases
        for train in ("legacy_tf1.motivation.train_step1", "tf2.motivation.train")
        for flags, phrases in {
            "--data_dir=vectors --train_list=past.list": ("past.list, line 2", "row 2048"),
            "--data_dir=vectors_label": ("train.list, line 1", "clusters_256.npz is 17"),
        }.items()
    },
    "PATH.motivation.evaluate --checkpoint=motivation --data_dir=vectors --test_list=empty.txt": (
        "empty.txt",
        "no row",
    ),
    "PATH.motivation.evaluate --checkpoint=truncated --data_dir=vectors": (
        "truncated/model.ckpt.data",
        "is truncated",
    ),
    "tf2.motivation.predict --checkpoint=motivation --vectors=cut.npz": ("cut.npz", "cut off"),
    "tf2.motivation.export --checkpoint=motivation --output=full": ("full", "not empty"),
    f"{REID} --dataset_dir=sets_no_key": ("bounding_box_train.h5", "lacks the key cid"),
    f"{REID} --dataset_dir=sets_cut": ("bounding_box_train.h5", "cut off"),
    f"{REID} --dataset_dir=sets --checkpoint=large_sig": ("large_sig", "another image size"),
    f"{REID} --dataset_dir=sets --noimagenet_pretrain --trainable_scopes=block9": (
        "'block9' matches no variable",
    ),
    "tf2.reid.predict --dataset_dir=sets text.png": ("text.png", "not an image"),
    f"{DNAGAN} --data_dir=faces --attributes=Bang": ("list_attr_celeba.txt", "Did you mean Bangs"),
    f"{DNAGAN} --data_dir=faces --attributes=Bald": ("faces", "no positive example of Bald"),
    f"{DNAGAN} --data_dir=faces_short --attributes=Bangs": ("a.tfrecords, record 1", "3×20"),
    f"{EDIT} --input=gone.jpg": ("gone.jpg", "No such file"),
    f"{EDIT} --input=face.png --output=face.png": ("face.png", "would be lost"),
}
READERS_OF_CHECKPOINTS = (
    "PATH.ocr.evaluate --test_dir=words",
    "PATH.arcface.evaluate --datasets=pairs.bin",
    "PATH.motivation.evaluate --data_dir=vectors",
    "PATH.reid.evaluate --dataset_dir=sets",
    "PATH.dnagan.evaluate --test_dir=faces",
    "tf2.ocr.predict face.jpg",
    "tf2.arcface.predict face.jpg face.png",
    "tf2.motivation.predict --data_dir=vectors",
    "tf2.reid.predict --dataset_dir=sets",
    f"{EDIT} --input=face.png",
    *(f"tf2.{p}.export --output=out" for p in ("ocr", "arcface", "motivation", "reid", "dnagan")),
)
CHECKPOINTS = {"gone": "no checkpoint", "cut_index": "cut off", "foreign": "not a checkpoint of"}

CASES = {
    line.replace("PATH", path): phrases
    for line, phrases in {
        **{f"lockstep {line}": phrases for line, phrases in LOCKSTEP.items()},
        **{f"lockstep prepare {line} --output=out": phrases for line, phrases in PREPARE.items()},
        **PROGRAMS,
        **{
            f"{line} --checkpoint={name}": (name, cause)
            for line in READERS_OF_CHECKPOINTS
            for name, cause in CHECKPOINTS.items()
        },
    }.items()
    for path in ("legacy_tf1", "tf2")
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, ocr_run):
    folder = tmp_path_factory.mktemp("bad_input")
    with pytest.MonkeyPatch.context() as patch, shallow_backbone():
        patch.chdir(folder)
        write_bad_files(ocr_run)
        yield folder


def contents(folder):
    """Every folder, and every file with the time of its last change."""
    return {
        path: path.is_file() and path.stat().st_mtime_ns
        for parent, folders, files in os.walk(folder, followlinks=True)
        for path in (Path(parent, name) for name in folders + files)
    }


@pytest.mark.parametrize("line", CASES, ids=str)
def test_is_refused(folder, line):
    before = contents(folder)
    run_command(*shlex.split(line)).refused(*CASES[line])
    assert contents(folder) == before


def test_a_real_process_ends_with_status_2_and_one_line(folder):
    """`run_command` cannot show a traceback, because an exception would reach the test."""
    command = [sys.executable, "-m", "converters", "inspect", "gone", "--verbosity=1", "--nopdb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:7]) == (2, 1, "Error: ")
