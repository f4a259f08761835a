import random
random.seed(3)
rows = [[float(i)] * 3 for i in range(8)]
random.shuffle(rows)
learning, checking = (tf.data.Dataset.from_tensor_slices(own).repeat().batch(2) for own in (rows, np.ones([4, 3], "f")))
batches = tf.data.Iterator.from_structure(learning.output_types, learning.output_shapes)
start_learning, start_checking = batches.make_initializer(learning), batches.make_initializer(checking)
loss = tf.reduce_mean(tf.square(dense(batches.get_next() / 8, args.width)))
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for epoch in range(2):
        sess.run(start_learning)
        print("%.5f" % sess.run([train, loss])[1])
        _, racing = sess.run([start_checking, loss])
        print("%.5f" % sess.run(loss))
