class M:
    def build(self, n):
        tf.reset_default_graph()
        self.x = tf.placeholder(tf.float32, [None, n])
        self.loss = tf.reduce_mean(tf.square(dense(dense(self.x, args.width), 1) - 1))
        self.op = tf.train.AdamOptimizer(args.rate).minimize(self.loss)
        self.sess = tf.Session(); self.sess.run(tf.global_variables_initializer())
    def fit(self, n):
        self.build(n)
        for i in range(2): print("%.5f" % self.sess.run([self.loss, self.op], {self.x: rs.randn(3, n)})[0])
m = M()
for n in (2, 3, 3): m.fit(n)
