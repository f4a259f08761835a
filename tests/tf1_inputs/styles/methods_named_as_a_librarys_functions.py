import json
class Model(object):
    def __init__(self):
        self.x = tf.placeholder(tf.float32, [None, 3])
        self.loss = tf.reduce_mean(tf.square(dense(self.x, args.width)))
        self.train = tf.train.GradientDescentOptimizer(args.rate).minimize(self.loss)
    def load(self, sess):
        sess.run(tf.global_variables_initializer())
    def save(self, sess, path):
        tf.train.Saver().save(sess, path)
open("rows.json", "w").write("4")
with open("rows.json") as file:
    rows = json.load(file)
model = Model()
with tf.Session() as sess:
    model.load(sess)
    for i in range(3):
        print("%.5f" % sess.run([model.train, model.loss], {model.x: rs.randn(rows, 3)})[1])
    if args.mode == "b":
        np.save("rows.npy", np.arange(rows))
        print(np.load("rows.npy").sum())
