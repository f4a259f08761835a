"""Chooses variables by their TF1 names."""

import re
from collections.abc import Collection, Sequence

from lockstep_common.errors import InputError, suggestion
from lockstep_common.reid.settings import BASELINE, Settings

SIG_KERNEL = "resnet_v1_50/Distributions/sig/weights"
LOGITS_KERNEL = "resnet_v1_50/logits/weights"


def in_scopes(names: Collection[str], scopes: Sequence[str]) -> list[str]:
    """Returns the names that `trainable_scopes` selects, in their own order."""
    if not scopes:
        return list(names)
    selected_by: dict[str, str] = {}
    for scope in scopes:
        for name in _matching(names, scope):
            if name in selected_by:
                raise InputError(
                    f"--trainable_scopes: {selected_by[name]!r} and {scope!r} overlap: both match "
                    f"{name}, which the original would update twice. Drop or narrow one."
                )
            selected_by[name] = scope
    return [name for name in names if name in selected_by]


def trained(names: Collection[str], settings: Settings) -> list[str]:
    """Returns the weights in scope that have a gradient. TF1 gave only those an optimizer state."""
    found = [n for n in in_scopes(names, settings.trainable_scopes) if _has_gradient(n, settings)]
    require_trained(found)
    return found


def require_trained(found: Collection[object]) -> None:
    if not found:
        raise InputError(
            "No term of the loss depends on the variables in --trainable_scopes. Widen the scopes."
        )


def scopes_selecting(chosen: Collection[str], names: Collection[str]) -> tuple[str, ...]:
    """Returns the widest scopes that select exactly `chosen` from `names`."""
    if len(chosen) == len(names):
        return ()
    mixed = {scope for name in names if name not in chosen for scope in _enclosing(name)}
    widest = {next((s for s in _enclosing(name) if s not in mixed), name) for name in chosen}
    return tuple(sorted(widest))


def _has_gradient(name: str, settings: Settings) -> bool:
    if name.endswith("/weights"):
        return True  # The weight penalty covers every kernel.
    if "/logits/" in name:
        return settings.use_clf
    feeds_logits = "/sig/" not in name or settings.model_name == BASELINE or settings.draws > 0
    return settings.entropy_loss or (settings.use_clf and feeds_logits)


def _matching(names: Collection[str], scope: str) -> list[str]:
    try:
        found = [name for name in names if re.match(scope, f"{name}:0") or re.match(scope, name)]
    except re.error as error:
        raise InputError(
            f"--trainable_scopes: {scope!r} is not a regular expression ({error}). Correct it."
        ) from None
    if not found:
        known = {enclosing for name in names for enclosing in _enclosing(name)[:2]}
        hint = suggestion(scope if "/" in scope else f"resnet_v1_50/{scope}", known)
        raise InputError(
            f"--trainable_scopes: {scope!r} matches no variable of this network. An entry must "
            f"match from the start of a name, as in resnet_v1_50/block4/.{hint}"
        )
    return found


def _enclosing(name: str) -> list[str]:
    """Lists a name's scopes: `a/` and `a/b/` for `a/b/c`."""
    return [name[: slash.end()] for slash in re.finditer("/", name)]
