import threading
row = tf.placeholder(tf.float32, [3])
queue = tf.FIFOQueue(4, [tf.float32], [[3]])
put, close = queue.enqueue([row]), queue.close()
loss = tf.reduce_mean(tf.square(dense(queue.dequeue_many(args.width), 1) - 1))
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss)
sess = tf.Session()
sess.run(tf.global_variables_initializer())
def fill():
    for i in range(12):
        sess.run(put, {row: rs.randn(3)})
    sess.run(close)
thread = threading.Thread(target=fill)
thread.start()
try:
    while True:
        print("%.5f" % sess.run([train, loss])[1])
except tf.errors.OutOfRangeError:
    thread.join()
