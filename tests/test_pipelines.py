"""No input pipeline starts tf.data's tuning thread, which can hold up its iterator's end."""

from unittest import mock

import pytest
import tensorflow as tf
from tensorflow.python.data.ops import dataset_ops, iterator_ops

from legacy_tf1.arcface.train import RecordIterator
from legacy_tf1.dnagan.dataset import Dataset
from legacy_tf1.ocr.data import DataLoader
from lockstep_common.arcface.settings import Settings
from tests.support import arcface, dnagan, toy


def test_each_epoch_of_the_tf2_loop(tmp_path):
    with mock.patch.object(dataset_ops, "iterator_ops", wraps=iterator_ops) as module:
        toy.train(tmp_path)
    datasets = [call.args[0] for call in module.OwnedIterator.call_args_list]
    assert [dataset.options().autotune.enabled for dataset in datasets] == [False] * 4


def arcface_input(folder):
    arcface.face_records(folder / "train.tfrecords", 4, classes=3)
    RecordIterator(Settings(tfrecords=str(folder / "train.tfrecords")))


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (lambda _: DataLoader("", 4, is_training=True), 1),
        (arcface_input, 1),
        # Two streams, each of which a one-shot iterator copies into a function.
        (lambda folder: Dataset(["Bangs"], dnagan.write_data(folder)).input(), 4),
    ],
    ids=["ocr", "arcface", "dnagan"],
)
def test_the_iterators_of_legacy_tf1(tmp_path, build, count):
    with tf.Graph().as_default() as graph:
        build(tmp_path)
    graph_def = graph.as_graph_def()
    bodies = (node for function in graph_def.library.function for node in function.node_def)
    options = [node for node in (*graph_def.node, *bodies) if node.op == "OptionsDataset"]
    parse = dataset_ops.dataset_options_pb2.Options.FromString
    tuning = [parse(node.attr["serialized_options"].s).autotune_options for node in options]
    assert [part.HasField("enabled") and not part.enabled for part in tuning] == [True] * count
