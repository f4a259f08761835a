class Learner:
    def construct(self):
        self.a = tf.placeholder(tf.float32); self.b = tf.placeholder(tf.float32)
        self.meta_lr = tf.placeholder_with_default(args.rate, ())
        with tf.variable_scope('model'):
            self.weights = weights = {'w1': tf.Variable(init([1, args.width])), 'w2': tf.Variable(init([args.width, 1]))}
            def task(inp):
                a, b = inp
                la = tf.reduce_mean(tf.square(self.forward(a, weights) - b))
                gradients = dict(zip(weights.keys(), tf.gradients(la, list(weights.values()))))
                fast = dict(zip(weights.keys(), [weights[k] - .1 * gradients[k] for k in weights.keys()]))
                return [la, tf.reduce_mean(tf.square(self.forward(a, fast) - b))]
            la, lb = tf.map_fn(task, elems=(self.a, self.b), dtype=[tf.float32] * 2)
        self.l1 = tf.reduce_sum(la) / tf.to_float(2); self.l2 = tf.reduce_sum(lb) / 2
        opt = tf.train.AdamOptimizer(self.meta_lr)
        self.gvs = gvs = opt.compute_gradients(self.l2)
        self.op = opt.apply_gradients(gvs)
        tf.summary.scalar('pre', self.l1)
    def forward(self, x, w): return tf.matmul(tf.tanh(tf.matmul(x, w['w1'])), w['w2'])
model = Learner(); model.construct(); model.summ_op = tf.summary.merge_all()
sess = tf.InteractiveSession(); tf.global_variables_initializer().run()
tf.train.start_queue_runners()
for itr in range(4):
    wanted = [model.op]
    if itr % 2 == 0: wanted.extend([model.summ_op, model.l1, model.l2])
    result = sess.run(wanted, {model.a: rs.randn(2, 3, 1), model.b: rs.randn(2, 3, 1)})
    if itr % 2 == 0: print("%.5f %.5f" % (result[-2], result[-1]))
