class Solver(object):
    def __init__(self):
        self.sess = tf.Session()
        self.x, self.t = tf.placeholder(tf.float64, [None, 1]), tf.placeholder(tf.float64, [None, 1])
        wide = lambda shape, **_: np.float64(init(shape))
        h = tf.layers.dense(tf.concat([self.x, self.t], 1), args.width, tf.tanh, kernel_initializer=wide)
        self.u = tf.layers.dense(h, 1, kernel_initializer=wide)
        self.loss = tf.reduce_mean(tf.square(tf.gradients(self.u, self.x)[0] - self.t))
        self.loss += tf.reduce_mean(tf.square(self.u))
        self.search = tf.contrib.opt.ScipyOptimizerInterface(self.loss, options={"maxiter": 3})
        self.adam = tf.train.AdamOptimizer(args.rate).minimize(self.loss)
        self.sess.run(tf.global_variables_initializer())
    def show(self, loss):
        print("%.5f" % loss)
    def train(self):
        given = {self.x: rs.randn(6, 1), self.t: rs.randn(6, 1)}
        self.sess.run(self.adam, given)
        self.search.minimize(self.sess, feed_dict=given, fetches=[self.loss], loss_callback=self.show)
solver = Solver()
solver.train()
print("%.5f" % solver.sess.run(solver.u, {solver.x: [[1]], solver.t: [[2]]})[0, 0])
