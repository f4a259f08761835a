rows = [[float(i)] * 3 for i in range(6)]
x = tf.placeholder(tf.float32, [None, 3])
loss = tf.reduce_mean(tf.square(dense(x / 6, args.width)))
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss)
rows = np.array(rows)[::-1]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([train, loss], {x: rows[i:i + 2]})[1])
