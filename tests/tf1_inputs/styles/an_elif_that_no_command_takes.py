class Plain(object):
    def __init__(self, guess, scale):
        self.cost = scale * tf.reduce_mean(tf.square(guess))
        self.op = tf.train.GradientDescentOptimizer(args.rate).minimize(self.cost)
        self.other_op = tf.train.AdamOptimizer(args.rate).minimize(self.cost)
def optimizer_for(kind, guess):
    if kind != "c":
        made = Plain(guess * 2, 1.)
    elif kind == "c":
        made = Plain(tf.tanh(guess), 2.)
    return made
x = tf.placeholder(tf.float32, [None, 3])
optimizer = optimizer_for(args.mode, dense(x, args.width))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.5f" % sess.run([optimizer.op, optimizer.cost], {x: rs.randn(4, 3)})[1])
        sess.run(optimizer.other_op, {x: rs.randn(4, 3)})
