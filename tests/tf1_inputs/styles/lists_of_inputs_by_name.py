T = 3
enc = [tf.placeholder(tf.float32, [None, 2]) for _ in range(T)]
tgt = [tf.placeholder(tf.int32, [None]) for _ in range(T)]
with tf.variable_scope("m", initializer=init):
    cell = tf.contrib.rnn.LSTMCell(args.width)
    outs, state = tf.nn.static_rnn(cell, enc, dtype=tf.float32)
    W = tf.get_variable("W", [args.width, 3])
logits = [tf.matmul(o, W) for o in outs]
loss = tf.contrib.seq2seq.sequence_loss(tf.stack(logits, 1), tf.stack(tgt, 1), tf.ones_like(tf.stack(tgt, 1), tf.float32))
lr = tf.Variable(args.rate, trainable=False); decay = lr.assign(lr * .5)
params = tf.trainable_variables()
clipped, norm = tf.clip_by_global_norm(tf.gradients(loss, params), .1)
update = tf.train.GradientDescentOptimizer(lr).apply_gradients(zip(clipped, params))
def step(session, only_looks):
    given = {}
    for l in range(T):
        given[enc[l].name] = rs.randn(2, 2)
        given[tgt[l].name] = rs.randint(3, size=2)
    if not only_looks:
        wanted = [update, norm, loss]
    else:
        wanted = [loss]
        wanted.append(logits)
    outputs = session.run(wanted, given)
    return outputs[2] if not only_looks else outputs[0]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print('%.5f %.5f %.4f' % (step(sess, False), step(sess, True), lr.eval())); sess.run(decay)
