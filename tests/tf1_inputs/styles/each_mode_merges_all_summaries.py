def model_fn(trains, rows):
    with tf.variable_scope("model", reuse=not trains):
        loss = tf.reduce_mean(tf.square(dense(rows, args.width, "head")))
    tf.summary.scalar("loss", loss)
    spec = dict(loss=loss, summary=tf.summary.merge_all())
    if trains:
        spec["train"] = tf.train.AdamOptimizer(args.rate).minimize(loss)
    return spec
x, held_out = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None, 3])
learner = model_fn(True, x)
checker = model_fn(False, held_out)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        _, summary = sess.run([learner["train"], learner["summary"]], {x: rs.randn(4, 3)})
        print("%.5f" % sess.run(checker["loss"], {held_out: rs.randn(2, 3)}), len(summary))
