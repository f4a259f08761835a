class Network(object):
    def __init__(self, inputs):
        self.layers = dict(inputs); self.terminals = []; self.setup()
    def feed(self, *names):
        self.terminals = [self.layers[n] for n in names]; return self
    def fc(self, n, name):
        with tf.variable_scope(name):
            out = tf.tanh(tf.matmul(self.terminals[0], tf.get_variable("w", [self.terminals[0].get_shape()[-1], n], initializer=init)))
        self.layers[name] = out; return self.feed(name)
    def load(self, data, session):
        for name in data:
            with tf.variable_scope(name, reuse=True):
                var = tf.get_variable("w")
                session.run(var.assign(data[name]))
class Net(Network):
    def setup(self): self.feed("data").fc(args.width, "fc1").fc(1, "fc2")
x = tf.placeholder(tf.float32, [None, 3])
net = Net({"data": x})
loss = tf.reduce_mean(tf.square(net.layers["fc2"] - .5))
train = tf.train.MomentumOptimizer(args.rate, .9).minimize(loss, var_list=[v for v in tf.trainable_variables() if "fc2" in v.name])
sess = tf.Session(); sess.run(tf.global_variables_initializer())
net.load({"fc1": rs.randn(3, args.width)}, sess)
for i in range(3): print("%.5f" % sess.run([loss, train], {x: rs.randn(4, 3)})[0])
print("%.5f" % sess.run(net.layers["fc1"], {x: rs.randn(4, 3)}).sum())
