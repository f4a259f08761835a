"""Rewrites all files of a program, in the order in which the passes depend on one another."""

import ast
import dataclasses
import re
from collections.abc import Iterable

from converters.rewrite.arrays import rewrite_arrays
from converters.rewrite.calls import argument, method_name
from converters.rewrite.flow import Flow
from converters.rewrite.imports import Imports
from converters.rewrite.names import Names
from converters.rewrite.planning import Plan, Planner
from converters.rewrite.project import CannotRewrite, Project
from converters.rewrite.python2 import Python2
from converters.rewrite.renames import SCIPY
from converters.rewrite.running import Running
from converters.rewrite.sessions import Sessions
from converters.rewrite.sites import Sites
from converters.rewrite.source import Source
from converters.rewrite.support import support_of, with_imports
from converters.rewrite.units import DECLARING
from lockstep_common.checkpoints.captures import Omission
from lockstep_common.surveys import Span, Survey, path_of, span_of

_ALL_DECLARING = (*DECLARING, "placeholder_with_default")
_MOVES_ONLY_ITS_ROWS = re.compile(r".*SparseApply(Momentum|.*RMSProp|Adadelta|Ftrl.*|Proximal.*)")
_ABSLS_OWN = ("log_dir", "verbosity", "v", "logtostderr", "alsologtostderr", "profile_file", "pdb")


@dataclasses.dataclass
class Rewritten:
    files: dict[str, str]
    """The new text of the author's files, and of those in `ported/`."""
    originals: dict[str, str]
    steps: dict[tuple[str, Span], tuple[set[str], list[int] | None, dict[str, str]]]
    """For each place that calls a step: its names, which of the old results it returns, and the
    keyword for each tensor that the old call fed."""
    omissions: list[Omission]
    refusals: dict[str, str]
    """The places that only other commands reach, and why the new program stops there."""
    unproved: dict[str, bool]
    """The ported places that were not reached, and whether other steps ran all their parts."""
    needs_keras_2: bool
    gaps: list[str]
    """Where the new program does something else on purpose."""
    suits_onednn: bool


@dataclasses.dataclass
class _Concessions:
    """What has proved too tangled for the plainest form. Each is the key of a call."""

    selective: set[str] = dataclasses.field(default_factory=set)
    inner_inputs: set[str] = dataclasses.field(default_factory=set)
    is_last: bool = False
    """Whether every input is declared inside the parts, and every step is selective."""

    def grow(self, error: CannotRewrite) -> bool:
        """Returns whether there is another form to try."""
        if error.declarations - self.inner_inputs:
            self.inner_inputs |= error.declarations
        elif error.call_key not in ("", *self.selective):
            self.selective.add(error.call_key)
        elif self.is_last:
            return False
        else:
            self.is_last = True
        return True


def rewrite(sources: Iterable[Source], survey: Survey) -> Rewritten:
    """Raises `CannotRewrite` for a program that has no new form as a whole."""
    originals, conceded = [(own.path, own.name, own.original) for own in sources], _Concessions()
    refusal = None
    while True:
        noted = dataclasses.replace(survey, values=dict(survey.values), frames=dict(survey.frames))
        try:
            return _rewrite(Project([Source(*own) for own in originals], noted), conceded)
        except CannotRewrite as error:
            refusal = refusal if conceded.is_last else error
            if not conceded.grow(error):
                raise refusal or error from None


def _rewrite(project: Project, conceded: _Concessions) -> Rewritten:
    survey, imports = project.survey, Imports(project)
    calls = [(project.key_of(call), call) for call in project.walk(ast.Call)]
    made = {imports.in_tensorflow(call.func): call for _, call in calls if project.has_run(call)}
    if loading := made.get("train.import_meta_graph"):
        what = "import_meta_graph loads a network that has no source here."
        raise CannotRewrite(project.place(loading), what, "Build it with its own code instead.")
    are_all_inner = conceded.is_last or SCIPY in made  # Its step takes any inputs by keyword.
    project.inner_inputs = {
        call
        for key, call in calls
        if key in conceded.inner_inputs
        or (are_all_inner and imports.in_tensorflow(call.func) in _ALL_DECLARING)
    }
    flow, selective = Flow(project), dict(calls) if conceded.is_last else conceded.selective
    names = Names(project, imports)
    sessions = Sessions(project, imports, names)
    sites = Sites(flow, sessions, imports, selective)
    plan = Planner(flow, sites, imports).plan()
    project.flags_module = ".flags" if _needs_lenient_flags(project, imports) else "absl.flags"
    defaults = (
        c
        for c in project.walk(ast.Call)
        if imports.in_tensorflow(c.func) == "placeholder_with_default"
    )
    project.computed_defaults = {
        call for call in defaults if not plan.wirer.units.is_declaration(call)
    } - project.inner_inputs
    names.handled.update(
        site.call.func
        for site in sites.all.values()
        if not site.is_handed_over and site.fetches is not site.call.func.value
    )
    sessions.remove()
    for source in project.sources.values():
        if survey.is_python_2:
            Python2(project, imports, names, source).rewrite()
        names.rewrite(source)
        rewrite_arrays(project, imports, source)
    running = Running(plan)
    running.rewrite()
    _stop_in_unreached_builders(project, plan)
    files = {source.name: _new_text(project, source) for source in project.sources.values()}
    _note_lookups_in_loops(project)
    files |= support_of(project, "".join(files.values()))
    steps = {
        (project.source(site.call).name, span_of(site.call)): (
            own,
            running.results[site].positions if running.results[site].kept else [],
            running.keywords(site),
        )
        for site, own in running.step_names.items()
    }
    proved = {
        i.block
        for site, own in plan.wirings.items()
        if site.is_reached
        for w in own
        for i in w.calls
    }
    unproved = {
        project.place(site.call): all(
            i.block in proved for w in plan.wirings[site] for i in w.calls
        )
        for site in running.step_names
        if not site.is_reached
    }
    originals = {source.name: source.original for source in project.sources.values()}
    found = list(project.omissions), project.refusals, unproved, project.needs_keras_2
    gaps = _gaps_of_clusters(project, imports)
    return Rewritten(files, originals, steps, *found, gaps, survey.suits_onednn)


def _new_text(project: Project, source: Source) -> str:
    """A file that no command ran must not cost the others their migration."""
    text = with_imports(project, source)
    try:
        ast.parse(text)
    except SyntaxError as error:
        what = f"Its new text would not be valid Python: {error.msg}."
        if project.was_imported(source):
            raise CannotRewrite(source.name, what, "Please report that.") from None
        project.refusals[source.name] = f"This file is as it was. {what}"
        return source.original
    return text


def _note_lookups_in_loops(project: Project) -> None:
    """TF2 gives such a table a dense gradient, which a few batches may not show."""
    ops = project.survey.ops

    def source_of(number: int, through: tuple[str, ...]) -> int:
        while ops[number].type in through and ops[number].inputs:
            number = ops[number].inputs[0]
        return number

    by_row = {op.inputs[0] for op in ops.values() if _MOVES_ONLY_ITS_ROWS.fullmatch(op.type)}
    entered = (op.inputs[0] for op in ops.values() if "Gather" in op.type and op.inputs)
    tables = {
        source_of(number, ("Enter", "RefEnter", "Identity"))
        for number in entered
        if "Enter" in ops[source_of(number, ("Identity",))].type
    }
    for name in sorted(ops[number].name for number in tables & by_row):
        what = f"{name} is looked up inside a loop, where TF2 would move other rows of it than TF1."
        project.omissions[Omission("", what, "Look its rows up before the loop.")] = None


def _gaps_of_clusters(project: Project, imports: Imports) -> list[str]:
    names = {imports.meaning(call.func) for call in project.walk(ast.Call)}
    has_servers = "tensorflow.train.Server" in names
    gaps = ["several workers, since one ran alone"] * (
        has_servers or "horovod.tensorflow.init" in names
    )
    if has_servers and "tensorflow.train.SyncReplicasOptimizer" not in names:
        gaps.append("asynchronous training, which is not reproduced: the workers step together")
    return gaps


def _needs_lenient_flags(project: Project, imports: Imports) -> bool:
    """Returns whether the program relies on what TF1's flags did beyond absl's."""
    calls = [(call, imports.in_tensorflow(call.func)) for call in project.walk(ast.Call)]
    definitions = [call for call, name in calls if name.startswith("flags.DEFINE")]
    defined = {getattr(argument(call, 0, "name"), "value", None) for call in definitions}
    for call in definitions:
        default = project.types_at(argument(call, 1, "default") or call) | {
            type(getattr(argument(call, 1, "default"), "value", None)).__name__
        }
        if method_name(call) == "DEFINE_integer" and "float" in default:
            return True
    running = {
        project.source(call)
        for call, name in calls
        if name == "app.run" or imports.meaning(call.func) == "absl.app.run"
    }
    scripts = {s for s in project.sources.values() if project.is_script(s)}
    if None in defined or not defined.isdisjoint(_ABSLS_OWN) or (definitions and scripts - running):
        return True
    for node in project.walk(ast.Attribute):
        if path_of(node.value).rpartition(".")[2].upper() == "FLAGS" and not node.attr.startswith(
            ("DEFINE", "FLAGS", "mark_")
        ):
            source = project.source(node)
            is_early = source.function_of(node) is source.tree
            if definitions and (is_early or node.attr not in {*defined, "flag_values_dict"}):
                return True
    return False


def _stop_in_unreached_builders(project: Project, plan: Plan) -> None:
    """Has the program stop where other settings would build a network that was never recorded."""
    units = plan.wirer.units
    outputs = {symbol for block in plan.blocks for symbol in block.writes if "." in symbol}
    for function in {*project.walk(ast.FunctionDef), *(s.tree for s in project.sources.values())}:
        body = function.body[bool(ast.get_docstring(function)) :]
        body = [
            s
            for s in body
            if not isinstance(s, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        ]
        if not body or any(map(project.has_run, body)):
            continue
        nodes = [n for statement in body for n in ast.walk(statement)]
        stores = {path_of(n) for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store)}
        is_script = isinstance(function, ast.Module) and any(
            s.call in ast.walk(function) for s in units.sites.all.values()
        )
        if (
            any(map(units.is_declaration, nodes))
            or stores & outputs
            or (is_script and "__main__" in ast.unparse(function))
            or (is_script and any(n in units.sites.all for n in nodes))
        ):
            what = "This was not reached, and so is not ported."
            project.source(function).before(
                body[0], project.refusal(body[0], what, is_reached=False) + "\n"
            )
