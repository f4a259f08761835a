"""The old command lines of `dnagan`: argparse, with short options and lists of words."""

from converters.flags.dialects import Dialect, OldFlag
from converters.flags.old_script import OldScript
from converters.flags.readers import INTEGER
from converters.flags.translation import Translation
from lockstep_common.dnagan.settings import EditOptions, Settings

_ONE_TARGET = ("swap", "interpolation")
_SEVERAL_TARGETS = ("interpolation2", "matrix")

_ATTRIBUTES = OldFlag("attributes", options=("-a", "--attributes"), nargs="+")
_GPU = OldFlag("gpu", options=("-g", "--gpu"))
_EDITING = Dialect(
    [
        OldFlag("mode", options=("-m", "--mode"), choices=(*_ONE_TARGET, *_SEVERAL_TARGETS)),
        _ATTRIBUTES,
        OldFlag("swap_list", INTEGER, nargs="+"),
        OldFlag("input", options=("-i", "--input")),
        OldFlag("target", options=("-t", "--target")),
        OldFlag("targets", nargs="+"),
        OldFlag("model_dir"),
        OldFlag("num", INTEGER, options=("-n", "--num")),
        OldFlag("size", INTEGER, options=("-s", "--size"), nargs="+"),
        _GPU,
    ]
)


def _devices(translation: Translation) -> None:
    if translation.flags.get("gpu") == "":
        translation.translate("gpu", {"gpu": "-1"}, "empty hid every GPU, and today it hides none")


def _editing(translation: Translation) -> None:
    _devices(translation)
    mode = translation.flags.get("mode", EditOptions.mode)
    if mode in _ONE_TARGET and "target" in translation.flags:
        translation.drop("targets", f"{mode} reads --target alone")
    if mode in _SEVERAL_TARGETS and "targets" in translation.flags:
        translation.drop("target", f"{mode} reads --targets alone")


SCRIPTS = (
    OldScript(
        name="train.py",
        program="dnagan",
        dialect=Dialect([_ATTRIBUTES, _GPU]),
        rules=_devices,
        options=[Settings],
    ),
    OldScript(
        name="test.py",
        program="dnagan",
        command="predict",
        legacy_command="",
        dialect=_EDITING,
        rules=_editing,
        options=[Settings, EditOptions],
    ),
)
