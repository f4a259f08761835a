"""The training step of `arcface`, with the original's log lines and checkpoints."""

import tensorflow as tf

from lockstep_common.arcface import reporting
from lockstep_common.arcface.program import HEAD, PROGRAM
from lockstep_common.arcface.records import record_files
from lockstep_common.arcface.settings import IMAGE_SIZE, SHUFFLE_BUFFER, Settings
from lockstep_common.checkpoints.record import Position
from lockstep_common.runs.seeds import derive_seed
from lockstep_common.tensors import Computed
from tf2 import faithful
from tf2.arcface.head import new_head
from tf2.arcface.model import ResNet50
from tf2.checkpoints.name_map import NameMap, Transposed, weights_of
from tf2.training import trainer
from tf2.training.distribution import apply_gradients, batch_mean, gradients_of
from tf2.training.hooks import Loop
from tf2.training.trainer import Batch

_FEATURES = {
    "image_raw": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def decode_face(encoded: tf.Tensor) -> tf.Tensor:
    """Decodes one face to BGR in about ±1."""
    pixels = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    pixels = tf.ensure_shape(pixels, [IMAGE_SIZE, IMAGE_SIZE, 3])
    return (tf.cast(tf.reverse(pixels, axis=[-1]), tf.float32) - 127.5) / 128


def face_batches(settings: Settings, seed: int, skip: int = 0) -> tf.data.Dataset:
    """Returns one shuffled and randomly mirrored pass, without its first `skip` batches."""

    def parse(index: tf.Tensor, record: tf.Tensor) -> dict[str, tf.Tensor]:
        features = tf.io.parse_single_example(record, _FEATURES)
        encoded, label = features["image_raw"], features["label"]
        is_sound = tf.io.is_jpeg(encoded) & (label >= 0) & (label < settings.num_classes)
        tf.debugging.Assert(is_sound, ["A record has no JPEG, or a label outside the classes."])
        image = decode_face(encoded)
        draw = tf.random.stateless_uniform([], tf.stack([tf.constant(seed, tf.int64), index]))
        return {"images": tf.where(draw < 0.5, tf.reverse(image, axis=[1]), image), "labels": label}

    # Shuffling before decoding gives the original's order without its 1.5 GB buffer.
    return (
        tf.data.TFRecordDataset([str(file) for file in record_files(settings.tfrecords)])
        .enumerate()
        .shuffle(SHUFFLE_BUFFER, seed, reshuffle_each_iteration=False)
        .skip(skip * settings.batch_size)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(settings.batch_size)
        .prefetch(2)
    )


class Trainer(trainer.Trainer[Settings]):
    program = PROGRAM

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.model = ResNet50(settings.zero_init_residual)
        self.head = new_head(settings.num_classes, settings.class_sample_rate)
        self.global_step = tf.Variable(
            0, trainable=False, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA
        )
        self.optimizer = faithful.Momentum(self.learning_rate, momentum=0.9)
        self._weights = weights_of(self.model.name_map() | self.head.name_map())

    def name_map(self) -> NameMap:
        names = (
            self.model.name_map()
            | self.head.name_map()
            | self.optimizer.name_map(self._weights)
            | {"global_step": self.global_step}
        )
        if self.head.class_axis == 0:
            names |= {name: Transposed(names[name]) for name in (HEAD, f"{HEAD}/Momentum")}
        return names

    def learning_rate(self) -> tf.Tensor:
        """Returns the current rate. Replaces `tf.train.piecewise_constant`."""
        passed = tf.math.count_nonzero(self.global_step > self.settings.rate_boundaries)
        return tf.gather(self.settings.lr, passed)

    def dataset(self, position: Position) -> tf.data.Dataset:
        seed = derive_seed(self.settings.seed, "epoch", position.epoch)
        return face_batches(self.settings, seed, skip=position.batch)

    def step(self, batch: Batch) -> Computed:
        """Trains on one batch. Replaces `sess.run([train_op, inc_op])` in `train`."""
        rate = self.learning_rate()
        seed = tf.stack([derive_seed(self.settings.seed, "classes"), self.global_step])
        with tf.GradientTape() as tape:
            embedding, layers = self.model.run(batch["images"], training=True)
            logits, labels = self.head.score(embedding, batch["labels"], seed)
            loss = batch_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        gradients = gradients_of(loss, tape, self._weights)
        apply_gradients(self.optimizer, gradients, self._weights)
        self.global_step.assign_add(self.settings.global_steps_per_batch)
        if isinstance(rows := gradients[HEAD], tf.IndexedSlices):  # Only a trace computes this.
            whole = tf.math.unsorted_segment_sum(rows.values, rows.indices, rows.dense_shape[0])
            gradients[HEAD] = tf.transpose(whole)
        outputs = {
            "embedding": embedding,
            "logits": logits,
            "loss": loss,
            "accuracy": batch_mean(tf.cast(tf.argmax(logits, axis=1) == labels, tf.float32)),
            "learning_rate": rate,
        }
        return Computed(outputs, layers, gradients)

    def infer(self, batch: Batch) -> Computed:
        embedding, layers = self.model.run(batch["images"], training=False)
        return Computed({"embedding": embedding}, layers, {})

    def forward(self, batch: Batch) -> tf.Tensor:
        return self.model(batch["images"], training=True)

    def is_finished(self, position: Position) -> bool:
        return position.epoch >= self.settings.epoch

    def before_training(self, loop: Loop) -> None:
        reporting.before_training(self.settings)

    def after_step(self, loop: Loop, batch: Batch, scalars: dict[str, float]) -> None:
        loop.write_scalars(loop.run.folder / "summaries", scalars)
        reporting.after_step(loop.run, self.settings, scalars["loss"], scalars["accuracy"])

    def after_epoch(self, loop: Loop) -> None:
        reporting.after_epoch(loop.run)
