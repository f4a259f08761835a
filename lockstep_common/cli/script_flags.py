"""Reads settings from the flag objects that TF1 scripts pass around or keep in a global."""

import sys
from typing import Any

from absl import flags

from lockstep_common.cli.options import AnyOptions, Options, flag_specs


class ScriptFlags:
    """Stands in for a script's global `FLAGS`: an attribute is its default until assigned."""

    def __init__(self, options: type[Options]) -> None:
        self._options = options

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in flag_specs(self._options):
            raise AttributeError(name)
        return flag_specs(self._options)[name].default


def values_of(FLAGS: Any) -> dict[str, Any]:
    """Returns the values of `Options`, absl flags or a namespace by name."""
    if isinstance(FLAGS, Options):
        return FLAGS.values()
    if hasattr(FLAGS, "flag_values_dict"):
        return dict(FLAGS.flag_values_dict())
    return {name: getattr(FLAGS, name) for name in dir(FLAGS) if not name.startswith("_")}


def settings_from(options: type[AnyOptions], FLAGS: Any) -> AnyOptions:
    """Converts a namespace to `options`. Callables, such as argparse's `func`, are not flags."""
    if isinstance(FLAGS, options):
        return FLAGS
    return options.from_values({n: v for n, v in values_of(FLAGS).items() if not callable(v)})


def global_flags(options: type[Options]) -> Any | None:
    """Returns `tf.app.flags.FLAGS` if the running script defined any of these flags there."""
    if flag_specs(options).keys().isdisjoint(flags.FLAGS):
        return None
    if not flags.FLAGS.is_parsed():  # TF1 parsed the command line on first use.
        flags.FLAGS(sys.argv, known_only=True)
    return flags.FLAGS
