"""The `dataset` modules of both paths, against the definition and against each other."""

import numpy as np
import pytest
import tensorflow as tf

from legacy_tf1.dnagan import dataset as legacy
from lockstep_common.dnagan.records import RECORD_FOLDER
from lockstep_common.errors import InputError
from tests.support.commands import run_command
from tests.support.dnagan import ATTRIBUTES, NAMES, flags, labels_of, numbers_of, write_data
from tests.support.reference import FOLDER
from tf2.dnagan import dataset as modern

both_paths = pytest.mark.parametrize("module", [legacy, modern], ids=["tf1", "tf2"])
both_packages = pytest.mark.parametrize("package", ["legacy_tf1", "tf2"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("faces"))


def read(module, folder, iterations, start=0, nhwc=(2, 8, 16, 3), **options):
    """`(images, labels)` of each iteration, as arrays by stream."""
    dataset = module.Dataset(ATTRIBUTES, folder, nhwc, num_threads=2, buffer_size=6, **options)
    if module is modern:
        batches = iter(dataset.batches(start)) if start else iter(dataset.input, None)
        return [tuple(map(np.array, next(batches))) for _ in range(iterations)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        batch = dataset.input(start)
        return [tuple(map(np.array, session.run(batch))) for _ in range(iterations)]


@both_paths
def test_streams_give_images_from_one_batch_and_labels_from_the_next(module, data):
    found = read(module, data, 4, shuffle=False)
    for stream, (name, sign) in enumerate((n, s) for n in ATTRIBUTES for s in (1, -1)):
        members = [number for number in range(15) if labels_of(number)[name] == sign] * 4
        for iteration, (images, labels) in enumerate(found):
            drawn = members[4 * iteration : 4 * iteration + 4]
            assert numbers_of(images[stream]) == drawn[:2]
            assert labels[stream].tolist() == [
                [labels_of(number)[attribute] for attribute in ATTRIBUTES] for number in drawn[2:]
            ]
    images, labels = found[0]
    assert (images.shape, labels.shape) == ((4, 2, 8, 16, 3), (4, 2, 2))
    assert images.dtype == labels.dtype == np.float32


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.slow
def test_paths_give_the_same_batches_from_any_iteration(data, shuffle):
    whole = read(legacy, data, 7, shuffle=shuffle)
    np.testing.assert_equal(read(modern, data, 7, shuffle=shuffle), whole)
    for module in (legacy, modern):
        np.testing.assert_equal(read(module, data, 3, start=4, shuffle=shuffle), whole[4:])


def test_paths_resize_faces_of_mixed_sizes_alike(tmp_path):
    def change(number, record):
        height, width = [(32, 48), (8, 16), (24, 20), (5, 7), (256, 256)][number % 5]
        pixels = np.random.default_rng(number).integers(0, 256, (height, width, 3), np.uint8)
        pixels[:2] = 12  # Also the last byte of the length that stands before 256×256 pixels.
        size = {"image/height": height, "image/width": width}
        return record | size | {"image/encoded": pixels.tobytes()}

    write_data(tmp_path, change=change)
    np.testing.assert_equal(read(modern, tmp_path, 6), read(legacy, tmp_path, 6))


def test_each_pass_and_each_seed_has_its_own_order(data):
    def passes(seed):
        batches = read(modern, data, 3, nhwc=(10, 8, 8, 3), seed=seed, paired=True)
        return [tuple(numbers_of(images[1])) for images, _ in batches]

    orders = passes(0) + passes(1)
    assert len(set(orders)) == 6
    assert {tuple(sorted(order)) for order in orders} == {(1, 2, 4, 5, 7, 8, 10, 11, 13, 14)}


@both_paths
def test_resize_matches_tensorflow_1_15(module, tmp_path):
    with np.load(FOLDER / "preprocessing.npz") as recorded:
        pixels, expected = recorded["dnagan_image"], recorded["dnagan_expected"]
    image = {"image/encoded": pixels.tobytes(), "image/height": 218, "image/width": 178}
    write_data(tmp_path, 2, lambda _, record: record | image)
    [(images, _)] = read(module, tmp_path, 1, nhwc=(1, 64, 64, 3))
    np.testing.assert_allclose(images[0, 0], expected, rtol=0, atol=1e-4)


@both_paths
def test_kept_names(module, data, tmp_path, monkeypatch):
    assert isinstance(module.config, module.Config)
    dataset = module.Dataset(feature_list=["Bangs", "Smiling"], data_dir=str(data))
    assert dataset.attribute_names == list(NAMES)
    record = next(iter(tf.data.TFRecordDataset(str(data / RECORD_FOLDER / "a.tfrecords"))))
    image, labels = dataset.parse_fn(record)
    assert (image.shape, [float(label) for label in labels]) == ((64, 64, 3), [1, -1])
    assert dataset.filter_fn(0, True, image, labels)
    assert not dataset.get_filter_fn(1, True)(image, labels)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"Please specify a data dir\."):
        module.Dataset(["Bangs"])


@both_packages
def test_script_times_100_batches(package, data):
    arguments = [f"--data_dir={data}", "--batch_size=1", "--num_threads=2"]
    lines = run_command(f"{package}.dnagan.dataset", *arguments).check().out.splitlines()
    assert lines[0].startswith("100 batches in ")
    assert lines[1:] == ["images:" + " (1, 64, 64, 3)" * 4, "labels:" + " (1, 2)" * 4]


@both_packages
@pytest.mark.parametrize(
    ("attributes", "change", "phrase"),
    [
        ("Bangs,Smilling", {}, "has no attribute 'Smilling'. Did you mean Smiling?"),
        ("Bald", {}, "no positive example of Bald"),
        ("Smiling,Bangs", {"Bangs": 1}, "no negative example of Bangs"),
        ("", {}, "--attributes is required"),
        ("Bangs", {"Bangs": 0}, "a.tfrecords, record 1: its Bangs is 0"),
        ("Bangs", {"image/width": 9}, "a.tfrecords, record 1: its image has 1440 bytes"),
    ],
)
def test_training_refuses_unusable_data_at_once(package, tmp_path, attributes, change, phrase):
    data = write_data(tmp_path / "data", change=lambda _, record: record | change)
    arguments = flags(attributes=attributes, data_dir=data, exp_dir=tmp_path / "run")
    run_command(f"{package}.dnagan.train", *arguments).refused(phrase)
    assert not (tmp_path / "run").exists()


@both_packages
def test_damage_late_in_the_data_is_named(package, tmp_path):
    file = write_data(tmp_path) / RECORD_FOLDER / "b.tfrecords"
    file.write_bytes(file.read_bytes()[:-100])
    outcome = run_command(f"{package}.dnagan.dataset", *flags(data_dir=tmp_path))
    outcome.refused(file, "record 8: the file is cut off")
