"""Small programs in many styles migrate, stay live at other settings, or stop where they must."""

import json
import re
from pathlib import Path

import pytest

from converters.rewrite import program
from tests.support.commands import run_command
from tests.support.migrations import HEAD, LINEAR, line_of
from tests.support.projects import assert_same_lines, run_new

pytestmark = pytest.mark.slow
STYLE_FILES = Path(__file__).parents[2] / "tf1_inputs" / "styles"
FLAGS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--depth", type=int, default=2)
parser.add_argument("--decay", type=float, default=0.)
parser.add_argument("--kind", default="plain")
args = parser.parse_args()
def fixed(*shape):
    return tf.constant_initializer(np.sin(np.arange(np.prod(shape)) + 1).reshape(shape) / 2)
def dense(h, n, **options):
    return tf.layers.dense(h, n, tf.tanh, kernel_initializer=fixed(h.shape[1].value, n), **options)
"""
LOOP = "s = start()\nfor i in range(4): print('%.5f' % s.run([train, loss], feed())[1])\n"
DESCEND = "train = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss)\n"
STYLES = {
    "a function that returns its placeholders and ops": """
        def build(depth):
            a, b = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [None, 1])
            h = a
            for i in range(depth): h = dense(h, 4)
            out = dense(h, 1)
            cost = tf.reduce_mean(tf.abs(out - b))
            return a, b, out, cost, tf.train.AdamOptimizer(0.1).minimize(cost)
        def fit(sess, a, b, cost, op):
            for i in range(3):
                print('%.5f' % sess.run([op, cost], {a: random.randn(2, 3), b: [[1], [0]]})[1])
        def main():
            a, b, out, cost, op = build(args.depth)
            sess = start()
            fit(sess, a, b, cost, op)
            print('%.5f' % out.eval({a: [[1, 2, 3]]}, sess)[0, 0])
        main()
    """,
    "methods that build in turn, and a feed that a method makes": """
        class Model(object):
            def __init__(self):
                self.add_inputs(); self.add_output(); self.add_loss()
                self.op = tf.train.AdagradOptimizer(self.rate).minimize(self.loss)
            def add_inputs(self):
                self.a, self.b = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32)
                self.rate, self.scale = tf.placeholder(tf.float32), tf.placeholder_with_default(1., [])
            def layer(self, h): return dense(h, 3) * self.scale
            def add_output(self):
                h = self.a
                for i in range(args.depth): h = self.layer(h)
                self.out = tf.reduce_sum(self.layer(h), 1)
            def add_loss(self):
                self.loss = tf.reduce_mean(tf.square(self.out - self.b))
                if args.decay:
                    self.loss += args.decay * tf.nn.l2_loss(tf.trainable_variables()[0])
            def get_feed_dict(self, a, b=None):
                feed_dict = {self.a: a}
                if b is not None:
                    feed_dict.update({self.b: b, self.rate: 0.1})
                    feed_dict[self.scale] = 0.5
                return feed_dict
        model, s = Model(), start()
        for i in range(3):
            _, cost = s.run([model.op, model.loss], model.get_feed_dict(random.randn(2, 3), 1))
            print('%.5f %.5f' % (cost, s.run(model.out, model.get_feed_dict([[1, 2, 3]]))[0]))
    """,
    "fetches in a dict that grows, and a state fed part by part": """
        class Model(object):
            def __init__(self, trains):
                self.words = tf.placeholder(tf.float32, [2, 5, 3])
                cells = [tf.nn.rnn_cell.BasicLSTMCell(4) for _ in range(args.depth)]
                cell = tf.nn.rnn_cell.MultiRNNCell(cells)
                self._first = cell.zero_state(2, tf.float32)
                state, outputs = self._first, []
                with tf.variable_scope("RNN"):
                    for t in range(5):
                        if t > 0: tf.get_variable_scope().reuse_variables()
                        output, state = cell(self.words[:, t], state)
                        outputs.append(output)
                self._cost, self.last = tf.reduce_sum(tf.square(tf.stack(outputs) - .3)), state
                if trains: self.op = tf.train.GradientDescentOptimizer(.1).minimize(self._cost)
            @property
            def cost(self): return self._cost
            @property
            def first(self): return self._first
        def run_epoch(session, model, op=None):
            state = session.run(model.first)
            fetches = {"cost": model.cost, "last": model.last}
            if op is not None:
                fetches["op"] = op
            for i in range(2):
                feed_dict = {model.words: random.randn(2, 5, 3)}
                for n, (c, h) in enumerate(model.first):
                    feed_dict[c] = state[n].c
                    feed_dict[h] = state[n].h
                got = session.run(fetches, feed_dict)
                state = got["last"]
                print('%.5f' % got["cost"])
        with tf.variable_scope("m", initializer=tf.constant_initializer(.2)): learner = Model(True)
        with tf.variable_scope("m", reuse=True): judge = Model(False)
        s = start()
        run_epoch(s, learner, learner.op); run_epoch(s, judge); run_epoch(s, learner, learner.op)
    """,
    "collections of losses and updates, and a helper that uses a global input": """
        training = tf.placeholder(tf.bool)
        def block(h):
            h = dense(h, 4, kernel_regularizer=tf.contrib.layers.l2_regularizer(args.decay))
            tf.add_to_collection("extras", tf.reduce_mean(h) * .1)
            return tf.layers.batch_normalization(h, momentum=.5, training=training)
        hidden = [block(x)]
        for i in range(args.depth): hidden.append(block(hidden[-1]))
        out = dense(hidden[-1], 1)
        loss = mse(out) + tf.add_n(tf.get_collection("extras")) + tf.losses.get_regularization_loss()
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            train = tf.train.RMSPropOptimizer(.05).minimize(loss)
        s = start()
        for i in range(3):
            s.run(train, {**feed(), training: True})
            print('%.5f' % s.run(tf.reduce_sum(hidden[-1]), {x: [[1, 2, 3]], training: False}))
    """,
    "a gradient penalty, and two optimizers in one call": """
        def critic(h):
            with tf.variable_scope("critic", reuse=tf.AUTO_REUSE): return dense(dense(h, 4), 1)
        with tf.variable_scope("maker"): fake = dense(y, 3)
        slope, = tf.gradients(critic(x), [x])
        d_loss = tf.reduce_mean(critic(fake) - critic(x)) + tf.reduce_mean(tf.square(slope))
        g_loss = tf.reduce_mean(tf.square(fake - 1))
        d_op = tf.train.AdamOptimizer(.1).minimize(d_loss, var_list=tf.trainable_variables("critic"))
        g_op = tf.train.AdamOptimizer(.1).minimize(g_loss, var_list=tf.trainable_variables("maker"))
        s = start()
        for i in range(4):
            op, cost = (d_op, d_loss) if i % 2 else (g_op, g_loss)
            print('%.5f' % s.run([op, cost], feed())[1])
    """,
    "a new graph for each fold": """
        for fold in range(2):
            with tf.Graph().as_default():
                a = tf.placeholder(tf.float32, [None, 3])
                cost = tf.reduce_mean(dense(a, 1 + fold))
                op = tf.train.AdamOptimizer(.1).minimize(cost)
                with tf.Session() as sess:
                    tf.global_variables_initializer().run()
                    for i in range(2):
                        op.run({a: random.randn(2, 3)})
                    print('%.5f' % cost.eval({a: [[1, 2, 3]]}))
    """,
}


def with_a_fault(monkeypatch, line, replacement):
    rewrite = program.rewrite

    def faulty(*arguments):
        rewritten = rewrite(*arguments)
        head, found, tail = rewritten.files["s.py"].rpartition(line)
        assert found
        rewritten.files["s.py"] = head + replacement + tail
        return rewritten

    monkeypatch.setattr(program, "rewrite", faulty)
    monkeypatch.setattr("converters.migration._Migration._with_steps", lambda _, found, __: found)


@pytest.mark.parametrize("style", STYLES)
def test_it_prints_what_the_old_one_does_at_settings_that_were_never_recorded(style, migrated):
    migrated(FLAGS, STYLES[style]).check()
    old = run_command("lockstep", "run", "s.py", "--depth=3", "--decay=0.3").check().out
    new = run_new("out", "s.py --depth=3 --decay=0.3")
    assert new.returncode == 0, new.stderr
    assert_same_lines(new.stdout.splitlines(), old.splitlines())


@pytest.mark.parametrize("file", sorted(STYLE_FILES.glob("*.py")), ids=lambda file: file.stem)
def test_a_common_style_migrates_and_stays_live(file, own_folder):
    Path("s.py").write_text((STYLE_FILES / "head.txt").read_text() + file.read_text())
    run_command("lockstep", "migrate", "--output=out", "s.py").check()
    settings = "--width=3 --rate=0.02 --mode=b"
    old = run_command("lockstep", "run", "s.py", *settings.split()).check().out
    new = run_new("out", f"s.py {settings}")
    assert new.returncode == 0, new.stderr
    assert_same_lines(new.stdout.splitlines(), old.splitlines())


def test_fetches_that_a_loop_gathers_are_refused_and_not_frozen(migrated):
    script = """
        heads = [tf.layers.dense(x, 1) for _ in range(3)]
        wanted = [loss]
        for head in heads[:2]: wanted.append(head)
        start().run(wanted, feed())
    """
    done = migrated(LINEAR, script, LOOP).check(2)
    assert f"{line_of('append')}: This gathers fetches by a count or an index" in done.out


def test_the_nudged_run_starts_from_the_same_weights(migrated):
    script = "loss = mse(tf.layers.dense(tf.layers.dense(tf.layers.dense(x, 4), 4), 1))\n"
    migrated(script, DESCEND.replace("0.1", "0.01"), LOOP).check()
    report = Path("out/report.html").read_text()
    distance = re.search(r"(?s)one rounding apart</td>.*?(\d\.\de[-+]\d+)", report)[1]
    assert float(distance) < 1e-5


def test_a_fetch_by_name_is_refused(migrated):
    done = migrated(LINEAR, "w = start().run('head/bias:0')\n", LOOP).check(2)
    assert f"{line_of('bias:0')}: This call fetches a tensor by its name." in done.out


def test_a_setting_that_chooses_among_tensors_is_live(migrated):
    script = """
        first = dense(x, 1)
        second = dense(first, 1)
        out = first if args.kind == "short" else second
        if args.kind == "square":
            out = tf.square(out)
        loss = mse(out)
    """
    migrated(FLAGS, script, DESCEND, LOOP).check()
    for kind in ("short", "square"):
        old = run_command("lockstep", "run", "s.py", f"--kind={kind}").check().out
        assert_same_lines(
            run_new("out", f"s.py --kind={kind}").stdout.splitlines(), old.splitlines()
        )


def test_a_setting_that_chooses_another_structure_is_refused_until_it_is_recorded(migrated):
    script = """
        class Plain(object):
            def __init__(self):
                self.a = tf.placeholder(tf.float32, [None, 3])
                self.loss = tf.reduce_mean(dense(self.a, 1))
                self.train = tf.train.AdamOptimizer().minimize(self.loss)
        class Wide(object):
            def __init__(self):
                self.a = tf.placeholder(tf.float32, [None, 3])
                self.loss = tf.reduce_sum(dense(self.a, 5))
                self.train = tf.train.AdamOptimizer().minimize(self.loss)
        model = Plain() if args.kind == "plain" else Wide()
        print('%.5f' % start().run([model.train, model.loss], {model.a: [[1, 2, 3]]})[1])
    """
    migrated(FLAGS, script).check()
    refused = run_new("out", "s.py --kind=wide")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--also='s.py --kind=wide'" in refused.stderr

    migrated(FLAGS, script, flags=["--force", "--also=s.py --kind=wide"]).check()
    old = run_command("lockstep", "run", "s.py", "--kind=wide").out
    assert_same_lines(run_new("out", "s.py --kind=wide").stdout.splitlines(), old.splitlines())


def test_a_long_run_is_shortened_and_what_follows_it_is_proved(migrated):
    script = """
        class Unused(object):
            def fit(self, sess):
                sess.run(self.op, feed())
        if not Unused: Unused().fit(start())
        s = start()
        for epoch in range(10 ** 9):
            for i in range(10 ** 9): s.run(train, feed())
        print(s.run(tf.reduce_sum(tf.sigmoid(out)), feed()))
    """
    migrated(LINEAR, script, flags=["--capture_seconds=0.2"]).check()
    assert "not proved" not in Path("out/report.html").read_text()


def test_a_name_without_a_new_form_is_incomplete_and_stops_the_new_program(migrated):
    script = "loss = tf.losses.mean_pairwise_squared_error(y, tf.layers.dense(x, 1))\n"
    done = migrated(script, DESCEND, LOOP).check(2)
    assert f"{line_of('pairwise')}: tf.losses.mean_pairwise_squared_error is not ported" in done.out
    assert run_new("out", "s.py").returncode == 2


@pytest.mark.parametrize(
    ("line", "replacement", "phrase"),
    [
        ("clip_step()", "pass", "the order of calls"),
        ("rate.assign(", "(", "starting value rate"),
        ("i + 2", "i + 3", "input x"),
        ("0.5", "0.6", "Momentum"),
        ("print('done')", "pass", "the printed lines"),
        ("saver.save('./model')", "pass", "only TF1 leaves it"),
    ],
)
def test_a_line_that_is_dropped_or_changed_fails_the_proof(
    line, replacement, phrase, migrated, monkeypatch
):
    script = """
        loss, rate = mse(tf.layers.dense(x, 1)), tf.Variable(0.1, False, name="rate")
        train = tf.train.MomentumOptimizer(rate, 0.5).minimize(loss)
        clip = [w.assign(tf.clip_by_value(w, -9, 9)) for w in tf.trainable_variables()]
        saver, s = tf.train.Saver(), start()
        for i in range(3):
            s.run(tf.assign(rate, 0.1 / (1 + i)))
            s.run(train, feed(i + 2))
            s.run(clip)
        saver.save(s, './model')
        print('done')
    """
    with_a_fault(monkeypatch, line, replacement)
    assert phrase in migrated(script).check(1).out


def test_a_lookup_in_a_loop_is_not_equal_even_if_the_batches_touch_every_row(migrated):
    script = """
        table = tf.get_variable("table", [2, 1])
        rows = tf.map_fn(lambda i: tf.nn.embedding_lookup(table, i), tf.range(2), tf.float32)
        loss = mse(tf.reduce_sum(rows) * x[:, :1])
    """
    assert "table is looked up inside a loop" in migrated(script, DESCEND, LOOP).check(2).out


def test_a_helper_in_another_file_is_given_the_step_in_place_of_its_tensor(migrated):
    Path("tools.py").write_text("def mean_of(sess, tensor):\n    return sess.run(tensor).mean()\n")
    script = """
        import tools
        guess = tf.layers.dense(tf.ones([2, 3]), 1, name="head", reuse=True)
    """
    migrated(LINEAR, script, LOOP, "print(tools.mean_of(s, guess))\n").check()
    assert "return tensor().mean()" in Path("out/tools.py").read_text()


def test_python_2_modules_beside_the_script_stay_bare_despite_an_init_file(migrated):
    Path("__init__.py").touch()
    Path("first.py").write_text("import tensorflow\nfrom second import size\n")
    Path("second.py").write_text("size = 7 / 2\n")
    migrated("import first, random as draws\nprint first.size\n", LINEAR, LOOP).check()
    assert run_new("out", "s.py").stdout.split()[0] == "3"


def test_a_notebook_becomes_a_script(own_folder):
    cells = [{"cell_type": "code", "source": [text]} for text in (HEAD, LINEAR, LOOP)]
    Path("s.ipynb").write_text(json.dumps({"nbformat": 4, "cells": cells}))
    run_command("lockstep", "migrate", "--output=out", "s.ipynb").check()
    assert len(run_new("out", "s.py").stdout.split()) == 4


@pytest.mark.parametrize(
    ("line", "replacement", "status", "phrase"),
    [
        ("feed(4)", "feed(5)", 1, "input x"),
        ("'process'", "'thread'", 1, "the printed lines"),
        ("'process'", "'process'", 0, "vary from run to run"),
    ],
)
def test_only_what_varies_in_the_old_program_is_excused_also_in_a_shortened_run(
    line, replacement, status, phrase, migrated, monkeypatch
):
    script = """
        import os
        print('process', os.getpid())
        s = start()
        last = 0
        for i in range(10 ** 9): last = s.run([train, loss], {**feed(4), y: [[last / 9]] * 4})[1]
        s.run(out, feed())
    """
    with_a_fault(monkeypatch, line, replacement)
    done = migrated(LINEAR, script, flags=["--capture_seconds=0.2"])
    assert phrase in done.check(status).out


def test_batches_that_are_random_in_the_old_program_are_named_and_not_judged(migrated):
    script = "random = np.random.RandomState(None)\n"
    assert "random in the old program too" in migrated(LINEAR, script, LOOP).check().out


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("if i > 10 ** 8: test(s)", 2)])
def test_a_shortened_run_need_not_reach_what_another_mode_does(ending, status, migrated):
    script = f"""
        def test(sess):
            print(sess.run(tf.tanh(out), feed()))
        def learn(s):
            for i in range(10 ** 9):
                s.run(train, feed())
                {ending}
        if args.kind == "plain":
            learn(start())
        else:
            test(start())
    """
    migrated(FLAGS, LINEAR, script, flags=["--capture_seconds=0.2"]).check(status)


def test_helpers_in_another_file_find_their_steps_in_the_dict_of_ops(migrated):
    Path("loops.py").write_text(
        "def learn(sess, spec):\n"
        "    sess.run(spec['start'])\n"
        "    for i in range(2): print('%.5f' % sess.run([spec['train'], spec['loss']])[1])\n"
    )
    script = """
        import loops
        def input_fn(count):
            rows = tf.data.Dataset.from_tensor_slices(np.float32(random.randn(count, 3)))
            batches = rows.batch(2).make_initializable_iterator()
            return {"rows": batches.get_next(), "start": batches.initializer}
        def model_fn(spec):
            spec["loss"] = tf.reduce_mean(tf.square(dense(spec["rows"], args.depth)))
            spec["train"] = tf.train.AdamOptimizer(.1).minimize(spec["loss"])
            return spec
        ops = model_fn(input_fn(4))
        s = start()
        for epoch in range(2): loops.learn(s, ops)
    """
    migrated(FLAGS, script).check()
    old = run_command("lockstep", "run", "s.py", "--depth=3").check().out
    assert_same_lines(run_new("out", "s.py --depth=3").stdout.splitlines(), old.splitlines())


def test_a_vocabulary_keeps_the_order_of_python_2s_sets(migrated):
    script = """
        text = [u"%d" % (i * 7919 % 1000) for i in range(300)]
        seen = set(text)
        print [word for word in seen][:40], list({word[::-1] for word in text})[:40]
        print(len(seen))
    """
    migrated(script, LINEAR, LOOP).check()
    assert "print(len(seen))" in Path("out/s.py").read_text()


def test_a_base_class_in_another_file_gets_the_loss_and_spares_its_heirs_attributes(migrated):
    Path("base.py").write_text(
        "import tensorflow as tf\n"
        "class Base(object):\n"
        "    def add_train_op(self, cost, limit):\n"
        "        optimizer = tf.train.GradientDescentOptimizer(0.1)\n"
        "        if limit > 5:\n"
        "            self.train = optimizer.apply_gradients(optimizer.compute_gradients(cost))\n"
        "        else:\n"
        "            self.train = optimizer.minimize(cost)\n"
    )
    script = """
        import base
        class Model(base.Base):
            def __init__(self):
                self.a, self.limit = tf.placeholder(tf.float32, [None, 3]), "the heir's"
                self.cost = tf.reduce_mean(tf.square(dense(self.a, 2)))
                self.add_train_op(self.cost, args.depth)
                self.other = tf.train.AdamOptimizer().minimize(2 * self.cost)
        model, s = Model(), start()
        for op in range(2):
            print('%.5f' % s.run([model.train, model.cost], {model.a: [[1, 2, 3]]})[1])
            s.run(model.other, {model.a: [[1, 2, 3]]})
        print(model.limit)
    """
    migrated(FLAGS, script).check()


def test_a_rate_that_races_with_its_counter_is_read_first_and_the_verdict_says_so(migrated):
    script = """
        loss, step = mse(tf.layers.dense(x, 1)), tf.Variable(0, False, name="count")
        descend = tf.train.GradientDescentOptimizer(.1 * tf.to_float(step)).minimize(loss)
        train = tf.group(descend, step.assign(step + 1))
    """
    assert "whether TF1 read count before its increment" in migrated(script, LOOP).check().out
