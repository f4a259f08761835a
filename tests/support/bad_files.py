"""A folder of small sound and faulty files, under the names that `test_bad_input.py` uses."""

import os
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np

from lockstep_common.arcface.records import write_faces
from lockstep_common.formats.records import write_records
from tests.support import arcface, dnagan, motivation, ocr, reid
from tests.support.checkpoints import save_tensors
from tests.support.images import png_claiming

_TEXTS = {
    "empty.txt": "",
    "text.png": "not a picture",
    "full/kept.txt": "the user's",
    "gone.csv": "face.jpg,ab\ngone.png,cd\n",
    "accent.csv": "face.jpg,ü\n",
    "three.csv": "face.jpg,ab,cd\n",
    "huge.csv": "huge.png,ab\n",
    "attributes.txt": "Bangs Bald\nface.jpg 1 -1\nwide.jpg 1\nface.png -1 1\n",
    "sound_attributes.txt": "Bangs\nface.jpg 1\n",
    "landmarks.txt": "face.jpg" + " 900" * 10,
    "phrases.csv": "a.jpg,run,park,to win\n",
    "no_action.csv": "image,scene,motivation,split\na.jpg,park,to win,train\n",
    "past.list": "a.jpg\tto eat\t0\t0\nb.jpg\tto rest\t2048\t0\n",
    "pairs.txt": "face.jpg face.jpg 1\nface.jpg face.png maybe\n",
    "typo.flags": "--batch_size=4\n--bach_size=4\n",
    "word.flags": "--batch_size=four\n",
    "broken.py": "import argparse\nparser.add_argument('--a',\n",
    "wrong.sh": "python train_step1.py --max_steps many\n",
}


def write_bad_files(ocr_run):
    """Fills the working folder."""
    for name, text in _TEXTS.items():
        _write(name, text.encode())
    Path("hollow").mkdir()
    _write("latin1.csv", "face.jpg,é\n".encode("latin1"))
    _write_images()
    _write_checkpoints(ocr_run)
    _write_records()
    _write_arrays()


def _write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def _cut(source, name):
    _write(name, Path(source).read_bytes()[:-50])


def _write_images():
    _write("face.jpg", arcface.encoded(0))
    _write("face.png", arcface.encoded(0, format="PNG"))
    _write("wide.jpg", arcface.encoded(0, (224, 56)))
    _write("cut.jpg", arcface.encoded(0)[:900])
    _write("huge.png", png_claiming(12_000, 12_000))
    _write("people/al/wide.jpg", arcface.encoded(0, (224, 56)))
    _write("market/query/holiday.jpg", arcface.encoded(0))
    _write("foreign.bin", pickle.dumps(([os.getcwd], [True])))
    _write("cut.bin", pickle.dumps(([arcface.encoded(0)] * 2, [True]))[:-50])
    _write("pairs.bin", pickle.dumps(([arcface.encoded(0)] * 20, [True, False] * 5)))
    faces = {key: ([0], arcface.encoded(key)) for key in (1, 2)}
    _cut(arcface.write_rec(Path("cut.rec"), faces), "cut.rec")


def _write_checkpoints(ocr_run):
    Path("ocr").symlink_to(ocr_run)
    motivation.write_original(Path("motivation/model.ckpt"))
    shutil.copytree("motivation", "truncated")
    data = "truncated/model.ckpt.data-00000-of-00001"
    _cut(data, data)
    shutil.copytree("motivation", "cut_index")
    _cut("motivation/model.ckpt.index", "cut_index/model.ckpt.index")
    reid.stand_in_checkpoint(Path("large_sig/model.ckpt"), sig=(8, 4))
    save_tensors(Path("foreign/model.ckpt"), {"dense/kernel": np.ones((2, 2), np.float32)})


def _write_records():
    ocr.write_words(Path("words"), 2)
    ocr.write_words(Path("words_label"), extra=[ocr.word(label=[99])])
    _cut("words/words.tfrecord", "words_cut/words.tfrecord")
    kinds = {"label": ("face.jpg", 5), "png": ("face.png", 0), "size": ("wide.jpg", 0)}
    for kind, (image, label) in kinds.items():
        write_faces(Path(f"{kind}.tfrecords"), [(Path(image).read_bytes(), label)])
    write_records(Path("other.tfrecords"), [{"x": 1}])
    dnagan.write_data(Path("faces"))
    dnagan.write_data(Path("faces_short"), change=lambda _, face: face | {"image/height": 3})
    reid.write_sets(Path("sets"))
    shutil.copytree("sets", "sets_no_key")
    with h5py.File("sets_no_key/bounding_box_train.h5", "r+") as file:
        del file["cid"]
    _cut("sets/bounding_box_train.h5", "sets_cut/bounding_box_train.h5")


def _write_arrays():
    motivation.write_sample(Path("vectors"))
    shutil.copytree("vectors", "vectors_label")
    np.savez("vectors_label/clusters_256.npz", mc=np.full(2048, 17))
    np.savez("trace.npz", loss=np.ones(3))
    np.savez("newer.npz", **{"meta/format_version": 99})
    np.savez("pickled.npz", loss=np.array([{}]))
    _cut("trace.npz", "cut.npz")
