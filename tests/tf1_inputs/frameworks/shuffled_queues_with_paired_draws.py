def flipped(image):
    return tf.image.random_flip_left_right(image, seed=7)
def inputs():
    images = rs.rand(12, 2, 3, 1).astype("f")
    image, label = tf.train.slice_input_producer([images, np.arange(12)], num_epochs=3)
    branches = [[flipped(image), flipped(2 * image), label]]
    return tf.train.shuffle_batch_join(branches, args.width, capacity=20, min_after_dequeue=5)
first, second, labels = inputs()
gap = tf.reduce_max(tf.abs(2 * first - second))
train = tf.train.AdamOptimizer(args.rate).minimize(tf.reduce_mean(dense(tf.layers.flatten(first), 1) ** 2))
seen = []
with tf.train.MonitoredSession() as sess:
    while not sess.should_stop():
        _, unpaired, numbers = sess.run([train, gap, labels])
        seen += list(numbers)
        print("unpaired: %.3f" % unpaired)
print(np.bincount(seen).tolist())
