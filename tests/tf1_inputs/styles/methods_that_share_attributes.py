class Model(object):
    def __init__(self):
        self.x = tf.placeholder(tf.float32, [None, 3])
        self.seen = []
        self.seen.append([])
        self.build()
        self.train = tf.train.AdamOptimizer(args.rate).minimize(self.loss)
    def build(self):
        self.h = dense(self.x, args.width)
        steps = self.hop()
        for step in steps:
            self.seen[0].append(tf.tanh(step))
        self.loss = tf.reduce_mean(tf.square(self.h * steps[0] - 1))
    def hop(self):
        steps = []
        for i in range(2):
            self.h = tf.tanh(dense(self.h, args.width))
            steps.append(self.h)
        return steps
model = Model()
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([model.loss, model.train], {model.x: rs.randn(4, 3)})[0])
