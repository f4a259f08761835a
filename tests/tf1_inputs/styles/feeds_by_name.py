x = tf.placeholder(tf.float32, [None, 3], name="x"); y = tf.placeholder(tf.float32, [None, 1], name="y")
out = tf.identity(dense(dense(x, args.width), 1), name="out")
loss = tf.reduce_mean(tf.square(out - y), name="loss")
train = tf.train.AdamOptimizer(args.rate).minimize(loss)
with tf.Session() as sess:
    tf.global_variables_initializer().run()
    for i in range(3):
        print('%.5f' % sess.run([train, loss], {"x:0": rs.randn(4, 3), "y:0": rs.randn(4, 1)})[1])
    print('%.5f' % sess.run(out, {x: [[1, 2, 3]]})[0, 0])
