given = {}
def example(*shape):
    tensor = tf.placeholder(tf.float32, [None] + list(shape[1:]))
    given[tensor] = rs.randn(*shape)
    return tensor
def network():
    h = dense(example(5, 3), args.width) + example(5, args.width)
    return tf.reduce_mean(tf.square(dense(tf.tanh(h), 1) - example(5, 1)))
loss = network()
train = tf.train.AdamOptimizer(args.rate).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([loss, train], given)[0])
