class Net:
    def __init__(self, optimizer):
        self.x = tf.placeholder(tf.float32, [None, 3])
        self.out = dense(dense(self.x, args.width), 1)
        self.loss = tf.reduce_mean(tf.square(self.out - 1))
        self.train = optimizer(args.rate).minimize(self.loss)
first = Net(tf.train.AdamOptimizer)
nets = [first] + [Net(tf.train.AdagradOptimizer) for _ in range(2 if args.mode == "a" else 3)]
sess = tf.Session(); sess.run(tf.global_variables_initializer())
for step in range(2):
    for net in nets: print("%.5f" % sess.run([net.train, net.loss], {net.x: rs.randn(4, 3)})[1])
for i in range(len(nets)): print("%.5f" % sess.run(nets[i].out, {nets[i].x: [[1, 2, 3]]})[0, 0])
