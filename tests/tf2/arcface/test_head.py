import numpy as np
import pytest
import tensorflow as tf

from tf2.arcface.head import MarginHead


def head_on_axes():
    head = MarginHead(3)
    head.kernel.assign(2 * np.eye(512, 3, dtype=np.float32))
    return head


@pytest.mark.parametrize(
    ("angle", "expected"),
    [(1.0, np.cos(1.5)), (2.6, np.cos(3.1)), (2.7, np.cos(2.7) - np.sin(0.5) / 2)],
)
def test_only_the_true_class_gets_the_margin(angle, expected):
    embedding = np.zeros((1, 512), np.float32)
    embedding[0, :2] = 5 * np.cos(angle), 5 * np.sin(angle)
    logits = head_on_axes()(embedding, tf.constant([0]))
    np.testing.assert_allclose(logits[0] / 64, [expected, np.sin(angle), 0], atol=1e-6)


@pytest.mark.parametrize("label", [0, 1], ids=["own class", "another class"])
@pytest.mark.parametrize("sign", [1, -1])
def test_gradients_are_finite_where_an_embedding_is_a_class_weight(sign, label):
    head = head_on_axes()
    embedding = tf.Variable(sign * tf.transpose(head.kernel[:, :1]))
    with tf.GradientTape() as tape:
        logits = head(embedding, tf.constant([label]))
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits([label], logits)
    for gradient in tape.gradient(loss, [embedding, head.kernel]):
        assert np.isfinite(gradient).all()
