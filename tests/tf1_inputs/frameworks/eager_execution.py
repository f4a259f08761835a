tf.enable_eager_execution()
tfe = tf.contrib.eager
layer, scale = tf.keras.layers.Dense(args.width, kernel_initializer=init), tfe.Variable(.5, name="scale")
optimizer = tf.train.AdamOptimizer(args.rate)
def loss_of(x):
    return tf.losses.mean_squared_error(tf.to_float(x[:, :1] > 0), scale * tf.reduce_sum(layer(x), 1, keep_dims=True))
for x in tfe.Iterator(tf.data.Dataset.from_tensor_slices(rs.randn(12, 3).astype("f")).batch(4)):
    with tf.GradientTape() as tape:
        loss = loss_of(x)
    weights = layer.trainable_variables + [scale]
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights), tf.train.get_or_create_global_step())
    optimizer.minimize(lambda: loss_of(2 * x))
    print("%.5f" % loss)
