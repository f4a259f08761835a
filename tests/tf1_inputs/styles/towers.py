def pooled(per_tower):
    return [(tf.add_n([tf.identity(g) for g, _ in pairs]) / len(pairs), pairs[0][1]) for pairs in zip(*per_tower)]
def main():
  with tf.Graph().as_default(), tf.device('/cpu:0'):
    x = tf.placeholder(tf.float32, [8, 3]); y = tf.placeholder(tf.float32, [8, 1])
    opt = tf.train.MomentumOptimizer(args.rate, .9)
    per_tower, losses = [], []
    with tf.variable_scope(tf.get_variable_scope()):
      for i in range(2):
        with tf.device('/gpu:%d' % i), tf.name_scope('tower_%d' % i):
          loss = tf.losses.mean_squared_error(y[i*4:i*4+4], dense(dense(x[i*4:i*4+4], args.width, 'a'), 1, 'b'))
          tf.get_variable_scope().reuse_variables()
          per_tower.append(opt.compute_gradients(loss)); losses.append(loss)
    train = opt.apply_gradients(pooled(per_tower))
    ops = {'x': x, 'y': y, 'train': train, 'loss': tf.add_n(losses)}
    sess = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
    sess.run(tf.global_variables_initializer())
    for e in range(3): epoch(sess, ops)
def epoch(sess, ops):
    _, l = sess.run([ops['train'], ops['loss']], feed_dict={ops['x']: rs.randn(8, 3), ops['y']: rs.randn(8, 1)})
    print('%.5f' % l)
main()
