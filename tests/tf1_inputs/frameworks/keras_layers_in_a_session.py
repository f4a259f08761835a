x = tf.placeholder(tf.float32, [None, 3])
shared = tf.keras.layers.Dense(args.width, tf.tanh, kernel_initializer=init)
with tf.variable_scope("head"):
    out = tf.keras.layers.Dense(1, kernel_initializer=init)(shared(x) + shared(2 * x))
loss = tf.reduce_mean(tf.square(out - 1))
train = tf.train.AdamOptimizer(args.rate).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([train, loss], {x: rs.randn(4, 3)})[1])
    print([name for name, _ in tf.train.list_variables(tf.train.Saver().save(sess, "./model")) if "/" in name])
