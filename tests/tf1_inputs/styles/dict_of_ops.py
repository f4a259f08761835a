def get_decay(batch): return tf.minimum(.9, 1 - tf.train.exponential_decay(.5, batch * 4, 8, .5, staircase=True))
def train():
    with tf.Graph().as_default():
        with tf.device('/cpu:0'):
            x, y = tf.placeholder(tf.float32, (4, 3)), tf.placeholder(tf.float32, (4, 1))
            is_training = tf.placeholder(tf.bool, shape=())
            batch = tf.Variable(0)
            h = tf.contrib.layers.batch_norm(dense(x, args.width, use_bias=False), is_training=is_training, decay=get_decay(batch), updates_collections=None)
            pred = dense(h, 1)
            loss = tf.reduce_mean(tf.square(pred - y))
            tf.summary.scalar('loss', loss)
            train_op = tf.train.MomentumOptimizer(args.rate, .9).minimize(loss, global_step=batch)
        sess = tf.Session()
        merged = tf.summary.merge_all()
        writer = tf.summary.FileWriter("log", sess.graph)
        sess.run(tf.global_variables_initializer(), {is_training: True})
        ops = {'x': x, 'y': y, 'is_training': is_training, 'pred': pred, 'loss': loss, 'train_op': train_op, 'merged': merged, 'step': batch}
        for epoch in range(2):
            learn(sess, ops, writer)
            check(sess, ops)
def learn(sess, ops, writer):
    feed_dict = {ops['x']: rs.randn(4, 3), ops['y']: rs.randn(4, 1), ops['is_training']: True}
    summary, step, _, l = sess.run([ops['merged'], ops['step'], ops['train_op'], ops['loss']], feed_dict=feed_dict)
    writer.add_summary(summary, step); print("%.5f" % l)
def check(sess, ops):
    feed_dict = {ops['x']: rs.randn(4, 3), ops['y']: rs.randn(4, 1), ops['is_training']: False}
    step, l, p = sess.run([ops['step'], ops['loss'], ops['pred']], feed_dict=feed_dict)
    print(step, "%.5f" % l)
train()
