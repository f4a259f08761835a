x = tf.placeholder(tf.float32, [None, 3])
hidden = dense(x, args.width)
losses = [tf.reduce_mean(tf.square(hidden - target)) for target in (1, 2, 3)]
step = tf.train.get_or_create_global_step()
first, second = [tf.train.AdamOptimizer(args.rate).minimize(loss, step) for loss in losses[:2]]
tf.summary.scalar("last", losses[-1])
sv = tf.train.Supervisor(logdir="log", save_summaries_secs=0)
sess = sv.prepare_or_wait_for_session(config=tf.ConfigProto())
for i in range(6):
    fetches = {"train": first if i < 4 else second}
    if i % 2:
        fetches["loss"] = losses[i % 3]
    if i % 3 == 0:
        fetches["summary"] = sv.summary_op
    if args.mode == "b":
        fetches["hidden"] = hidden
    results = sess.run(fetches, {x: rs.randn(4, 3)})
    print(sorted(results), "%.5f" % results.get("loss", 0))
    if "summary" in results:
        sv.summary_computed(sess, results["summary"])
sv.stop()
