def optimize(loss):
    step = tf.Variable(0, trainable=False)
    rate = tf.train.exponential_decay(args.rate, step, 2, .5)
    tf.summary.scalar("rate", rate)
    return tf.train.GradientDescentOptimizer(rate).minimize(loss, step)
x = tf.placeholder(tf.float32, [None, 3])
loss = tf.reduce_mean(tf.square(dense(x, args.width)))
tf.summary.scalar("loss", loss)
train = optimize(loss)
writer = tf.summary.FileWriter("log")
merged = tf.summary.merge_all()
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        _, cost, summary = sess.run([train, loss, merged], {x: rs.randn(4, 3)})
        writer.add_summary(summary, i)
        print("%.5f" % cost, len(tf.Summary.FromString(summary).value))
