"""Classifying with a trained model. Evaluate, predict and the SavedModel all go through it."""

from typing import Any

import tensorflow as tf

from lockstep_common.checkpoints.stored import StoredCheckpoint
from lockstep_common.motivation.evaluation import scores_by_softmax
from lockstep_common.motivation.settings import INPUTS, TOP_K, Settings
from tf2.checkpoints.reading import restore
from tf2.motivation.model import MotivationModel, Tensors


class Predictor(tf.Module):
    """Both functions give `<head>_scores`, and the best as `_top_classes` and `_top_scores`."""

    def __init__(self, settings: Settings, checkpoint: StoredCheckpoint) -> None:
        super().__init__(name="predictor")
        self.model = MotivationModel(settings, scores_by_softmax(checkpoint, settings))
        restore(checkpoint, self.model.name_map())
        vectors = [tf.TensorSpec([None, settings.input_size], name=n) for n in INPUTS.values()]
        labels = [tf.TensorSpec([None], tf.int64, name) for name in ("sc_labels", "ac_labels")]
        self.chained = tf.function(self._chained, input_signature=vectors)
        self.with_labels = tf.function(self._with_labels, input_signature=vectors + labels)

    def signatures(self) -> dict[str, Any]:
        return {"serving_default": self.chained, "with_labels": self.with_labels}

    def _chained(self, scenes: tf.Tensor, actions: tf.Tensor, motivations: tf.Tensor) -> Tensors:
        return self._classify({"scenes": scenes, "actions": actions, "motivations": motivations})

    def _with_labels(
        self,
        scenes: tf.Tensor,
        actions: tf.Tensor,
        motivations: tf.Tensor,
        sc_labels: tf.Tensor,
        ac_labels: tf.Tensor,
    ) -> Tensors:
        vectors = {"scenes": scenes, "actions": actions, "motivations": motivations}
        return self._classify(vectors | {"sc_labels": sc_labels, "ac_labels": ac_labels})

    def _classify(self, batch: Tensors) -> Tensors:
        found = {}
        for head, (logits, scores, _) in self.model.run(batch).items():
            # Saturated sigmoids tie, and the values before them still tell the order.
            best = tf.math.top_k(logits, min(TOP_K, logits.shape[1])).indices
            found[f"{head}_scores"] = scores
            found[f"{head}_top_classes"] = best
            found[f"{head}_top_scores"] = tf.gather(scores, best, batch_dims=1)
        return found
