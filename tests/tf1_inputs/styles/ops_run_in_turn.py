class Net:
    def __init__(self, scope):
        with tf.variable_scope(scope):
            self.x = tf.placeholder(tf.float32, [None, 3])
            self.q = dense(dense(self.x, args.width, activation=tf.nn.relu), 2)
        self.y = tf.placeholder(tf.float32, [None, 2])
        self.loss = tf.losses.huber_loss(self.y, self.q)
        self.vars = tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope)
        self.op = tf.train.AdamOptimizer(args.rate).minimize(self.loss, var_list=self.vars)
class Attack:
    def __init__(self, model): self.model = model; self.grad = tf.gradients(model.loss, model.x)[0]
    def perturb(self, x, y, sess): return x + .1 * np.sign(sess.run(self.grad, {self.model.x: x, self.model.y: y}))
def blends(weights, tau):
    half = len(weights) // 2
    return [slow.assign(slow + tau * (fast - slow)) for fast, slow in zip(weights[:half], weights[half:])]
def follow(holder, sess):
    for op in holder: sess.run(op)
tf.reset_default_graph()
main, target = Net("main"), Net("target")
ops = blends(tf.trainable_variables(), .3); attack = Attack(main)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        s = rs.randn(4, 3); t = sess.run(target.q, {target.x: s}) + 1
        print('%.5f' % sess.run([main.loss, main.op], {main.x: attack.perturb(s, t, sess), main.y: t})[0])
        follow(ops, sess)
