"""Fills the templates of the files in a port's folder, and formats the Python among them."""

import re
import subprocess
from pathlib import Path
from typing import Any

import jinja2
from ruff.__main__ import find_ruff_bin

from lockstep_common import processor
from lockstep_common.console import printable
from tf2 import faithful

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("converters.generate.emit"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def escaped_for_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>&|])", r"\\\1", printable(text))


_TEMPLATES.filters["markdown"] = escaped_for_markdown
_HOMES = {
    "noise": "",
    "training": "",
    "batches": "",
    "bind_methods": "methods",
    "look_up": "tables",
    "large_constant": "constants",
    "keeping_values": "variables",
    **dict.fromkeys(("safe_mean", "huber", "log_loss", "hinge"), "losses"),
    "over_time": "recurrence",
    **dict.fromkeys(("elu", "selu", "xlogy", "determinant", "inverse"), "gradients"),
    "all_reduce_gradients": "replicas",
    "save_next": "saving",
    "with_weights": "layers",
    "saveable": "layers",
    "BatchNorm": "layers",
    "LSTMCell": "layers",
    "ExponentialMovingAverage": "averages",
}
"""The module of each name in a port's `faithful`. Any other name is an optimizer."""
_PACKAGE = re.compile(r"^from tf2\.faithful(?:\.trainer)?\.", re.MULTILINE)
_IMPORT = re.compile(r"^from \.(\w+) import", re.MULTILINE)


def render(name: str, **facts: Any) -> str:
    return _TEMPLATES.get_template(f"{name}.jinja").render(**facts)


def faithful_files(code: str, keras: int) -> dict[str, str]:
    """Returns the modules of `tf2.faithful` that this code needs, as one flat package."""
    used = sorted(set(re.findall(r"\bfaithful\.(\w+)", code)) & {*_HOMES, *faithful.__all__})
    homes = {name: _HOMES.get(name, "optimizers") for name in used}
    files = {"faithful/__init__.py": render("faithful.py", homes=homes)}
    pending = [home or name for name, home in homes.items()]
    while pending:
        module = pending.pop()
        if module == "layers":
            text = render("layers.py", keras=keras, used=used)
        else:
            source = "plain_optimizer" if module == "optimizer_base" else module
            home = Path(faithful.__file__).parent
            (file,) = [*home.glob(f"{source}.py"), *home.glob(f"trainer/{source}.py")]
            text = _PACKAGE.sub("from .", file.read_text(encoding="utf-8"))
        files[f"faithful/{module}.py"] = text
        pending += [name for name in _IMPORT.findall(text) if f"faithful/{name}.py" not in files]
    if "import cpu_kernels" in code:
        files["cpu_kernels.py"] = Path(processor.__file__).read_text(encoding="utf-8")
    return files


def write_files(folder: Path, files: dict[str, str]) -> None:
    """Writes them formatted, without the imports that they turn out not to need."""
    for name, text in (files | {"ruff.toml": render("ruff.toml")}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    for job in (["check", "--fix-only", "--select=F401,I"], ["format"]):
        command = [find_ruff_bin(), *job, "--no-cache", *files]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(
                f"ruff cannot read the code: {(done.stderr or done.stdout).strip()[:300]}"
            )
