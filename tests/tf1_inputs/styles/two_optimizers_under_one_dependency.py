x = tf.placeholder(tf.float32, [None, 3])
first, second = tf.Variable(init([3, args.width])), tf.Variable(init([args.width, 1]))
loss = tf.reduce_mean(tf.square(tf.matmul(tf.matmul(x, first), second) - 1))
with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
    one = tf.train.RMSPropOptimizer(args.rate).minimize(loss, var_list=[first])
    other = tf.train.RMSPropOptimizer(args.rate).minimize(loss, var_list=[second])
with tf.Session(config=tf.ConfigProto(log_device_placement=args.mode == "a")) as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(2):
        print("%.5f" % sess.run([one, loss], {x: rs.randn(4, 3)})[1])
        print("%.5f" % sess.run([other, loss], {x: rs.randn(4, 3)})[1])
