x = tf.placeholder(tf.float32, [None, None, 3]); y = tf.placeholder(tf.int32, [None, None]); n = tf.placeholder(tf.int32, [None])
with tf.variable_scope("m", initializer=init):
    (f, b), _ = tf.nn.bidirectional_dynamic_rnn(tf.contrib.rnn.LSTMCell(args.width), tf.contrib.rnn.LSTMCell(args.width), x, n, dtype=tf.float32)
    logits = dense(tf.concat([f, b], -1), 3)
    ll, trans = tf.contrib.crf.crf_log_likelihood(logits, y, n)
loss = -tf.reduce_mean(ll)
train = tf.train.AdamOptimizer(args.rate).minimize(loss)
sess = tf.Session(); sess.run(tf.global_variables_initializer())
for i in range(3):
    feed = {x: rs.randn(2, 4, 3), y: rs.randint(3, size=[2, 4]), n: [4, 2]}
    print("%.5f" % sess.run([loss, train], feed)[0])
l, t = sess.run([logits, trans], feed)
print(tf.contrib.crf.viterbi_decode(l[0], t)[0])
