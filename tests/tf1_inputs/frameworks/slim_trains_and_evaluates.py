slim = tf.contrib.slim
with tf.python_io.TFRecordWriter("rows.tfrecord") as writer:
    for i in range(9):
        features = {"x": tf.train.Feature(float_list=tf.train.FloatList(value=rs.randn(3))),
                    "y": tf.train.Feature(int64_list=tf.train.Int64List(value=[i % 2]))}
        writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
def batches():
    decoder = slim.tfexample_decoder.TFExampleDecoder(
        {"x": tf.FixedLenFeature([3], tf.float32), "y": tf.FixedLenFeature([], tf.int64)},
        {"x": slim.tfexample_decoder.Tensor("x"), "y": slim.tfexample_decoder.Tensor("y")})
    dataset = slim.dataset.Dataset("rows.*", tf.TFRecordReader, decoder, 9, {})
    provider = slim.dataset_data_provider.DatasetDataProvider(dataset, shuffle=False)
    x, y = tf.train.batch(provider.get(["x", "y"]), 4)
    return slim.prefetch_queue.prefetch_queue([x, y]).dequeue()
def net(x, training):
    x = slim.fully_connected(x, args.width, weights_initializer=init, normalizer_fn=slim.batch_norm,
                             normalizer_params={"is_training": training, "decay": .5})
    return slim.fully_connected(x, 2, None, weights_initializer=init)
with tf.Graph().as_default():
    x, y = batches()
    tf.losses.sparse_softmax_cross_entropy(y, net(x, True))
    loss = tf.losses.get_total_loss()
    tf.summary.scalar("loss", loss)
    train_op = slim.learning.create_train_op(loss, tf.train.MomentumOptimizer(args.rate, .5))
    last = slim.learning.train(train_op, "log", number_of_steps=5, summary_op=tf.summary.merge_all(), save_summaries_secs=0)
    print("%.5f" % last, tf.train.latest_checkpoint("log"))
with tf.Graph().as_default():
    x, y = batches()
    logits = net(x, False)
    values, updates = slim.metrics.aggregate_metric_map({
        "accuracy": slim.metrics.streaming_accuracy(tf.argmax(logits, 1), y), "mean": tf.metrics.mean(logits)})
    tf.summary.scalar("accuracy", values["accuracy"])
    found = slim.evaluation.evaluate_once("", tf.train.latest_checkpoint("log"), "eval", num_evals=2,
                                          eval_op=list(updates.values()), final_op=values)
    print("%.5f %.5f" % (found["accuracy"], found["mean"]))
