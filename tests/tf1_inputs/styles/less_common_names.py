from tensorflow.python.ops import control_flow_ops
slim = tf.contrib.slim
x = tf.placeholder(tf.float32, [None, 2, 2, 2, 1])
h = slim.conv3d_transpose(x, args.width, 2, 2, weights_initializer=init)
h = slim.bias_add(slim.max_pool3d(h, 2) + slim.avg_pool3d(h, 2), tf.tanh, tf.ones_initializer())
h = slim.flatten(h)
w = tf.get_variable("w", [slim.utils.last_dimension(h.get_shape()), 2], initializer=init)
out = tf.nn.relu_layer(h, w, [1., 2.])
loss = tf.reduce_mean(tf.square(out - 1))
share = tf.contrib.metrics.accuracy(tf.argmax(out, 1), tf.constant([0, 1], tf.int64))
seen = tf.Variable([0., 0.], trainable=False)
chosen = slim.get_variables_by_name("biases") + slim.get_variables_by_suffix("weights")
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss, var_list=chosen)
total = control_flow_ops.with_dependencies([train, tf.scatter_nd_add(seen, [[1]], [2.])], loss)
note = tf.summary.text("note", tf.constant("text"))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f %.2f" % tuple(sess.run([total, share], {x: rs.randn(2, 2, 2, 2, 1)})))
    print(sess.run(seen), len(chosen), b"text" in sess.run(note))
np.save("parts.npy", [np.zeros([2, 2]), [1., 2., 3.]])
import matplotlib
matplotlib.rcParams.update({"pgf.preamble": ["a", "b"]})
print(matplotlib.rcParams["pgf.preamble"].split())
tf.app.flags.DEFINE_bool("loud", False, "")
tf.app.flags.DEFINE_list("parts", ["a"], "")
print(tf.app.flags.FLAGS.loud, tf.app.flags.FLAGS.parts)
