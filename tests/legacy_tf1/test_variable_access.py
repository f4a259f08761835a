import numpy as np

from legacy_tf1.checkpoints import VariableAccess, by_name
from legacy_tf1.compat import tf


def test_a_write_reaches_its_variable_and_no_other():
    values = {"a": np.ones((2, 3), np.float32), "b": np.float32([4]), "step": np.int64(7)}
    with tf.Graph().as_default(), tf.Session() as session:
        variables = by_name(tf.get_variable(n, initializer=v) for n, v in values.items())
        session.run(tf.global_variables_initializer())
        access = VariableAccess(session, variables)
        for name in values:
            values[name] = values[name] + 1
            access.write(name, values[name])
            np.testing.assert_equal(session.run(variables), values)
            np.testing.assert_equal({name: access.read(name) for name in values}, values)
