class Stopper(tf.train.SessionRunHook):
    def __init__(self, tensor):
        self.tensor, self.count = tensor, 0
    def after_create_session(self, session, coord):
        print("from step", session.run(tf.train.get_global_step()))
    def before_run(self, run_context):
        return tf.train.SessionRunArgs({"size": self.tensor})
    def after_run(self, run_context, run_values):
        self.count += 1
        print("size %.5f" % run_values.results["size"])
        if self.count == 4:
            run_context.request_stop()
def train():
    with tf.Graph().as_default():
        step = tf.train.get_or_create_global_step()
        x = tf.placeholder(tf.float32, [None, 3])
        hidden = dense(x, args.width)
        loss = tf.reduce_mean(tf.square(dense(hidden, 1) - 1))
        size = tf.norm(hidden)
        tf.summary.scalar("size", size)
        train_op = tf.train.AdamOptimizer(args.rate).minimize(loss, step)
        class Logger(tf.train.SessionRunHook):
            def before_run(self, run_context):
                return tf.train.SessionRunArgs(loss)
            def after_run(self, run_context, run_values):
                print("loss %.5f" % run_values.results)
        hooks = [Stopper(size), Logger(), tf.train.LoggingTensorHook({"loss": loss}, every_n_iter=2)]
        with tf.train.MonitoredTrainingSession(checkpoint_dir="log", hooks=hooks, save_summaries_steps=2,
                                               config=tf.ConfigProto(allow_soft_placement=True)) as sess:
            while not sess.should_stop():
                sess.run(train_op, {x: rs.randn(5, 3)})
train()
train()
