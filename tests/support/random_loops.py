"""Seeded TF1 scripts with awkward loops. Each prints what its calls were fed and what they got."""

import random
import re

HEAD = """
import json, sys
import numpy as np
import tensorflow as tf

R = np.random.RandomState({seed})

def run_log(kind, line, feed=None, got=None):
    plain = lambda pairs: {{t.name: np.asarray(v).tolist() for t, v in pairs}}
    print("CALL" + json.dumps([kind, line, plain((feed or {{}}).items()), plain((got or {{}}).items())]))

def weight(name, *shape, **options):
    return tf.get_variable(name, initializer=R.uniform(-.5, .5, shape).astype("f"), **options)

def batch(step):
    rows = 8 if step < 7 else 3 + step % 9
    inputs = R.randn(rows, 4).astype("f")
    return {{x: inputs, y: inputs[:, :1] * 2 - inputs[:, 1:2] + 1}}

x, y = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.float32, [None, 1])
counter = tf.train.get_or_create_global_step()
"""
OPTIMIZERS = (
    "GradientDescentOptimizer(rate)",
    "MomentumOptimizer(rate, 0.5)",
    "AdamOptimizer(rate, epsilon=1e-3)",
    "RMSPropOptimizer(rate)",
    "AdagradOptimizer(rate)",
)
FEATURES = """phases copies accumulation carried norm boolean rate clipping head rollback metric
    counter_fetch"""


class Script:
    """Its `text`, and whether it does something that no port covers.

    Its `plain_text` prints only results, as a person's script would, and no names of tensors.
    """

    def __init__(self, seed):
        self._random = random.Random(seed)
        names = FEATURES.split()
        self.features = {names[seed % len(names)], *self._random.sample(names, 3)}
        self._building, self._loop, self._feed, self._test_feed = [], [], [], []
        self._before, self.is_coverable = [], True
        self._network()
        self._training()
        self._between_steps()
        lines = [
            *HEAD.format(seed=seed).splitlines(),
            *self._building,
            "sess = tf.Session()",
            "sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])",
            *self._before,
            "for step in range(44):",
            f"    feed = {{**batch(step), {', '.join(self._feed)}}}",
            f"    test = {{**batch(step + 3), {', '.join(self._test_feed)}}}",
            *(f"    {line}" for line in self._loop),
            "everything = tf.global_variables()",
            "run_log('end', 0, got=dict(zip(everything, sess.run(everything))))",
        ]
        self.text = "".join(_logged(line, number) + "\n" for number, line in enumerate(lines, 1))
        self.plain_text = "".join(_printing(line) + "\n" for line in lines)

    def _network(self):
        choice, build = self._random.choice, self._building.append
        build("hidden = tf.matmul(x, weight('kernel', 4, 6))")
        if "norm" in self.features:
            # The names mislead on purpose.
            name, negation = choice(["is_training", "is_test", "phase"]), choice(["", "~"])
            default = choice([None, True, False])
            maker = (
                "placeholder(tf.bool" if default is None else f"placeholder_with_default({default}"
            )
            build(f"switch = tf.{maker}, [], name='{name}')")
            build(f"hidden = tf.layers.batch_normalization(hidden, training={negation}switch)")
            is_fed = default is None or choice([True, False])
            self._feed += [f"switch: (step < {choice([99, 20])}) != {bool(negation)}"] * is_fed
            self._test_feed.append(f"switch: {bool(negation)}")
        if "carried" in self.features:
            build("state, memory = tf.placeholder(tf.float32, [6]), np.zeros(6)")
            build("hidden += state; next_state = tf.reduce_mean(tf.tanh(hidden), 0)")
            self._feed.append("state: memory")
            self._test_feed.append("state: np.ones(6)")
        build(
            "top = weight('top', 6, 1); out = tf.matmul(tf.tanh(hidden), top) + weight('bias', 1)"
        )
        build("goal = y")
        if "copies" in self.features:
            build("target = weight('target', 6, 1, trainable=False)")
            build("goal = tf.stop_gradient(y + .5 * tf.matmul(tf.tanh(hidden), target))")
            build(f"sync = target.assign({choice(['top', '.5 * top + .5 * target'])})")
        build("loss = tf.reduce_mean(tf.square(out - goal))")
        if "boolean" in self.features:
            build(f"warm = tf.placeholder(tf.bool, [], name='{choice(['warm_up', 'training'])}')")
            build("loss += tf.cond(warm, lambda: 0., lambda: tf.reduce_mean(tf.square(out)))")
            self._feed.append("warm: step < 15")
            self._test_feed.append("warm: False")

    def _training(self):
        choice, build, loop = self._random.choice, self._building.append, self._loop.append
        build(
            "rate = tf.Variable(0., trainable=False)" if "rate" in self.features else "rate = .02"
        )
        build(f"optimizer = tf.train.{choice(OPTIMIZERS)}")
        build("statistics = tf.get_collection(tf.GraphKeys.UPDATE_OPS)")
        if "rate" in self.features:
            build("new_rate = tf.placeholder(tf.float32, []); set_rate = rate.assign(new_rate)")
            ways = (
                "RUN([set_rate], {new_rate: .04 / (1 + step // 9)})",
                "value = .04 / (1 + step); sess.run(tf.assign(rate, value)); SET(value)",
                "value = .04 / (1 + step); rate.load(value, sess); SET(value)",
            )
            loop(f"if step % 9 == 0: {choice(ways)}")
        fetches = "loss, " * choice([0, 1]) + "next_state, " * ("carried" in self.features)
        fetches += "statistics, " * ("norm" in self.features and choice([0, 1, 1]))
        if "accumulation" in self.features:
            every = choice([2, 3, 8])
            build("pairs = optimizer.compute_gradients(loss)")
            build("sums = [tf.Variable(tf.zeros(v.shape), trainable=False) for _, v in pairs]")
            build("train = tf.group(*[s.assign_add(g) for s, (g, _) in zip(sums, pairs)])")
            build("reset = tf.variables_initializer(sums)")
            build(f"means = [(s / {every}, v) for s, (_, v) in zip(sums, pairs)]")
            build("apply = optimizer.apply_gradients(means, counter)")
        else:
            build("train = optimizer.minimize(loss, counter)")
            fetches += "counter, " * ("counter_fetch" in self.features)
        if "phases" in self.features:
            build(
                "fine = optimizer.minimize(loss + tf.reduce_mean(tf.square(out - 1)), var_list=[top])"
            )
            loop(f"if step >= {choice([12, 30])}: TRAIN([{fetches}fine], feed)")
            loop(f"else: TRAIN([{fetches}train], feed)")
        else:
            loop(f"TRAIN([{fetches}train], feed)")
        if "carried" in self.features:
            loop("memory = got[next_state]")
        if "accumulation" in self.features:
            loop(f"if step % {every} == {every - 1}: TRAIN([apply], {{}})")
            loop(f"if step % {every} == {every - 1}: RUN([reset], {{}})")

    def _between_steps(self):
        choice, build, loop = self._random.choice, self._building.append, self._loop.append
        if "copies" in self.features:
            self._before += ["sess.run(sync)"] * choice([0, 1])
            loop(f"if step % {choice([5, 10, 17])} == {choice([0, 4])}: RUN([sync.op], {{}})")
        if "clipping" in self.features:
            build("clip = top.assign(tf.clip_by_value(top, -.4, .4)).op")
            loop("RUN([clip], {})")
        if "head" in self.features:
            build("head = weight('head', 1); head_saver = tf.train.Saver([head])")
            build("head_loss = tf.reduce_mean(tf.square(x[:, :1] * head - y))")
            build("fit_head = tf.train.GradientDescentOptimizer(.1).minimize(head_loss)")
            self._before += ["head.load([5.], sess); head_saver.save(sess, './head')"]
            self._before += ["sess.run(head.initializer)"]
            loop("if step == 25: head_saver.restore(sess, './head')")
            loop("if step >= 25: TRAIN([head_loss, fit_head], batch(step))")
        if "rollback" in self.features:
            self.is_coverable = choice([True, True, False])
            build(f"saver = tf.train.Saver({choice(['', '[top]'])})")
            if self.is_coverable:
                loop("if step == 27: saver.save(sess, './best'); run_log('save', 0)")
            else:
                self._before += ["saver.save(sess, './best')"]
            loop("if step == 33: saver.restore(sess, './best'); run_log('restore', 0)")
        if "metric" in self.features:
            build("mean, add_to_mean = tf.metrics.mean(out)")
            loop("if step % 4 == 3: RUN([add_to_mean.op], test)")
            loop("if step % 8 == 7: RUN([mean], {})")
            loop("if step % 16 == 7: RUN([tf.local_variables_initializer()], {})")
        loop(f"if step % 6 == 5: RUN([{choice(['out', 'loss', 'out, loss'])}], test)")


def _logged(line, number):
    """Spells out `RUN(fetches, feed)`, its twin for calls that train, and `SET(value)`."""
    logged = (
        r"ends, given = tf.nest.flatten(\2), \3; results = sess.run(ends, given); "
        r"got = {e: r for e, r in zip(ends, results) if r is not None}; "
        rf"run_log('\1', {number}, given, got)"
    )
    line = re.sub(r"(RUN|TRAIN)\((\[.*\]), (.*)\)$", logged, line)
    return line.replace("SET(value)", f"run_log('SET', {number}, {{rate: value}})")


def _printing(line):
    if found := re.search(r"(RUN|TRAIN)\((\[.*\]), (.*)\)$", line):
        names = [name.strip() for name in found[2][1:-1].split(",") if name.strip()]
        memory = f"; memory = got[{names.index('next_state')}]" if "next_state" in names else ""
        return f"{line[: found.start()]}got = sess.run({found[2]}, {found[3]}); show(got){memory}"
    line = re.sub(r"; (SET\(value\)|run_log\('(save|restore)', 0\))", "", line)
    line = re.sub(r"run_log\('end'.*", "show(sess.run(everything))", line)
    shown = "def show(got): print(*('%.5f' % np.mean(v) for v in got if hasattr(v, 'dtype')))\n"
    return shown * line.startswith("R = ") + line.replace("memory = got[next_state]", "pass")
