"""A TF1 script that saves a Keras model's file as a checkpoint, with the graph that trains it.

Usage: thawing.py MODEL.h5 PREFIX keras|tf.keras
"""

import sys

import tensorflow as tf


def main(path: str, prefix: str, kind: str) -> None:
    if kind == "keras":
        from keras.models import load_model
    else:
        load_model = tf.keras.models.load_model
    model = load_model(path)
    if getattr(model, "optimizer", None):
        model._make_train_function()
        tf.add_to_collection(tf.GraphKeys.TRAIN_OP, model.train_function.updates_op)
    session = tf.keras.backend.get_session()
    kinds = ("variables", "trainable_variables")
    everything = {
        variable.op.name: variable for key in kinds for variable in tf.get_collection(key)
    }
    saver = tf.train.Saver(everything)
    graph = saver.export_meta_graph()
    signature = graph.signature_def["serving_default"]
    for side, names, tensors in (
        (signature.inputs, model.input_names, model.inputs),
        (signature.outputs, model.output_names, model.outputs),
    ):
        for name, tensor in zip(names, tensors, strict=True):
            side[name].name = tensor.name
    saver.save(session, prefix, write_meta_graph=False)
    with open(f"{prefix}.meta", "wb") as file:
        file.write(graph.SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
