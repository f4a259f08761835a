x = tf.placeholder(tf.float32, [None, 3])
score = dense(dense(dense(x, args.width, "maker"), 3, "critic", activation=tf.tanh), 1, "critic_end")
first, second = tf.reduce_mean(tf.square(score - 1)), tf.reduce_mean(tf.square(score + 1))
critic_op = tf.train.GradientDescentOptimizer(4 * args.rate).minimize(first, var_list=tf.trainable_variables("critic"))
with tf.control_dependencies([critic_op]):
    train = tf.train.GradientDescentOptimizer(args.rate).minimize(second, var_list=tf.trainable_variables("maker"))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([train, second], {x: rs.randn(4, 3)})[1])
