"""Writes what a migrated program gets beside its own files: notes, needs and a test."""

import ast
import importlib.metadata
import pickle
import re
import shlex
import sys
from pathlib import Path

import jinja2

from converters.compare.findings import Comparison
from converters.generate.emit.files import escaped_for_markdown
from converters.proving import replay, rigging
from converters.proving.runs import Run
from converters.rewrite.folder import OldProject
from converters.rewrite.program import Rewritten
from lockstep_common import call_logs
from lockstep_common.checkpoints.captures import without_values
from lockstep_common.formats.versioned import write_versioned

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("converters.proving"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["markdown"] = escaped_for_markdown
_MOST_LOGGED_BYTES = 2**25
_VERSION = 1


def extra_files(
    project: OldProject, rewritten: Rewritten, old: Run, found: Comparison
) -> dict[str, str]:
    """An author's file of the same name wins, and ours then goes into `ported/`."""
    commands = [
        shlex.join([*["-m"] * is_module, *without_values(_relative(words, is_module, project))])
        for words, is_module in old.job.commands
    ]
    readme = _TEMPLATES.get_template("README.md.jinja").render(
        script=Path(old.job.commands[0][0][0]).name,
        commands=[re.sub(r"[`\n]", "?", command) for command in commands],
        verdict=found.outcome(),
        refusals=rewritten.refusals,
        left=project.left,
    )
    files = {
        "README.md": readme,
        "requirements.txt": "".join(f"{name}\n" for name in _requirements(rewritten.files)),
        "test_parity.py": _TEMPLATES.get_template("test_parity.py.jinja").render(),
    }
    own = {*project.copied, *rewritten.files}
    files = {f"ported/{name}" if name in own else name: text for name, text in files.items()}
    for file in (Path(str(module.__file__)) for module in (replay, rigging, call_logs)):
        text = file.read_text(encoding="utf-8").replace("from lockstep_common.", "from .")
        files[f"ported/faithful/{file.name}"] = text
    return files


def _requirements(files: dict[str, str]) -> list[str]:
    nodes = [node for text in files.values() for node in ast.walk(ast.parse(text))]
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {
        str(node.module) for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
    }
    own = {part.removesuffix(".py") for name in files for part in name.split("/")}
    tops = (
        {module.partition(".")[0] for module in modules}
        - own
        - sys.stdlib_module_names
        - {"google"}
    )
    packages = importlib.metadata.packages_distributions()
    names = {packages[top][0].lower().replace("_", "-") for top in tops if top in packages}
    return sorted(
        (names - {"tensorflow", "numpy"})
        | {"tensorflow>=2.19", "numpy<2.6"}
        | ({"tensorboard"} if "ported/faithful/summary.py" in files else set())
    )


def _relative(words: list[str], is_module: bool, project: OldProject) -> list[str]:
    script = (
        words[0]
        if is_module
        else Path(words[0]).resolve().relative_to(project.root).with_suffix(".py").as_posix()
    )
    return [script, *words[1:]]


def write_replay(
    folder: Path, project: OldProject, rewritten: Rewritten, old: Run, found: Comparison
) -> None:
    """Keeps the start of the old program's log for `test_parity.py`."""
    folder.mkdir(parents=True)
    commands, room = [], _MOST_LOGGED_BYTES
    code = "".join(rewritten.originals.values())
    for index, ((words, is_module), outcome) in enumerate(
        zip(old.job.commands, old.outcomes(), strict=True)
    ):
        copy = folder / f"{index}.calls"
        is_cut_short = _copy_start(old.outlet / copy.name, copy, room) or outcome.is_cut_short
        room -= copy.stat().st_size
        words = _without_secrets(_relative(words, is_module, project), code)
        commands.append({"words": words, "is_module": is_module, "is_cut_short": is_cut_short})
        if is_cut_short:
            break
    steps = [[*place, sorted(names), *rest] for place, (names, *rest) in rewritten.steps.items()]
    excused = sorted({f.name for f in found.findings if f.not_judged or f.error > f.tolerance})
    plan = {
        "commands": commands,
        "steps": steps,
        "decided_by_rounding": excused,
        "needs": [name for name in project.left if not Path(name).name.startswith(".")][:100],
    }
    write_versioned(folder / "commands.json", _VERSION, plan)


def _copy_start(log: Path, copy: Path, room: int) -> bool:
    """Keeps a log up to the first training call that fills the room. Returns whether one did."""
    ends = (own["end"] for own in call_logs.records_in(log) if own.get("trains"))
    end = next((end for end in ends if end > room), None)
    with log.open("rb") as source, copy.open("wb") as target:
        left = end or log.stat().st_size
        while left and (block := source.read(min(left, 2**24))):
            left -= target.write(block)
        for record in call_logs.records_in(log) if end else ():
            if "optional" in record:
                pickle.dump(record, target)
    return end is not None


def _without_secrets(words: list[str], code: str) -> list[str]:
    """Keeps numbers, paths and words of the program's own. Any other value might be a secret."""

    def kept(value: str) -> str:
        is_harmless = (
            re.fullmatch(r"[-+\d.,e\[\] ]{0,12}|[Tt]rue|[Ff]alse", value)
            or Path(value[:200]).exists()
        )
        return (
            value
            if is_harmless
            or all(word in code for word in re.findall(r"[A-Za-z_]\w*|\d{6,}", value))
            else "hidden"
        )

    parts = (re.fullmatch(r"(--[^=]*=?|-[A-Za-z]=?|)(.*)", word, re.S) for word in words[1:])
    return [words[0], *(found[1] + kept(found[2]) for found in parts if found)]
