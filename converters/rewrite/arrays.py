"""Spells out what old NumPy and Pillow did by themselves, where the survey saw that it matters."""

import ast
import re
from typing import Any

from converters.rewrite.calls import method_name
from converters.rewrite.imports import Imports
from converters.rewrite.project import Project
from converters.rewrite.source import Source
from lockstep_common.surveys import ONE_ELEMENT, RAGGED

_CONVERSIONS = re.compile(r"%[-+ #0\d.]*([a-zA-Z%])")
_PICTURES = {"Image", "JpegImageFile", "PngImageFile", "BmpImageFile", "TiffImageFile"}


def rewrite_arrays(project: Project, imports: Imports, source: Source) -> None:
    def squeeze(node: Any) -> None:
        """An array of one element once passed for a number."""
        if ONE_ELEMENT in project.types_at(node) and "ndarray" not in project.types_at(node):
            numpy = project.imported(node, "import numpy as np")
            source.wrap(node, lambda text: f"{numpy}.squeeze({text})")

    for node in ast.walk(source.tree):
        match node:
            case ast.Call(func=ast.Name(id="int" | "float"), args=[value]):
                squeeze(value)
            case ast.Assign(targets=[ast.Subscript(value=owner)], value=value):
                if project.types_at(owner) & {"ndarray", ONE_ELEMENT}:
                    squeeze(value)
            case ast.BinOp(left=ast.Constant(value=str(template)), op=ast.Mod(), right=given):
                kinds = [kind for kind in _CONVERSIONS.findall(template) if kind != "%"]
                for kind, value in zip(kinds, getattr(given, "elts", [given]), strict=False):
                    if kind not in "sr":
                        squeeze(value)
            case ast.Attribute(attr="tostring"):
                source.wrap(node, lambda text: text.removesuffix("tostring") + "tobytes")
            case ast.Call(func=ast.Attribute(attr="resize", value=owner), args=[size], keywords=[]):
                is_unseen = (
                    not project.types_at(owner)
                    and not imports.meaning(owner)
                    and isinstance(size, ast.Tuple)
                )
                if project.types_at(owner) & _PICTURES or (is_unseen and "PIL" in source.original):
                    source.add(node, "resample=0")  # The nearest pixel.
            case ast.Call(args=[_], keywords=[]) if method_name(node) in ("array", "asarray"):
                if RAGGED in project.types_at(node) and imports.meaning(node.func):
                    project.supplied["removed_arrays"] = ".removed.arrays"
                    source.replace(
                        node.func, f"{project.faithful(node)}.removed_arrays.{method_name(node)}"
                    )
