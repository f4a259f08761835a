import h5py
import numpy as np
import pytest
from PIL import Image

from lockstep_common.reid.image_sets import ImageSet
from lockstep_common.reid.retrieval import Sightings, score
from tests.support.commands import run_command


@pytest.fixture
def market(tmp_path):
    root = tmp_path / "Märket 1501"
    names = {
        "bounding_box_train": [f"{p:04}_c{c}s1_000451_03.jpg" for p in (2, 7) for c in range(1, 6)],
        "query": ["0001_c1s1_001051_00.jpg.jpg", "0003_C12_f0046985.PNG"],
        "bounding_box_test": ["-1_c1s1_000401_03.jpg", "0000_c6s4_000001_01.jpg"],
    }
    for folder, files in names.items():
        (root / folder).mkdir(parents=True)
        for name in files:
            Image.new("RGB", (64, 128), (250, 10, 10)).save(root / folder / name)
        for litter in ("Thumbs.db", f"._{files[0]}"):
            (root / folder / litter).write_bytes(b"\0")
    return root


def prepare(*flags):
    return run_command("lockstep", "prepare", "reid", *flags)


def test_folders_become_sets(market, tmp_path):
    prepare(f"--images={market}", f"--output={tmp_path / 'out'}").check()
    with h5py.File(tmp_path / "out" / "bounding_box_train.h5") as file:
        shapes = {key: value.shape for key, value in file.items()}
        np.testing.assert_allclose(file["image_data"][0, 0, 0], (250, 10, 10), atol=2)
        assert file["label"][:, 0].tolist() == [0] * 5 + [1] * 5
    columns = dict.fromkeys(("label", "pid", "cid", "id", "image_name"), (10, 1))
    assert shapes == {"image_data": (10, 256, 128, 3), **columns}
    query = ImageSet(tmp_path / "out" / "query.h5")
    assert (query.identities.tolist(), query.cameras.tolist()) == ([1, 3], [1, 12])
    assert query.names[1] == "0003_C12_f0046985.PNG"
    assert ImageSet(tmp_path / "out" / "bounding_box_test.h5").identities.tolist() == [-1, 0]


def test_the_noisy_set_has_exactly_its_share_of_wrong_labels(market, tmp_path):
    labels = []
    for output in (tmp_path / "a", tmp_path / "b"):
        prepare(
            f"--images={market}", f"--output={output}", "--label_noise=0.3", "--hd_data"
        ).check()
        clean = ImageSet(output / "bounding_box_train_hd.h5")
        noisy = ImageSet(output / "bounding_box_train_0.3_0_hd.h5")
        assert np.count_nonzero(clean.labels != noisy.labels) == 3
        assert (noisy.num_classes, noisy.image_size) == (2, (400, 200))
        labels.append(noisy.labels.tolist())
    assert labels[0] == labels[1]


@pytest.mark.parametrize(
    ("name", "phrase"), [("0009_c1s1.jpg", "not an image"), ("me.jpg", "identity and camera")]
)
def test_a_bad_image_stops_it_or_is_counted(market, tmp_path, name, phrase):
    (market / "query" / name).write_text("text")
    flags = [f"--images={market}", f"--output={tmp_path / 'out'}"]
    prepare(*flags).refused(name, phrase)
    assert not (tmp_path / "out").exists()
    assert prepare(*flags, "--skip_bad", "--json").json()["skipped"] == 1


def test_wrong_folders_and_shares_are_refused(market, tmp_path):
    output = f"--output={tmp_path / 'out'}"
    prepare(f"--images={market / 'query'}", output).refused("none of the folders")
    prepare(f"--images={market}", output, "--label_noise=10").refused("pass 0.1")
    for file in (market / "query").iterdir():
        file.unlink()
    prepare(f"--images={market}", output).refused("query holds no usable image")


def test_the_sample_tests_on_strangers_whom_raw_pixels_cannot_tell_apart(tmp_path):
    prepare(
        "--sample", f"--output={tmp_path / 's'}", "--num_classes=3", "--sample_images=9"
    ).check()
    names = ("bounding_box_train", "query", "bounding_box_test")
    training, *tested = (ImageSet(tmp_path / "s" / f"{name}.h5") for name in names)
    assert (len(training), training.num_classes) == (9, 3)
    assert not set(training.identities) & set(tested[1].identities)
    query, gallery = (
        Sightings(next(s.in_order(len(s))).reshape(len(s), -1), s.identities, s.cameras)
        for s in tested
    )
    assert score(query, gallery)["standard"].mean_average_precision < 0.3
