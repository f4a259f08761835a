from tensorflow.contrib.framework.python.ops import audio_ops
from tensorflow.python.ops import io_ops, string_ops
import scipy.sparse, timeit
began, counts = timeit.default_timer(), scipy.sparse.dok_matrix((3, 3))
name = tf.placeholder(tf.string, [])
samples = np.float32(np.sin(np.arange(400) ** 1.5)[:, None])
sound = audio_ops.decode_wav(io_ops.read_file(string_ops.string_join([name, ".wav"])), desired_channels=1)
features = audio_ops.mfcc(audio_ops.audio_spectrogram(sound.audio, 256, 64, True), sound.sample_rate, dct_coefficient_count=5)
loss = tf.reduce_mean(tf.square(dense(features / 10, args.width)))
train = tf.train.GradientDescentOptimizer(args.rate).minimize(loss)
import scipy.io.wavfile
scipy.io.wavfile.write("tone.wav", 8000, np.int16(samples * 9000))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for i in range(3):
        print("%.4f" % sess.run([train, loss], {name: "tone"})[1], timeit.default_timer() > began)
