def net(img):
    layers = {}
    h = img
    for n in ("a", "b"):
        h = layers[n] = tf.nn.relu(tf.nn.conv2d(h, tf.constant(init([3, 3, int(h.get_shape()[3]), args.width])), [1, 1, 1, 1], "SAME"))
    return layers
content = rs.rand(1, 6, 6, 3)
g = tf.Graph()
with g.as_default(), tf.Session() as sess:
    image = tf.placeholder('float', shape=content.shape)
    features = {}
    n = net(image)
    for k in n: features[k] = n[k].eval(feed_dict={image: content})
with tf.Graph().as_default():
    image = tf.Variable(np.float32(rs.rand(1, 6, 6, 3)))
    n = net(image)
    loss = 0
    for k in ("a", "b"): loss += tf.nn.l2_loss(n[k] - features[k])
    step = tf.train.AdamOptimizer(args.rate).minimize(loss)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for i in range(3):
            step.run()
            print('%.5f %.5f' % (loss.eval(), image.eval().sum()))
