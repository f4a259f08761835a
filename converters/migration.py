"""Takes an old program to TF2 as a whole: records it, rewrites its files, and proves the result."""

import contextlib
import dataclasses
import difflib
import glob
import multiprocessing
import os
import shlex
import shutil
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from converters.compare.findings import Comparison, FileChange, Section
from converters.compare.report import write_report
from converters.generate import overwrite
from converters.generate.pipeline import REPORT, CodeOptions, GenerateOptions, port
from converters.generate.port_file import CAPTURE
from converters.old_scripts import RecordOptions, command_for, recording
from lockstep_common import console
from lockstep_common.checkpoints import captures
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.cli.options import flag, flag_specs
from lockstep_common.errors import InputError
from lockstep_common.formats.guard import check_readable_by_tensorflow, guarded, note_inputs
from lockstep_common.formats.outputs import check_output_folder, staged_folder
from lockstep_common.startup import expect_any_graph, quiet_startup
from lockstep_common.surveys import Survey

if TYPE_CHECKING:
    from converters.proving.runs import Run

_TOO_LARGE_FOR_STEPS = 2**29
STEPS = "ported/steps"
"""Where a program that is not EQUAL as a whole gets its steps, as `port` writes them."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MigrateOptions(CodeOptions, RecordOptions):
    output: str = flag("", "The folder for the TF2 program.")
    also: tuple[str, ...] = flag(
        (), "One more command of the project, to run after the first. Repeat it for others."
    )
    resume: bool = flag(False, "Keep the capture that --output already holds.")


@dataclasses.dataclass(frozen=True)
class Migrated:
    folder: Path
    comparison: Comparison
    lines: int
    """Of the author's files, as they are now."""
    script: Path | None
    """The new first script, unless the program could not be rewritten."""

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    def as_json(self) -> dict[str, Any]:
        places = {"folder": str(self.folder.resolve()), "report": str(self.report.resolve())}
        return places | {"lines": self.lines} | self.comparison.as_json()


@guarded()
def migrate(
    script: str | Path, arguments: Sequence[str], options: MigrateOptions, is_module: bool = False
) -> Migrated:
    """Writes an old program in TF2, with the same files and command lines, and proves it.

    Args:
      script: Its file, or with `is_module` its name as for `python -m`.
      arguments: The script's own.
      options: The output folder, and the project's other commands.

    Returns:
      The proof against the old program, whose `equal` says whether the new one may be trusted.
    """
    options.require("output")
    folder = Path(options.output)
    commands = [([str(script), *arguments], is_module), *map(command_in, options.also)]
    for words, own_is_module in commands:
        command_for(words[0], (), options, own_is_module)  # It refuses a script that is not there.
        note_inputs(f"{words[0].replace('.', '/')}.py" if own_is_module else words[0])
    _check_folder(folder, options)
    expect_any_graph()
    with quiet_startup():
        import tensorflow  # noqa: F401  Its processes are forked from this one.

        from converters.proving.runs import Run
        from converters.proving.worker import Job
        from converters.rewrite.folder import root_of
    console.notice(f"1/3 Recording {script}. Whatever it writes is discarded afterwards.")
    with tempfile.TemporaryDirectory(prefix="lockstep-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        settings = options.python, options.packages, options.unguarded
        job = Job(
            commands,
            str(root_of(commands)),
            *settings,
            options.capture_calls,
            options.capture_seconds,
        )
        capturing = recording(script, arguments, options, is_module, scratch / CAPTURE, stdout=2)
        old = None
        try:
            with contextlib.nullcontext() if options.resume else capturing:
                old = Run(job, scratch / "old")
                old.outcomes()
        except InputError:  # An eager program has no graph to capture, and needs none.
            if not (old and old.outcomes()[0].facts.get("trained") and old.survey().is_eager):
                raise
        assert old is not None
        if (root := _root_of_imports(old)) != job.root:
            console.notice(f"    It imports files from {root}, so it is recorded again from there.")
            old = Run(dataclasses.replace(job, root=root), scratch / "wider")
            old.outcomes()
        return _Migration(folder, options, old, scratch).finish()


def _root_of_imports(old: "Run") -> str:
    """Returns a folder that also holds what the script imports, if a near one does."""
    root, survey = Path(old.job.root), old.survey()
    _taken_out(survey, old.job.packages, root)
    common = Path(os.path.commonpath([root, *survey.sources]))
    is_near = common in root.parents[:3] and common not in (Path.home(), *Path.home().parents)
    return str(common if is_near else root)


def command_in(line: str) -> tuple[list[str], bool]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"--also cannot be read: {error}. Check its quotes.") from None
    words = words[1:] if words and Path(words[0]).name.startswith("python") else words
    is_module = words[:1] == ["-m"]
    if len(words) <= is_module:
        raise InputError('--also needs a script, as in --also="sample.py --length=5".')
    return words[is_module:], is_module


def _check_folder(folder: Path, options: MigrateOptions) -> None:
    if options.resume and not captures.read_description(folder / CAPTURE):
        raise InputError(f"{folder / CAPTURE} is no capture, so there is nothing to --resume.")
    if folder.resolve() in (Path.cwd(), *Path.cwd().parents):
        raise InputError(
            f"{folder} holds the old program, which would be lost. Choose another folder."
        )
    overwrite.check_replaceable(folder)
    is_only_a_capture = options.resume and [entry.name for entry in folder.iterdir()] == [CAPTURE]
    check_output_folder(folder, options.force or is_only_a_capture)
    check_readable_by_tensorflow(folder.absolute())


class _Migration:
    def __init__(self, folder: Path, options: MigrateOptions, old: "Run", scratch: Path) -> None:
        from converters.rewrite.folder import read_project

        self._folder, self._options, self._old = folder, options, old
        self._capture = folder / CAPTURE if options.resume else scratch / CAPTURE
        self._survey = old.survey()
        note_inputs(*self._survey.sources)
        self._libraries = _taken_out(self._survey, options.packages, Path(old.job.root))
        self._project = read_project(Path(old.job.root), self._survey, folder)
        names = [*self._project.copied, *(source.name for source in self._project.sources)]
        if taken := [name for name in names if name.partition("/")[0] in (CAPTURE, "ported")]:
            raise InputError(
                f"The project's {taken[0]} lies where Lockstep's own files go. Rename its folder."
            )
        self._rewritten: Any = None
        self._curves: Any = None

    def finish(self) -> Migrated:
        console.notice("2/3 Rewriting its files.")
        found, folder = self._rewrite_and_prove(), self._folder
        files = self._rewritten.files if self._rewritten else {}
        with staged_folder(folder, force=True, outdates=overwrite.unedited_files(folder)) as staged:
            if not self._options.resume and self._capture.exists():
                shutil.copytree(self._capture, staged / CAPTURE)
            if not found.equal and self._capture.exists():
                found = self._with_steps(found, staged)
            if self._rewritten:
                self._write_program(staged, found)
            report = REPORT if REPORT not in self._project.copied else f"ported/{REPORT}"
            write_report(found, staged / report, self._curves)
            self._write_ignored(staged)
            overwrite.prepare_to_replace(folder, staged)
        lines = sum(
            text.count("\n") for name, text in files.items() if not name.startswith("ported/")
        )
        words, is_module = self._old.job.commands[0]
        script = (
            folder / Path(words[0]).resolve().relative_to(self._project.root).with_suffix(".py")
            if not is_module
            else folder
        )
        return Migrated(folder, found, lines, script if files else None)

    def _rewrite_and_prove(self) -> Comparison:
        from converters.proving.proof import Prover, omissions_of

        commands = (" ".join(captures.without_values(words)) for words, _ in self._old.job.commands)
        subject = {"commands": "; ".join(commands)}
        if self._libraries:
            what = f"The library {self._libraries[0]} needs TensorFlow 1, and is not rewritten."
            mend = "Copy the files that you use of it into the project, or use the steps."
            return Comparison(subject, [], omissions=[Omission("", what, mend)])
        rewritten = _rewritten_apart(self._project.sources, self._survey)
        if isinstance(rewritten, Omission):
            return Comparison(subject, [], omissions=[rewritten])
        self._rewritten = rewritten
        console.notice("3/3 Running the new program against the old one.")
        proof = Prover(self._old, rewritten, self._options.keras).prove()
        self._curves = proof.curves
        subject["calls"] = f"{proof.calls:,}, each in the old order"
        rows = [(place, what) for place, what in rewritten.refusals.items()]
        rows += [
            (place, "This call was not reached. It is ported, but not proved.")
            for place in rewritten.unproved
        ]
        sections = [
            *proof.sections,
            Section(
                "Places that only other commands reach, each of which an --also would prove",
                rows,
                ("where", "what"),
            ),
        ]
        changes = [
            _change(name, text, rewritten.files[name])
            for name, text in rewritten.originals.items()
            if text != rewritten.files[name]
        ]
        omissions = list(dict.fromkeys([*omissions_of(self._old, rewritten), *proof.omissions]))
        gaps = (
            proof.gaps
            + rewritten.gaps
            + [f"places that only other commands reach ({len(rows)}, in the report)"] * bool(rows)
        )
        return Comparison(
            subject,
            proof.findings,
            gaps=gaps,
            sections=sections,
            omissions=omissions,
            changes=changes,
        )

    def _with_steps(self, found: Comparison, staged: Path) -> Comparison:
        """Adds the first command's steps, which are written from its graph and proved alone."""
        if self._old.weight_bytes() > _TOO_LARGE_FOR_STEPS:
            note = f"They need much memory. To write them, run `lockstep port` on {CAPTURE}/."
            return dataclasses.replace(found, subject=found.subject | {"steps alone": note})
        chosen = {name: getattr(self._options, name) for name in flag_specs(CodeOptions)}
        try:
            with console.silenced():
                steps = port(self._capture, staged / STEPS, GenerateOptions(**chosen)).comparison
        except InputError as error:
            note = f"They could not be written: {error}"
        else:
            note = f"{STEPS}/ has them as TF2 code, with a report. {steps.outcome()}"
            found = (
                found if self._rewritten else dataclasses.replace(found, findings=steps.findings)
            )
        return dataclasses.replace(found, subject=found.subject | {"steps alone": note})

    def _write_program(self, staged: Path, found: Comparison) -> None:
        from converters.proving.extras import extra_files, write_replay

        given = self._project, self._rewritten, self._old, found
        self._project.copy_to(staged)
        for name, text in (self._rewritten.files | extra_files(*given)).items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            if (self._project.root / name).is_file():
                shutil.copymode(self._project.root / name, staged / name)
                (staged / name).chmod((staged / name).stat().st_mode | 0o200)
        write_replay(staged / CAPTURE / "replay", *given)

    def _write_ignored(self, staged: Path) -> None:
        own = self._project.root / ".gitignore"
        lines = (
            own.read_text(encoding="utf-8", errors="replace").splitlines() if own.is_file() else []
        )
        lines += [
            f"/{CAPTURE}/",
            *(f"/{glob.escape(name)}" for name in self._project.samples() if self._rewritten),
        ]
        (staged / ".gitignore").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _taken_out(survey: Survey, packages: Sequence[str], root: Path) -> list[str]:
    """Removes the files of old libraries from a survey's sources, and returns their packages."""
    outside = [Path(file) for file in survey.sources if root not in Path(file).parents]
    owners = {file: name for file in outside for name in packages if name in file.parts}
    for file in owners:
        del survey.sources[str(file)]
    return sorted(set(owners.values()))


def _rewritten_apart(*given: Any) -> Any:
    """Rewriting may import Keras, after which this process could not fork the proof's."""
    from converters.internals import is_ready_to_fork

    if not is_ready_to_fork():
        return _rewritten(*given)
    context = multiprocessing.get_context("fork")
    here, there = context.Pipe()
    child = context.Process(target=lambda: there.send(_rewritten(*given)))
    child.start()
    there.close()
    found = here.recv()
    child.join()
    return found


def _rewritten(*given: Any) -> Any:
    """Returns the new program, or the reason why there is none."""
    from converters.rewrite.program import rewrite
    from converters.rewrite.project import CannotRewrite

    try:
        return rewrite(*given)
    except CannotRewrite as error:
        return error.omission
    except Exception:
        traceback.print_exc()
        what = "Lockstep failed to rewrite the program, as its traceback shows."
        return Omission("", what, "Please report that.")


def _change(name: str, old: str, new: str) -> FileChange:
    firsts, seconds, rows = old.splitlines(), new.splitlines(), []
    matcher = difflib.SequenceMatcher(
        None, [a.strip() for a in firsts], [b.strip() for b in seconds], autojunk=False
    )
    for word, *ends in matcher.get_opcodes():
        rows.append(
            (
                "\n".join(firsts[ends[0] : ends[1]]),
                "\n".join(seconds[ends[2] : ends[3]]),
                word != "equal",
            )
        )
    return FileChange(name, rows)
