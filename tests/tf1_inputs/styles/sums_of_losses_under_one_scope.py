x = tf.placeholder(tf.float32, [None, 3])
first, second = (tf.reduce_mean(tf.square(dense(x, args.width, name))) for name in "ab")
both, other = first + second, second + 2 * first
with tf.variable_scope(tf.get_variable_scope()):
    train_a = tf.train.AdamOptimizer(args.rate).minimize(both, var_list=tf.trainable_variables("a"))
    train_b = tf.train.AdamOptimizer(args.rate).minimize(other, var_list=tf.trainable_variables("b"))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    tf.train.write_graph(sess.graph_def, "run_" + args.mode, "graph.pbtxt")
    open("run_%s/labels.txt" % args.mode, "w").close()
    for i in range(3):
        print("%.5f" % sess.run([train_a, both], {x: rs.randn(4, 3)})[1])
        print("%.5f" % sess.run([train_b, other], {x: rs.randn(4, 3)})[1])
