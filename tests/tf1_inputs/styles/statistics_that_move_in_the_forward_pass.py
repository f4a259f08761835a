x = tf.placeholder(tf.float32, [None, 3])
h = tf.contrib.layers.batch_norm(dense(x, args.width), .5, updates_collections=None)
loss = tf.reduce_mean(tf.square(dense(tf.tanh(h), 1) - 1))
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([loss, train], {x: rs.randn(4, 3)})[0])
