"""A toy program with noise, two optimizers and a frozen weight."""

import dataclasses

import tensorflow as tf

from lockstep_common.checkpoints.record import Position
from lockstep_common.cli.options import flag
from lockstep_common.runs.program import Program
from lockstep_common.runs.seeds import generator
from lockstep_common.runs.settings import Settings
from lockstep_common.tensors import Computed, TensorInfo
from tf2 import faithful
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.loop import run_training
from tf2.training.trainer import Trainer

BATCH_SIZES = (4, 3, 1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToySettings(Settings):
    folder: str = flag("", "Where to write.")
    power: int = flag(2, "Part of the model.", model=True)


class Toy(Program):
    name, settings_class, run_folder_flag, data_flag = "toy", ToySettings, "folder", "none"
    checkpoints_kept = 2

    def recognises(self, layout):
        return "net/slope" in layout

    def guess_position(self, checkpoint, settings):
        return Position(), "unknown"

    def checkpoint_name(self, position, settings):
        return f"toy.ckpt-{position.step}"

    def feed_layout(self, settings):
        return {"x": TensorInfo((None,)), "noise": TensorInfo((None,))}

    def sample(self, folder):
        raise NotImplementedError


class ToyTrainer(Trainer):
    program = Toy()
    traces = 0

    def __init__(self, settings):
        super().__init__(settings)
        self.model = tf.Module()
        self.model.named = {f"net/{n}": tf.Variable(0.5) for n in ("slope", "offset", "frozen")}
        self.groups = {
            faithful.Adam(0.1): {"net/slope": self.model.named["net/slope"]},
            faithful.Momentum(0.01, 0.9): {"net/offset": self.model.named["net/offset"]},
        }

    def name_map(self):
        names = dict(self.model.named)
        for optimizer, weights in self.groups.items():
            names |= optimizer.name_map(weights)
        return names

    def dataset(self, position):
        def batches():
            for index in range(position.batch, len(BATCH_SIZES)):
                random = generator(self.settings.seed, position.epoch, index)
                yield dict(
                    zip(("x", "noise"), random.normal(size=(2, BATCH_SIZES[index])), strict=True)
                )

        return tf.data.Dataset.from_generator(batches, output_signature=self.batch_spec())

    def step(self, batch):
        ToyTrainer.traces += 1
        slope, offset, frozen = self.model.named.values()
        with tf.GradientTape(persistent=True) as tape:
            error = slope * batch["x"] + offset + frozen - 3 * batch["x"] + 0.1 * batch["noise"]
            loss = batch_mean(error**self.settings.power) + 0.01 * slope**2
        for optimizer, weights in self.groups.items():
            apply_gradients(optimizer, gradients_of(loss, tape, weights), weights)
        return Computed({"loss": loss, "error": error}, {}, {})

    infer = forward = None

    def is_finished(self, position):
        return position.epoch >= 4

    def after_step(self, loop, batch, scalars):
        loop.write_scalars(loop.run.folder, scalars)

    def after_epoch(self, loop):
        loop.run.save(f"toy.ckpt-{loop.position.step}")


def train(folder, **flags):
    return run_training(ToyTrainer, ToySettings.from_values({"folder": folder, **flags}))
