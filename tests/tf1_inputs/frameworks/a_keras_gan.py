import functools
import keras.backend as K
from keras.layers import *
from keras.layers.advanced_activations import LeakyReLU
from keras.models import Model, Sequential
from keras.optimizers import Adam
def fix(model):
    model.set_weights([init(w.shape) if w.ndim > 1 else w for w in model.get_weights()])
    return model
def penalty(y_true, y_pred, given):
    return K.mean(K.square(K.gradients(y_pred, given)[0]))
optimizer = Adam(args.rate, 0.5)
critic = fix(Sequential([Dense(args.width, input_dim=3), LeakyReLU(), Dense(1, activation="sigmoid")]))
maker = fix(Sequential([Dense(args.width, input_dim=2, use_bias=False), BatchNormalization(momentum=.8), Dense(3)]))
real = Input((3,))
twice = Lambda(lambda t: 2 * t)(real)
gp = functools.partial(penalty, given=twice)
gp.__name__ = "gp"
judge = Model(real, [critic(real), critic(twice)])
judge.compile(optimizer, ["binary_crossentropy", gp], metrics=["accuracy"], loss_weights=[1, .3])
critic.trainable = False
z = Input((2,))
combined = Model(z, critic(maker(z)))
combined.compile(optimizer, "binary_crossentropy")
print(judge.metrics_names)
for i in range(3):
    noise, ones = np.random.RandomState(i).randn(6, 2), np.ones(6)
    figures = judge.train_on_batch(np.vstack([maker.predict(noise), rs.randn(6, 3)]), [np.r_[0 * ones, ones]] * 2)
    print(" ".join("%.5f" % own for own in figures + [combined.train_on_batch(noise, ones)]))
