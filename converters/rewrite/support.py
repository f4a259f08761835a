"""Gathers `ported/faithful`: the modules with TF1's numerics that a migrated program uses."""

import ast
import functools
import re
from pathlib import Path

import tf2
from converters.implementations import legacy_folder
from converters.rewrite.imports import Imports
from converters.rewrite.names import Names
from converters.rewrite.project import Project
from converters.rewrite.source import Source
from lockstep_common import processor
from lockstep_common.surveys import Survey

FOLDER = "ported/faithful"
# Importing it would load Keras, after which the proof could not fork its processes.
_SHARED = Path(tf2.__file__).with_name("faithful")
_PROGRAM = _SHARED / "program"
_OWN_IMPORT = re.compile(r"^from tf2\.faithful(?:\.program)?(?:\.(\w+))? import", re.MULTILINE)
_RUNTIME_IMPORT = re.compile(r"^from legacy_tf1\.runtime\.([\w.]+) import (.*)", re.MULTILINE)
_HEAD = '''"""The pieces with TensorFlow 1.15's numerics and names that this program uses."""

import numpy as np

if np.__version__ >= "2":
    np.set_printoptions(legacy="1.25")  # A list of numbers prints without their types.

'''
_KERAS_HEAD = '"""Loads Keras as TensorFlow 1.15 had it, for the whole process."""\n\n'
_OF_KERAS = re.compile("(old_)?keras_")
_PACKAGE = '''"""What Lockstep added to the project. Import it before TensorFlow."""

import os
{imports}
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", {choice}
# Otherwise each step asks the system for its large buffers again.
os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))
'''

_MODULES = """initializers layers slim rnn losses metrics summary data lookup gradients
    distributions queues datasets hooks learning estimator columns canned workers serving
    early_stopping
    keras_pieces keras_training""".split()  # noqa: SIM905
"""Those that a program names, as in `faithful.layers.dense`."""
_INNER = ("compiling", "internals", "copying", "symbols", "keras_steps")


def support_of(project: Project, code: str) -> dict[str, str]:
    """Returns the files of `ported` for a project whose new text is `code`."""
    setup = _keras_setup(project)
    files = support_files(code, project.supplied, setup, project.needs_keras_2)
    return files | _package_files(project.survey.suits_onednn)


def _keras_setup(project: Project) -> str:
    """Returns the lines that give Keras its old numbers, if some file needs those."""
    if not project.keras_users:
        return ""
    is_separate = project.survey.has_separate_keras
    calls = {
        "shared": "restore_keras",
        **({"separate_layers": "restore_layers"} if is_separate else {}),
    }
    project.supplied |= {f"old_keras_{name}": f".old_keras.{name}" for name in calls}
    lines = [f"old_keras_{name}.{function}()\n" for name, function in calls.items()]
    return "".join([*lines, f"keras_training.install(is_separate={is_separate})\n"])


def support_files(
    code: str, supplied: dict[str, str], setup: str = "", needs_keras: bool = False
) -> dict[str, str]:
    """`supplied` maps the names under which `code` uses modules of `lockstep run` to those.

    Unless the migrated commands need Keras, only the files that use it load it.
    """
    files, pending, used = dict[str, str](), list(supplied.items()), _used_in(code)
    used |= {"keras_training"} if setup else set()
    used |= {"jit_compile"} if used & {"step", "selective_step"} else set()
    for name, module in pending:
        if name not in files:
            files[name], more = _from_the_runtime(module)
            pending += more.items()
            used |= _used_in(files[name])
    homes = {name: _homes()[name] for name in sorted(used - files.keys() - {"old_keras"})}
    wanted = [home or name for name, home in homes.items()]
    for module in wanted:
        if module not in files:
            files[module] = _own_module(module)
            wanted += _imported_by(files[module])
    lines = {name: f"from .{home} import {name}\n" for name, home in homes.items()}
    lines |= {name: f"from . import {name}\n" for name in dict(pending[::-1])}
    if of_keras := "".join(lines.pop(name) for name in list(lines) if _OF_KERAS.match(name)):
        files["old_keras"] = f"{_KERAS_HEAD}{of_keras}\n{setup}".rstrip() + "\n"
        lines |= {"old_keras": "from . import old_keras\n"} if needs_keras else {}
    head = _HEAD + "".join(lines.values()) + f"\n__all__ = {sorted(lines)}\n"
    return {f"{FOLDER}/{name}.py": text for name, text in (files | {"__init__": head}).items()}


def without_onednn(files: dict[str, str]) -> dict[str, str]:
    """Returns a program's files with TF1's own kernels chosen."""
    kept = {name: text for name, text in files.items() if name not in _package_files(True)}
    return kept | _package_files(False)


def _package_files(suits_onednn: bool) -> dict[str, str]:
    if not suits_onednn:
        choice = '"0")  # The proof ran with these kernels, as TF1 did.'
        return {"ported/__init__.py": _PACKAGE.format(imports="", choice=choice)}
    imports, choice = "\nfrom . import cpu_kernels\n", "cpu_kernels.onednn_setting())"
    return {
        "ported/__init__.py": _PACKAGE.format(imports=imports, choice=choice),
        "ported/cpu_kernels.py": Path(processor.__file__).read_text(encoding="utf-8"),
    }


def _used_in(code: str) -> set[str]:
    return set(re.findall(r"(?:(?<![\w.])|from ported\.)faithful\.(\w+)", code))


def _own_module(name: str) -> str:
    file = _PROGRAM / f"{name}.py"
    file = (
        file
        if file.exists()
        else _SHARED / f"{name.replace('optimizer_base', 'plain_optimizer')}.py"
    )
    return _OWN_IMPORT.sub(
        lambda found: f"from .{found[1] or ''} import", file.read_text(encoding="utf-8")
    )


def _imported_by(text: str) -> list[str]:
    imports = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.ImportFrom) and n.level]
    return [
        name
        for node in imports
        for name in ([node.module] if node.module else [a.name for a in node.names])
    ]


@functools.cache
def _homes() -> dict[str, str]:
    """Returns the module that defines each name of `faithful`, or nothing for a module itself."""
    found = dict.fromkeys(_MODULES, "")
    for file in (f for f in sorted(_PROGRAM.glob("*.py")) if f.stem not in (*_MODULES, *_INNER)):
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            names = [
                n.id
                for target in getattr(node, "targets", ())
                for n in ast.walk(target)
                if isinstance(n, ast.Name)
            ]
            found |= dict.fromkeys([*names, getattr(node, "name", "_")], file.stem)
    return found


def _from_the_runtime(module: str) -> tuple[str, dict[str, str]]:
    """Returns a module of `lockstep run` in TF2, and the others of them that it needs."""
    file = legacy_folder().joinpath("runtime", *module.strip(".").split(".")).with_suffix(".py")
    text, needs = file.read_text(encoding="utf-8"), dict[str, str]()

    def relative(found: re.Match[str]) -> str:
        is_package = legacy_folder().joinpath("runtime", *found[1].split(".")).is_dir()
        modules = (
            [f"{found[1]}.{name}" for name in found[2].split(", ")] if is_package else [found[1]]
        )
        own = {name.replace(".", "_"): f".{name}" for name in modules}
        needs.update(own)
        if is_package:
            return "\n".join(
                f"from . import {new} as {old.rpartition('.')[2]}" for new, old in own.items()
            )
        return f"from .{next(iter(own))} import {found[2]}"

    text = text.replace("from legacy_tf1.runtime.internals import estimator_api\n", "")
    text = text.replace("estimator_api()", "faithful.estimator")
    text = _RUNTIME_IMPORT.sub(relative, text)
    text = text.replace(
        "from lockstep_common.tensors import Array", "from numpy import ndarray as Array"
    )
    if "tensorflow" not in text:
        return text, needs
    source = Source(str(file), file.name, text)
    project = Project([source], Survey())
    project.faithful(source.tree)
    Names(project, Imports(project)).rewrite(source)
    project.keras_users.clear()  # Only the author's files decide how Keras computes.
    return with_imports(project, source), needs | project.supplied


def with_imports(project: Project, source: Source) -> str:
    """Returns a file's new text, with the imports that this needs."""
    tree = source.tree
    body = tree.body[bool(ast.get_docstring(tree)) :]
    imports = [n for n in body if isinstance(n, ast.Import | ast.ImportFrom)]
    old = [n for n in imports if re.search(r"\b(tensorflow|keras|tf_slim)\b", ast.unparse(n))]
    later = [n for n in body if getattr(n, "module", "") != "__future__"]
    marker, top = "\2", "\3"
    if later:
        source.before(next(iter([n for n in imports if n in later] or later)), top + "\n")
        source.before(next(iter(old or [n for n in imports if n in later] or later)), marker + "\n")
    text = source.result()
    wanted = [
        line
        for line in project.imports[source]
        if re.search(rf"(?<![\w.]){re.escape(line.rpartition(' ')[2])}\b", text)
    ]
    if source in project.keras_users or re.search(r"\bfaithful\.(old_)?keras_", text):
        wanted.append("import ported.faithful.old_keras  # Keras then computes as in TensorFlow 1.")
    if re.search(r"(?<![\w.])tf\.\w", re.sub(r"#.*", "", text)) and old:
        wanted.append("import tensorflow as tf")
    lines = [
        line
        for line in sorted(
            set(wanted), key=lambda line: ("ported" in line, line.startswith("from"), line)
        )
        if not re.search(rf"(?m)^{re.escape(line)}$", text)
    ]
    first = []
    if project.is_script(source) or (not project.was_imported(source) and "__main__" in text):
        first = ["import ported  # It chooses TensorFlow's kernels, so it comes first."]
    if first and (depth := source.name.count("/")):
        first[:0] = [
            "import sys",
            "from pathlib import Path",
            f"sys.path.append(str(Path(__file__).resolve().parents[{depth}]))  # For `ported`.",
        ]
    text = text.replace(top + "\n", "".join(f"{line}\n" for line in first))
    text = re.sub(r"\A(#!.*python)2[.\d]*", r"\g<1>3", text)
    if "\n\n\n\n" not in source.original:  # Each new function has brought its own blank lines.
        text = re.sub(r"\n{4,}", "\n\n\n", text)
    text = re.sub(r"\n{3,}(?=[ \t]+@faithful\.)", "\n\n", text)
    return text.replace(marker + "\n", "".join(f"{line}\n" for line in lines))
