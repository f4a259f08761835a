def model_fn(features, mode):
    loss = tf.reduce_mean(tf.square(dense(dense(features, args.width), 1) - 5))
    step = tf.train.get_global_step()
    train_op = tf.train.GradientDescentOptimizer(args.rate / 10).minimize(loss, step)
    capped = tf.metrics.mean(tf.minimum(tf.to_float(step), 4.))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops={"capped": capped})
def batches():
    return tf.ones([2, 3])
def stop_step(folder, make_hook):
    estimator = tf.estimator.Estimator(model_fn, folder, tf.estimator.RunConfig(save_checkpoints_steps=2))
    found, _ = tf.estimator.train_and_evaluate(
        estimator, tf.estimator.TrainSpec(batches, 20, [make_hook(estimator)]), tf.estimator.EvalSpec(batches, 1, throttle_secs=0))
    print("%(global_step)d %(loss).4f" % found)
stop_step("stalled", lambda e: tf.contrib.estimator.stop_if_no_increase_hook(
    e, "capped", max_steps_without_increase=3, run_every_secs=None, run_every_steps=1))
stop_step("higher", lambda e: tf.estimator.experimental.stop_if_higher_hook(e, "capped", 3, None, 0, None, 1))
