import scipy.sparse as sp
A = sp.random(5, 5, .5, random_state=0).tocoo()
class Graph:
    def __init__(self):
        self.users = tf.placeholder(tf.int32, [None])
        self.w = dict(); self.w['e'] = tf.Variable(init([5, args.width]))
        for k in range(2): self.w['W_%d' % k] = tf.Variable(init([args.width, args.width]))
        if args.mode in ['a']: self.e = self.deep()
        elif args.mode in ['b']: self.e = self.shallow()
        self.loss = tf.nn.l2_loss(tf.nn.embedding_lookup(self.e, self.users) - 1)
        self.reg = tf.constant(0.0, tf.float32, [1])
        self.opt = tf.train.AdamOptimizer(args.rate).minimize(self.loss + self.reg)
    def _adj(self): return tf.SparseTensor(np.mat([A.row, A.col]).transpose(), A.data.astype(np.float32), A.shape)
    def deep(self):
        e = self.w['e']; all_e = [e]
        for k in range(2):
            e = tf.nn.leaky_relu(tf.matmul(tf.sparse_tensor_dense_matmul(self._adj(), e), self.w['W_%d' % k])); all_e += [e]
        return tf.concat(all_e, 1)
    def shallow(self): return tf.sparse_tensor_dense_matmul(self._adj(), tf.matmul(self.w['e'], self.w['W_0']))
m = Graph(); sess = tf.Session(); sess.run(tf.global_variables_initializer())
for i in range(3):
    _, l, r = sess.run([m.opt, m.loss, m.reg], {m.users: rs.randint(5, size=3)}); print("%.4f %.1f" % (l, r))
