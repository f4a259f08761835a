class Agent:
    def __init__(self, sess, name):
        self.sess = sess
        with tf.variable_scope(name):
            self.inputs, self.out = self.create()
            self.params = tf.trainable_variables(name)
            self.t_inputs, self.t_out = self.create()
        self.t_params = tf.trainable_variables(name)[len(self.params):]
        self.update = [self.t_params[i].assign(tf.multiply(self.params[i], .1) + tf.multiply(self.t_params[i], .9)) for i in range(len(self.t_params))]
        self.g = tf.placeholder(tf.float32, [None, 1])
        grads = list(map(lambda x: tf.div(x, 4.), tf.gradients(self.out, self.params, -self.g)))
        self.optimize = tf.train.AdamOptimizer(args.rate).apply_gradients(zip(grads, self.params))
    def create(self):
        inputs = tf.placeholder(tf.float32, [None, 3])
        return inputs, dense(dense(inputs, args.width, activation=tf.nn.relu), 1)
    def train(self, s, g): self.sess.run(self.optimize, feed_dict={self.inputs: s, self.g: g})
    def predict_target(self, s): return self.sess.run(self.t_out, feed_dict={self.t_inputs: s})
    def sync(self): self.sess.run(self.update)
with tf.Session() as sess:
    agents = [Agent(sess, "a%d" % i) for i in range(2)]
    sess.run(tf.global_variables_initializer())
    for i in range(2):
        for a in agents:
            a.train(rs.randn(4, 3), rs.randn(4, 1)); a.sync(); print("%.5f" % a.predict_target([[1, 2, 3]])[0, 0])
