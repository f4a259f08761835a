import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.support.commands import run_command
from tests.support.dnagan import flags, pixels_of, write_data

# A narrow network's pictures are all grey, so that a swap would not show.
pytestmark = [pytest.mark.slow, pytest.mark.full_size]


def test_saved_model_gives_predicts_swap(tmp_path):
    folder, data = tmp_path, write_data(tmp_path / "data")
    for number in (0, 1):
        Image.fromarray(pixels_of(number)).save(folder / f"{number}.png")
    run_command(
        "tf2.dnagan.train",
        *flags(max_iter=3, burst_interval=2, data_dir=data, exp_dir=folder / "whole"),
    ).check()
    face = f"--model_dir={folder / 'whole/model'}", f"--input={folder / '0.png'}"
    output, export = folder / "swap.png", folder / "export"
    run_command(
        "tf2.dnagan.predict",
        *face,
        "--swap_list=1",
        f"--target={folder / '1.png'}",
        f"--output={output}",
    ).check()
    run_command("tf2.dnagan.export", f"--exp_dir={folder / 'whole'}", f"--output={export}").check()
    _, _, given, taken = np.split(np.asarray(Image.open(output), int), 4, axis=1)

    saved = tf.saved_model.load(str(export))
    source, target = (tf.constant([(folder / f"{n}.png").read_bytes()]) for n in (0, 1))
    swap = saved.signatures["serving_default"]
    found = swap(inputs=source, targets=target, swap=tf.constant([0.0, 1.0]))
    assert np.abs(found["inputs_with"][0].numpy() - given).max() <= 1
    assert np.abs(found["targets_without"][0].numpy() - taken).max() <= 1

    unchanged = swap(inputs=source, targets=target, swap=tf.zeros(2))["inputs_with"]
    decoded = saved.signatures["decode"](**saved.signatures["encode"](images=source))["images"]
    np.testing.assert_array_equal(decoded, unchanged)
    assert np.abs(unchanged[0].numpy() - given).max() > 1
    assert saved.attributes.numpy().tolist() == [b"Bangs", b"Smiling"]
