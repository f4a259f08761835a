"""EQUAL is about the whole script: every call is ported and gives what the script got."""

import json
from pathlib import Path

import numpy as np
import pytest

from converters.generate.passes import idioms
from converters.implementations import open_checkpoint
from lockstep_common.checkpoints.origins import read_origins
from tests.support.commands import run_command
from tests.support.migrations import LINEAR, line_of, methods, new_code, port_names
from tf2.checkpoints.bundles import save_tensors

LOOP = "s = start()\nfor i in range(5): s.run([train, loss], feed())\n"
BATCH = {"x": np.arange(6).reshape(2, 3) / 5, "y": np.ones([2, 1])}
SHORT = ["--capture_seconds=0.3"]


def incomplete(done, *phrases):
    assert "INCOMPLETE" in done.check(2).out
    for text in (done.out, Path("out/README.md").read_text()):
        assert [phrase for phrase in phrases if phrase not in text] == []
    assert "<h1>Incomplete</h1>" in Path("out/report.html").read_text()


def test_other_results_than_the_scripts_are_different(ported):
    ported(LINEAR, LOOP).check()
    arrays = dict(np.load("out/capture/calls.npz"))
    np.savez("out/capture/calls.npz", **arrays | {"step1/fetched/Mean:0": np.float32(7)})
    done = run_command("lockstep", "port", "out/capture", "again").check(1)
    assert "the script's call 1" in done.out
    assert "7.0 in the script" in done.out
    assert "with layers and tapes" in done.out


def test_another_final_state_than_the_scripts_is_different(ported):
    ported(LINEAR, LOOP).check()
    state = dict(open_checkpoint("out/capture/after"))
    save_tensors("out/capture/after/model.ckpt", state | {"head/bias": state["head/bias"] + 0.01})
    assert (
        "update head/bias" in run_command("lockstep", "port", "out/capture", "again").check(1).out
    )


def test_draws_in_branches_and_loops_are_the_scripts_own(ported):
    script = """
        training = tf.placeholder(tf.bool, [])
        hidden = tf.layers.dropout(tf.layers.dense(x, 8), training=training)
        noisy = tf.map_fn(lambda row: row + tf.random_normal([8]), hidden)
        loss = mse(tf.layers.dense(noisy, 1))
        train = tf.train.AdamOptimizer().minimize(loss)
        s = start()
        for i in range(3): s.run([train, loss], {**feed(3 + i), training: True})
    """
    findings = ported(script, flags=["--json"]).json()["findings"]
    own = [f for f in findings if f["phase"].startswith("the script's") and not f["not_judged"]]
    assert {"output", "update"} <= {finding["kind"] for finding in own}


def test_predict_is_what_the_script_evaluates_and_needs_no_labels(ported):
    script = "s.run([loss, tf.sigmoid(out, name='chance')], feed())\n"
    ported(LINEAR, LOOP, script).check()
    assert methods() == {"train_step", "evaluate"}
    assert port_names()["predict"]["outputs"] == {"chance:0": "chance"}
    with new_code() as train:
        assert train.load().predict(BATCH["x"])["chance"].shape == (2, 1)  # In one expression.


def test_a_counter_that_is_fetched_with_its_step_has_the_scripts_value(ported):
    script = "s = start()\nfor i in range(3): s.run([train, tf.train.get_global_step()], feed())\n"
    ported(LINEAR, script).check()
    recorded = np.load("out/capture/calls.npz")["step0/fetched/global_step:0"]
    with new_code() as train:
        assert train.load().train_step(**BATCH)["global_step"] == recorded == 1


def test_a_boolean_is_an_argument_unless_it_switches_a_mode(ported):
    script = """
        mask, training = tf.placeholder(tf.bool, name="mask"), tf.placeholder(tf.bool, [], "is_training")
        errors = tf.square(tf.layers.dense(x, 1) - y)[:, 0] * tf.cast(mask, tf.float32)
        loss = tf.reduce_mean(errors) * tf.cond(training, lambda: 1., lambda: 3.)
        train = tf.train.GradientDescentOptimizer(0.).minimize(loss)
        s = start()
        for i in range(3): s.run(train, {**feed(), mask: [True, False] * 2, training: True})
    """
    ported(script).check()
    with new_code() as train:
        step = train.load().train_step
        losses = [step(**BATCH, mask=[True, True], is_training=v)["loss"] for v in (True, False)]
    assert float(losses[1]) == pytest.approx(3 * float(losses[0]))


@pytest.mark.slow
def test_a_second_restore_gives_the_start(ported):
    save_tensors("kept", {"late": np.float32(5)})
    script = """
        late = tf.Variable(0., name="late")
        fit = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(late - 8))
        saver = tf.train.Saver([late])
    """
    ported(LINEAR, script, LOOP, "saver.restore(s, './kept'); s.run(fit)\n").check()
    with new_code() as train:
        assert train.load().model.late == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        (
            "s.run(tf.py_func(np.sin, [out], tf.float32), feed())",
            "computes PyFunc:0 from the weights",
        ),
        ("s.run([train, tf.py_func(print, [loss], [])], feed())", "other than a variable"),
        ("h = s.partial_run_setup([out], [x]); s.partial_run(h, out, {x: [[1, 2, 3]]})", "partial"),
        ("tf.contrib.opt.ScipyOptimizerInterface(loss).minimize(s, feed())", "ScipyOptimizer"),
        ("tf.reset_default_graph(); v = tf.Variable(1.); start().run(v + 1)", "another graph"),
        ("open('missing SECRET')", "failed with FileNotFoundError"),
    ],
)
def test_what_is_not_covered_is_incomplete_and_the_rest_is_kept(ported, script, phrase):
    incomplete(ported(LINEAR, LOOP, script), line_of(script), phrase)
    assert "SECRET" not in Path("out/report.html").read_text()
    with new_code() as train:
        assert np.isfinite(train.load().train_step(**BATCH)["loss"])


@pytest.mark.slow
def test_a_step_that_train_op_leaves_out_is_named(ported):
    script = "s.run(tf.trainable_variables()[1].assign_add([1.]))"
    assert "--train_op" in ported(LINEAR, LOOP, script, flags=["--train_op=train"]).check().out


def test_calls_beyond_the_time_budget_are_found_from_the_source(ported):
    script = """
        kernel = tf.trainable_variables()[0]
        halve = kernel.assign(kernel / 2)
        def run(session):
            session.run(loss, {x: [[1, 2, 3]], y: [[1]]})
        def never_called():
            s.run(unknown())
        s = start()
        for i in range(10 ** 9):
            s.run(train, feed())
            if i == 10 ** 8:
                s.run(halve)
        run(s)
    """
    done = ported(LINEAR, script, flags=SHORT).check()
    assert methods() == {"train_step", "halve", "evaluate"}
    assert "the script's own results of" in done.out
    with new_code() as train:
        assert train.SCHEDULE == []
    assert len(Path("out/capture/capture.json").read_text()) < 10_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "phrase"),
    [
        ("    if i == 10 ** 8: s.run(choose(i))\n", "before this call of run()"),
        (
            "    op = late if i > 10 ** 8 else train; s.run(op, feed())\n",
            "before the script ran late",
        ),
    ],
)
def test_what_the_budget_hides_is_incomplete(ported, loop, phrase):
    late = "late = tf.train.MomentumOptimizer(1., .5).minimize(loss, name='late')\n" * (
        "late" in loop
    )
    script = f"{late}s = start()\nfor i in range(10 ** 9):\n    s.run(train, feed())\n{loop}"
    incomplete(ported(LINEAR, script, flags=SHORT), phrase, "shorter run")


@pytest.mark.slow
def test_a_script_that_waits_forever_is_ended(ported):
    ported(LINEAR, LOOP, "import time; time.sleep(1000)", flags=SHORT).check()


@pytest.mark.slow
def test_a_capture_does_not_grow_with_the_run(ported):
    script = """
        import sys
        rate, s = tf.Variable(0.), start()
        for i in range(int(sys.argv[1])):
            s.run(train, feed())
            s.run(tf.assign(rate, 1. / (i + 1)))
    """
    sizes = []
    for count in ("20", "300"):
        ported(LINEAR, script, flags=["--force"], arguments=[count]).check()
        sizes.append(sum(file.stat().st_size for file in Path("out/capture").glob("[cms]*")))
    assert sizes[1] < 1.02 * sizes[0]
    kinds = json.loads(Path("out/capture/capture.json").read_text())["kinds"]
    assert [kind["count"] for kind in kinds] == [1, 300, 300]


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        """
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(3,))])
        model.compile("adam", "mse")
        model.fit(random.randn(8, 3), random.randn(8, 1), batch_size=4, verbose=0)
        model.predict(random.randn(2, 3))
        """,
        LINEAR + "step = start().make_callable([train, loss], [x, y]); step(*feed().values())",
        """
        kind = tf.feature_column.categorical_column_with_identity("kind", 5)
        rows = lambda: tf.data.Dataset.from_tensors(({"kind": [0, 3]}, [0, 1])).repeat()
        tf.estimator.LinearClassifier([kind]).train(rows, steps=3)
        """,
    ],
    ids=["keras", "callable", "estimator"],
)
def test_calls_through_a_library_are_seen(ported, script):
    done = ported(script, flags=["--json"]).json()
    assert "updates" in done["judged"]
    assert done["style"] == "layers and tapes"


@pytest.mark.parametrize(
    ("script", "phrase"),
    [
        ("start().run(x, feed())", "ended without training"),
        ("raise SystemExit(3)", "ended with status 3 before it had trained"),
    ],
)
def test_a_script_that_never_trains_gets_one_message(ported, script, phrase):
    ported(script).refused(phrase)
    assert not Path("out").exists()


def test_an_eager_script_is_refused_at_once(ported):
    Path("e.py").write_text("import tensorflow as tf\ntf.enable_eager_execution()\nprint('on')")
    done = run_command("lockstep", "run", "--capture=c", "e.py").refused("eager execution")
    assert done.out == ""


def test_a_fault_in_the_generator_is_an_error_and_no_plainer_style(ported, monkeypatch):
    monkeypatch.setitem(idioms._RULES, "Square", [lambda node: node.attrs["planted"]])
    with pytest.raises(KeyError, match="planted"):
        ported(LINEAR, LOOP)
    assert not Path("out/train.py").exists()


@pytest.mark.parametrize(
    "text",
    ['{"format_version":1,"command":[],"calls":[{}]}', "[" * 100_000, '{"format_version":2}'],
    ids=["empty call", "deep", "no fields"],
)
def test_a_damaged_description_is_named(tmp_path, text):
    save_tensors(tmp_path / "model.ckpt", {"w": np.float32(1)})
    np.savez(tmp_path / "calls.npz")
    (tmp_path / "capture.json").write_text(text)
    run_command("lockstep", "port", tmp_path, tmp_path / "out").refused("capture.json is damaged")


@pytest.mark.slow
def test_a_wrong_pattern_costs_only_its_own_pass(ported, monkeypatch):
    monkeypatch.setitem(idioms._RULES, "Square", [lambda node: node.inputs[0]])
    done = ported(LINEAR, LOOP).check()
    assert "with layers and tapes, but without the pass for idioms" in done.out
    assert "Dense" in Path("out/model.py").read_text()
    assert "faithful.Adam" in Path("out/train.py").read_text()


@pytest.mark.slow
def test_each_op_has_its_origin_in_the_source(ported):
    script = """
        def tally(value):
            return tf.Variable(0, name="tally").count_up_to(9)
        counted = tally(loss)
    """
    ported(LINEAR, script, LOOP, "s.run(counted)\n")
    (origin,) = {o for op, o in read_origins(Path("out/capture")).items() if op == "CountUpTo"}
    assert [frame.function for frame in origin.frames[-2:]] == ["<module>", "tally"]
    assert (origin.place, origin.library_call) == (line_of("count_up_to"), "count_up_to")


@pytest.mark.slow
def test_a_write_that_only_the_other_mode_needs_still_runs(ported):
    script = """
        training, count = tf.placeholder(tf.bool, []), tf.Variable(0., trainable=False, name="count")
        with tf.control_dependencies([count.assign_add(1.)]):
            counted = x + 0.5
        out = tf.layers.dense(tf.cond(training, lambda: tf.nn.dropout(counted, rate=.5), lambda: x), 1)
        train, s = tf.train.AdamOptimizer().minimize(mse(out)), start()
        for i in range(2): s.run(train, {**feed(), training: True}); s.run(out, {x: [[1, 2, 3]], training: False})
    """
    ported(script).check()
    with new_code() as train:
        trainer = train.load()
        trainer.predict(BATCH["x"])
        assert trainer.count == 1


@pytest.mark.slow
def test_a_race_that_mostly_goes_one_way_is_no_difference(ported):
    script = """
        training, hidden = tf.placeholder(tf.bool), tf.layers.dense(x, 4, use_bias=False)
        both = [tf.contrib.layers.batch_norm(hidden, is_training=learns, updates_collections=None,
                                             scope="norm", reuse=tf.AUTO_REUSE)
                for learns in (True, False)]
        out = tf.layers.dense(tf.cond(training, lambda: both[0], lambda: both[1]), 1)
        train, s = tf.train.AdamOptimizer().minimize(mse(out)), start()
        for i in range(5):
            s.run(train, {**feed(), training: True}); s.run(out, {x: feed()[x], training: False})
    """
    done = ported(script)
    # On a busy machine the script may get the other order, which is then a gap.
    assert done.status == 0 or (done.status == 2 and "in no fixed order" in done.out)
    assert "DIFFERENT" not in done.out
