"""The training step of `ocr`, with the original's log lines and checkpoints."""

import tensorflow as tf

from lockstep_common import console
from lockstep_common.checkpoints.record import Position
from lockstep_common.ocr import reporting
from lockstep_common.ocr.program import PROGRAM
from lockstep_common.ocr.settings import PIXELS_PER_FRAME, Settings
from lockstep_common.runs.seeds import derive_seed
from lockstep_common.tensors import Computed
from tf2 import faithful
from tf2.checkpoints.name_map import NameMap, weights_of
from tf2.ocr.data import word_batches
from tf2.ocr.model import Recognizer
from tf2.training import trainer
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.hooks import Loop
from tf2.training.trainer import Batch


class Trainer(trainer.Trainer[Settings]):
    program = PROGRAM

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.model = Recognizer(
            settings.num_classes, settings.recurrent_conv, settings.fixes("batch_norm_updates")
        )
        self.optimizer = faithful.Adam(settings.learning_rate)
        self._weights = weights_of(self.model.name_map())
        self._infeasible_words = 0

    def name_map(self) -> NameMap:
        return self.model.name_map() | self.optimizer.name_map(self._weights)

    def dataset(self, position: Position) -> tf.data.Dataset:
        seed = derive_seed(self.settings.seed, "shuffle", position.epoch)
        return word_batches(self.settings.train_dir, self.settings, seed, skip=position.batch)

    def step(self, batch: Batch) -> Computed:
        """Trains on one batch. Replaces `sess.run([train_op, total_loss])` in `run_training`."""
        lengths = batch["width"] // PIXELS_PER_FRAME
        infeasible = faithful.ctc_infeasible(batch["labels"], lengths)
        kernels = [weight for name, weight in self._weights.items() if name.endswith("/kernel")]
        with tf.GradientTape() as tape:
            logits, layers = self.model.run(batch["images"], training=True)
            losses = faithful.ctc_loss(batch["labels"], logits, lengths)
            if self.settings.fixes("infeasible_labels"):
                losses = tf.where(infeasible, 0.0, losses)
            ctc_loss = batch_mean(losses)
            penalty = self.settings.weight_decay * tf.add_n([tf.nn.l2_loss(k) for k in kernels])
            loss = ctc_loss + penalty
        gradients = gradients_of(loss, tape, self._weights)
        apply_gradients(self.optimizer, gradients, self._weights)
        outputs = {
            "logits": logits,
            "ctc_loss": ctc_loss,
            "regularization_loss": penalty,
            "loss": loss,
            "infeasible_share": batch_mean(tf.cast(infeasible, tf.float32)),
        }
        return Computed(outputs, layers, gradients)

    def infer(self, batch: Batch) -> Computed:
        logits, layers = self.model.run(batch["images"], training=False)
        return Computed({"logits": logits}, layers, {})

    def forward(self, batch: Batch) -> tf.Tensor:
        return self.model(batch["images"], training=True)

    def is_finished(self, position: Position) -> bool:
        return position.epoch >= self.settings.n_epochs

    def before_training(self, loop: Loop) -> None:
        reporting.before_training(loop.start)

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None:
        self._infeasible_words += round(scalars["infeasible_share"] * len(batch["width"]))
        loop.write_scalars(loop.run.folder / "summaries", scalars)
        if loop.position.step % self.settings.log_interval == 0:
            console.say(f"Iteration {loop.position.step}, loss {scalars['loss']:f}")

    def after_epoch(self, loop: Loop) -> None:
        done = loop.position.epoch
        console.say(f"Finish epoch {done - 1}")
        reporting.infeasible_words(self._infeasible_words, self.settings)
        self._infeasible_words = 0
        if name := reporting.numbered_checkpoint(done, self.settings):
            loop.run.save(name)
            console.say(f"Checkpoint {done} saved")

    def after_training(self, loop: Loop) -> None:
        loop.run.save(PROGRAM.final_checkpoint)
        console.say("Final checkpoint saved")
