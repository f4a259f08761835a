from collections import namedtuple
Model = namedtuple("Model", "outputs, d_loss, g_loss, train")
def disc(h): return tf.sigmoid(dense(h, 1, "d"))
def assemble(inputs, targets):
    with tf.variable_scope("generator"): outputs = dense(dense(inputs, args.width), 3)
    with tf.variable_scope("discriminator"): real = disc(targets)
    with tf.variable_scope("discriminator", reuse=True): fake = disc(outputs)
    d_loss = tf.reduce_mean(-(tf.log(real) + tf.log(1 - fake)))
    g_loss = tf.reduce_mean(tf.abs(targets - outputs))
    d_opt = tf.train.AdamOptimizer(args.rate)
    d_train = d_opt.apply_gradients(d_opt.compute_gradients(d_loss, [v for v in tf.trainable_variables() if v.name.startswith("disc")]))
    with tf.control_dependencies([d_train]):
        g_opt = tf.train.AdamOptimizer(args.rate)
        g_train = g_opt.apply_gradients(g_opt.compute_gradients(g_loss, [v for v in tf.trainable_variables() if v.name.startswith("gen")]))
    ema = tf.train.ExponentialMovingAverage(decay=0.9)
    update = ema.apply([d_loss, g_loss])
    gs = tf.train.get_or_create_global_step()
    return Model(outputs=outputs, d_loss=ema.average(d_loss), g_loss=ema.average(g_loss), train=tf.group(update, tf.assign(gs, gs + 1), g_train))
a = tf.placeholder(tf.float32, [None, 3]); b = tf.placeholder(tf.float32, [None, 3])
model = assemble(a, b)
count = tf.reduce_sum([tf.reduce_prod(tf.shape(v)) for v in tf.trainable_variables()])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(count))
    for i in range(3):
        sess.run(model.train, {a: rs.randn(2, 3), b: rs.randn(2, 3)})
        print("%.5f" % sess.run(model.g_loss), "%.5f" % sess.run(model.outputs, {a: [[1, 2, 3]]}).sum())
