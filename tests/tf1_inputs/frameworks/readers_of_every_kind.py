with open("rows.csv", "w") as file:
    file.write("a,b\n" + "".join("%d,%d\n" % (i, i % 3) for i in range(7)))
np.arange(2 + 7 * 3, dtype=np.uint8).tofile("fixed.bin")
for part in range(2):
    with tf.python_io.TFRecordWriter("part%d.tfrecord" % part) as writer:
        for i in range(4):
            words = tf.train.Feature(int64_list=tf.train.Int64List(value=range(part, 2 + i)))
            writer.write(tf.train.Example(features=tf.train.Features(feature={"w": words})).SerializeToString())
def names(*files):
    return tf.train.string_input_producer(list(files), num_epochs=2, shuffle=False)
line_key, line = tf.TextLineReader(skip_header_lines=1).read(names("rows.csv"))
a, b = tf.decode_csv(line, [[0.], [0.]])
fixed_key, raw = tf.FixedLengthRecordReader(3, header_bytes=2).read(names("fixed.bin"))
pixels = tf.reshape(tf.to_float(tf.decode_raw(raw, tf.uint8)), [3]) / 20
record_key, record = tf.TFRecordReader().read(names("part0.tfrecord", "part1.tfrecord"))
words = tf.parse_single_example(record, {"w": tf.VarLenFeature(tf.int64)})["w"]
doubled = tf.reshape(tf.py_func(lambda v: np.float32(2 * v), [a], tf.float32), [])
batch = tf.train.batch({"keys": tf.stack([line_key, fixed_key, record_key]), "a": doubled, "b": b, "pixels": pixels,
                        "words": words, "padded": words.values}, args.width, dynamic_pad=True, allow_smaller_final_batch=True)
table = tf.get_variable("table", [6, 3], initializer=init)
x = batch["pixels"] + tf.nn.embedding_lookup_sparse(table, batch["words"], None, combiner="sum")
loss = tf.reduce_mean(tf.square(dense(x, 1)[:, 0] + batch["a"] / 9 - batch["b"]))
train = tf.train.MomentumOptimizer(args.rate, .5).minimize(loss)
with tf.Session() as sess:
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(coord=coord)
    try:
        while True:
            _, cost, keys, padded = sess.run([train, loss, batch["keys"], batch["padded"]])
            print("%.5f" % cost, keys[-1].tolist(), padded.tolist())
    except tf.errors.OutOfRangeError:
        print("done")
    coord.request_stop()
    coord.join(threads)
