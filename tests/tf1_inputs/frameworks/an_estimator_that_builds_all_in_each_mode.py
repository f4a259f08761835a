def model_fn(features, labels, mode, params):
    hidden = tf.layers.batch_normalization(dense(features["x"], params["width"], use_bias=False), momentum=.5, training=mode == "train")
    out = tf.identity(dense(hidden, 1), name="out")
    if labels is None:
        return tf.estimator.EstimatorSpec(mode, {"out": out, "sign": out > 0})
    loss = tf.losses.mean_squared_error(labels, out)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.AdamOptimizer(args.rate).minimize(loss, tf.train.get_global_step())
    error = tf.metrics.mean_absolute_error(labels, out)
    tf.summary.scalar("error", error[1])
    return tf.estimator.EstimatorSpec(mode, out, loss, train_op, {"error": error})
def serving():
    x = tf.placeholder(tf.float32, [None, 3])
    return tf.estimator.export.ServingInputReceiver({"x": 2 * x}, {"x": x})
x, y = rs.randn(10, 3).astype("f"), rs.randn(10, 1).astype("f")
train_input = tf.estimator.inputs.numpy_input_fn({"x": x}, y, 4, None, shuffle=False)
test_input = tf.estimator.inputs.numpy_input_fn({"x": x}, y, 4, shuffle=False)
config = tf.estimator.RunConfig(save_checkpoints_steps=3, save_summary_steps=2)
first = tf.estimator.Estimator(model_fn, "first", config, {"width": args.width})
hook = tf.train.LoggingTensorHook({"out": "out"}, every_n_iter=2)
found, _ = tf.estimator.train_and_evaluate(first, tf.estimator.TrainSpec(train_input, 7, [hook]), tf.estimator.EvalSpec(
    test_input, throttle_secs=0, exporters=tf.estimator.FinalExporter("final", serving)))
print("%(loss).5f %(error).5f %(global_step)d" % found)
second = tf.estimator.Estimator(model_fn, "second", params={"width": args.width},
                                warm_start_from=tf.estimator.WarmStartSettings("first", "dense/"))
print("%.5f" % second.train(train_input, steps=2).evaluate(test_input, 2)["loss"])
for row in second.predict(test_input):
    print("%.5f" % row["out"][0], row["sign"].tolist())
print(len(os.listdir("first/export/final")))
