from tensorflow.python.ops.losses.losses_impl import compute_weighted_loss
x = tf.placeholder(tf.float32, [None, 3])
out = dense(x, args.width)
for target in (1., 2.):
    tf.losses.mean_squared_error(target + 0 * out, out)
compute_weighted_loss(tf.abs(out), .1, "size")
parts = {}
for part in tf.get_collection(tf.GraphKeys.LOSSES):
    parts[part.name.split("/")[0]] = part
train = tf.train.GradientDescentOptimizer(args.rate).minimize(parts["mean_squared_error_1"] + parts["size"])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(2):
        sess.run(train, {x: rs.randn(4, 3)})
        if i:
       	    print("%.5f" % sess.run(parts["mean_squared_error"], {x: rs.randn(4, 3)}))
