"""Starts a script or a module as `python` would have."""

import importlib.util
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from legacy_tf1.runtime.capture.supervising import Recording, refuse
from legacy_tf1.runtime.containment import Contained, contain
from legacy_tf1.runtime.importing import OldCode, is_library
from legacy_tf1.runtime.python2.detection import python_2_evidence
from lockstep_common.errors import InputError

_OURS = (str(Path(__file__).parent), "<frozen importlib")
_TODAYS = ("tensorflow", "tf_keras", "keras", "tf_slim", "numpy", "scipy", "absl", "legacy_tf1")
_launcher = sys.modules["__main__"]  # Kept alive while the script has its name.


def launch(
    words: Sequence[str],
    is_module: bool,
    python: int | None,
    packages: Sequence[str],
    capture: dict[str, Any] | None,
) -> None:
    """Runs `words[0]` as `__main__`, with the other words as its arguments."""
    sys.excepthook = _show_own_lines
    target = words[0]
    contained = _contain(capture, _root_of(target, is_module)) if capture else None
    if contained and contained.is_a_copy and not is_module:
        target = str(contained.path_to(contained.original_of(Path(target).resolve())))
    root = _root_of(target, is_module)
    sys.path.insert(0, str(root))
    if python is None:
        entry = root.joinpath(*target.split(".")) if is_module else Path(target).resolve()
        if evidence := python_2_evidence(entry, root):
            print(f"Running as Python 2: {evidence}. --python=3 overrides this.", file=sys.stderr)
        python = 2 if evidence else 3
    if python == 2 and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="surrogateescape")  # It prints any bytes.
    code = OldCode(python == 2, tuple(packages))
    code.install()
    sys.argv[:] = words
    main = _main_module(target, is_module)
    if not (capture and contained):
        code.execute(main)
        return
    limits = capture["calls"], capture["seconds"]
    with Recording(contained, list(words), str(root), python == 2, *limits).running():
        code.execute(main)


def _root_of(target: str, is_module: bool) -> Path:
    path = Path.cwd() if is_module else Path(target).resolve()
    return path if path.is_dir() else path.parent


def _contain(capture: dict[str, Any], project: Path) -> Contained:
    outlet = Path(capture["outlet"])
    try:
        return contain(outlet.parent, outlet, project, capture["unguarded"])
    except (InputError, OSError) as error:
        refuse(outlet, str(error))


def _main_module(target: str, is_module: bool) -> ModuleType:
    main = ModuleType("__main__")
    if is_module:
        spec = _spec_of(target)
        main.__spec__, main.__package__, main.__file__ = spec, spec.parent, spec.origin
        sys.argv[0] = str(spec.origin)
    else:
        file = os.path.join(target, "__main__.py") if os.path.isdir(target) else target
        main.__file__ = os.path.abspath(file)
    sys.modules["__main__"] = main
    return main


def _spec_of(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is not None and spec.submodule_search_locations is not None:
        return _spec_of(f"{name}.__main__")
    if spec is None or not spec.has_location:
        print(f"Error: There is no module {name}. Check -m and the folder.", file=sys.stderr)
        sys.exit(2)
    return spec


def _show_own_lines(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    """Prints a traceback without the frames that only started or imported the script."""
    seen, pending = set(), [error]
    for link in pending:
        if id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = _without_ours(link.__traceback__)
            pending += filter(None, (link.__cause__, link.__context__))
    sys.__excepthook__(kind, error, error.__traceback__)
    if isinstance(error, ImportError | AttributeError | SyntaxError) and (
        name := _package_of(error)
    ):
        print(f"If {name} is old code too, pass --packages={name} to Lockstep.", file=sys.stderr)


def _package_of(error: BaseException) -> str:
    """Returns the installed package in which an error arose, unless it is one of today's."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    file = getattr(error, "filename", None) or (files[-1] if files else "")
    folders = (entry for entry in sys.path if entry and file.startswith(entry + os.sep))
    folder = max(folders, key=len, default="")
    name = file[len(folder) + 1 :].partition(os.sep)[0].removesuffix(".py")
    is_known = name in (*sys.stdlib_module_names, *_TODAYS) or "_lockstep" in getattr(
        sys.modules.get(name), "__dict__", ()
    )
    return name if folder and is_library(file) and not is_known else ""


def _without_ours(trace: TracebackType | None) -> TracebackType | None:
    kept: list[TracebackType] = []
    while trace is not None:
        kept += [] if trace.tb_frame.f_code.co_filename.startswith(_OURS) else [trace]
        trace = trace.tb_next
    for frame in reversed(kept):
        frame.tb_next, trace = trace, frame
    return trace
