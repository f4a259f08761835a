from tensorflow.python.training import moving_averages
tf.width = args.width
class Model(object):
    def __init__(self):
        self.extra = []
    def centred(self, h, name):
        mean = tf.get_variable(name, [tf.width], initializer=tf.zeros_initializer(), trainable=False)
        self.extra.append(moving_averages.assign_moving_average(mean, tf.reduce_mean(h, 0), .5, False))
        return h - tf.reduce_mean(h, 0)
    def layer(self, h, name):
        return tf.tanh(self.centred(dense(h, tf.width), name))
    def build(self):
        self.x = tf.placeholder(tf.float32, [None, 3])
        h = self.x
        for i in range(2):
            h = self.layer(h, "mean%d" % i)
        self.loss = tf.reduce_mean(tf.square(h - .5))
        step = tf.train.AdamOptimizer(args.rate).minimize(self.loss)
        self.train = tf.group(*([step] + self.extra))
model = Model()
model.build()
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        sess.run(model.train, {model.x: rs.randn(4, 3)})
        print("%.5f" % sess.run(model.loss, {model.x: rs.randn(4, 3)}))
