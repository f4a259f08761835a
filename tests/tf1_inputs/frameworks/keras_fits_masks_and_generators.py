keras = tf.keras
np.random.seed(3)
Cell = keras.layers.LSTM
model = keras.Sequential([keras.layers.Embedding(6, 3, mask_zero=True), keras.layers.Bidirectional(Cell(args.width, return_sequences=True)),
                          keras.layers.TimeDistributed(keras.layers.Dense(6, activation="softmax"))])
model.set_weights([init(w.shape) for w in model.get_weights()])
model.compile("rmsprop", "sparse_categorical_crossentropy", ["accuracy"], sample_weight_mode="temporal")
x = rs.randint(6, size=(11, 4))
y = np.roll(x, 1, 1)[..., None]
def show(history):
    for name, values in sorted(history.history.items()):
        print(name, " ".join("%.5f" % value for value in values))
callbacks = [keras.callbacks.ModelCheckpoint("best.h5", save_best_only=True), keras.callbacks.TensorBoard("log", profile_batch=0)]
show(model.fit(x, y, 4, 2, 0, callbacks, validation_data=(x[:5], y[:5]), sample_weight=rs.rand(11, 4)))
model = keras.models.load_model("best.h5")
def batches():
    while True:
        for start in (0, 4, 8):
            yield x[start:start + 4], y[start:start + 4]
show(model.fit_generator(batches(), 2, 2, 0, validation_data=batches(), validation_steps=2))
print("%.5f %.5f" % tuple(model.evaluate(x, y, 3, verbose=0)), model.predict_classes(x[:2]).tolist())
