"""The old command lines of `motivation`: two flags of `tf.app.flags`."""

from converters.flags.dialects import Dialect, typed
from converters.flags.old_script import OldScript
from converters.flags.readers import INTEGER
from lockstep_common.motivation.settings import Settings

_DIALECT = Dialect(typed(INTEGER, "max_steps batch_size"), ignores_unknown=True)

SCRIPTS = (
    OldScript(
        name="train_step1.py",
        program="motivation",
        legacy_command="train_step1",
        dialect=_DIALECT,
        options=[Settings],
    ),
    OldScript(
        name="test_step1.py",
        program="motivation",
        command="evaluate",
        dialect=_DIALECT,
        options=[Settings],
    ),
)
