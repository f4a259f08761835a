"""Vectors, cluster labels and lists from a table of phrases and their vectors.

Usage: lockstep prepare motivation --table=TABLE --vectors=FILE.npz --output=FOLDER
"""

import collections
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from converters.datasets.motivation_table import FIELDS, PhraseRow, read_phrases
from converters.datasets.preparation import Prepared, PrepareOptions
from lockstep_common import console
from lockstep_common.cli.options import flag
from lockstep_common.errors import InputError
from lockstep_common.formats.bad_items import BadItems
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.motivation import arrays, sample
from lockstep_common.motivation.arrays import StoredVectors, blocks_of
from lockstep_common.motivation.examples import write_list
from lockstep_common.motivation.settings import HEADS, Settings
from lockstep_common.runs.seeds import derive_seed, generator
from lockstep_common.tensors import Array

MAX_FITTED_BYTES = 2**28
"""The published 10,191 vectors of 4,800 numbers fit."""


def cluster(vectors: StoredVectors, rows: Array, classes: int, seed: int) -> Array:
    """Returns each row's class.

    With fewer distinct vectors than classes, each is a class of its own.
    Past `MAX_FITTED_BYTES` of distinct vectors, the centres are fitted to a seeded sample.
    """
    from sklearn.cluster import KMeans  # Slow to import, and --help does not need it.

    # Phrases repeat often, and weighting the distinct ones gives k-means the same problem.
    each = (vector for block in blocks_of(vectors, rows) for vector in block)
    digests = np.array([hashlib.sha256(vector.tobytes()).digest() for vector in each])
    _, firsts, of_row, counts = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    if len(firsts) <= classes:
        return of_row.astype(np.int64)
    most = max(classes, MAX_FITTED_BYTES // (4 * vectors.shape[1]))
    fitted = np.sort(np.random.default_rng(seed).permutation(len(firsts))[:most])
    k_means = KMeans(classes, n_init=1, random_state=seed, copy_x=False)
    k_means.fit(vectors[rows[firsts[fitted]]], sample_weight=counts[fitted])
    labels = np.concatenate([k_means.predict(block) for block in blocks_of(vectors, rows[firsts])])
    return labels[of_row].astype(np.int64)


def name_classes(labels: Array, phrases: Sequence[str], classes: int) -> list[str]:
    """Returns the commonest phrase of each class, and an empty name for a class without rows."""
    members: list[collections.Counter[str]] = [collections.Counter() for _ in range(classes)]
    for label, phrase in zip(labels, phrases, strict=True):
        members[label][phrase] += 1
    return [counter.most_common(1)[0][0] if counter else "" for counter in members]


_LIST_FOLDER = "list"
_SPLITS = ("train", "test")

Fields = Mapping[str, str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PrepareOptions):
    table: str = flag("", "Table of image, action, scene, motivation and, if you like, split.")
    vectors: str = flag("", "An .npz whose arrays a, s and m have a row for each of the table's.")
    test_share: float = flag(
        0.25, "Share of the images to hold out, without a split column.", minimum=0, maximum=1
    )
    sc_classes: int = flag(Settings.sc_classes, "Scene clusters.", minimum=2)
    ac_classes: int = flag(Settings.ac_classes, "Action clusters.", minimum=2)
    mc_classes: int = flag(Settings.mc_classes, "Motivation clusters.", minimum=2)
    input_size: int = flag(Settings.input_size, "Width of the --sample vectors.", minimum=1)

    @property
    def classes(self) -> dict[str, int]:
        return {head: getattr(self, f"{head}_classes") for head in HEADS}


def prepare(options: Options) -> Prepared:
    output, bad = Path(options.output), BadItems(options.skip_bad)
    _check_sources(options)
    with staged_folder(output, force=options.force) as staged:
        if options.sample:
            drawn, labels = sample.sample_rows(options.classes, options.input_size, options.seed)
            rows = _sample_phrases(labels)
            splits = _splits(rows, options)
            arrays.write_vectors(staged, drawn, np.arange(len(rows)))
        else:
            rows, vectors, kept = _read(Path(options.table), Path(options.vectors), bad)
            splits = _splits(rows, options)
            arrays.write_vectors(staged, vectors, kept)
            labels = {head: _cluster(head, vectors[head], kept, options) for head in HEADS}
        arrays.write_labels(staged, labels)
        names = {
            head: name_classes(labels[head], [row[HEADS[head]] for row in rows], count)
            for head, count in options.classes.items()
        }
        arrays.write_class_names(staged, names)
        _write_lists(staged / _LIST_FOLDER, rows, splits, labels["mc"])
    counts = {f"{split} examples": splits.count(split) for split in _SPLITS}
    counts |= {f"{HEADS[head]} classes used": len(np.unique(labels[head])) for head in HEADS}
    return Prepared(output, counts, bad.count)


def _check_sources(options: Options) -> None:
    sources = [Path(name) for name in (options.table, options.vectors) if name]
    if len(sources) != (0 if options.sample else 2):
        raise InputError("Give either --table and --vectors, or --sample.")
    written = (arrays.VECTORS_FILE, *arrays.LABEL_FILES.values(), arrays.FILE, _LIST_FOLDER)
    for source in sources:
        if any(source.resolve().is_relative_to(Path(options.output, n).resolve()) for n in written):
            raise InputError(f"The result would replace {source}. Choose another --output.")


def _sample_phrases(labels: Mapping[str, Array]) -> list[Fields]:
    return [
        {"image": f"sample/{row:04}.jpg"} | {s: f"{s} {labels[h][row]}" for h, s in HEADS.items()}
        for row in range(sample.ROWS)
    ]


def _read(
    table: Path, vectors_path: Path, bad: BadItems
) -> tuple[list[Fields], dict[str, StoredVectors], Array]:
    """Returns the usable rows' phrases, all vectors, and the usable rows' numbers among those."""
    rows = list(read_phrases(table))
    vectors = arrays.read_vectors(vectors_path)
    if len(rows) != len(vectors["sc"]):
        raise InputError(
            f"{table} has {len(rows)} rows of phrases, but {vectors_path} has "
            f"{len(vectors['sc'])} vectors of each kind. Give one for each row, in the same order."
        )
    kept = []
    for number, row in enumerate(rows):
        with bad.guard(f"{table}, line {row.line}"):
            _check_phrases(row)
            arrays.check_finite(vectors, number, vectors_path)
            kept.append(number)
    if not kept:
        raise InputError(f"No row of {table} is usable. Fix the faults named above.")
    return [rows[number].fields for number in kept], vectors, np.array(kept)


def _check_phrases(row: PhraseRow) -> None:
    for field in FIELDS:
        if not row.fields[field]:
            raise InputError(f"the {field} is empty. Fill it in.")
    if row.fields.get("split", "train").casefold() not in _SPLITS:
        raise InputError(f"the split is {row.fields['split']!r}. Write train or test.")


def _splits(rows: Sequence[Fields], options: Options) -> list[str]:
    """Splits the rows into train and test, with all rows of an image on one side."""
    if "split" in rows[0]:
        splits, advice = [row["split"].casefold() for row in rows], "Correct the split column."
    else:
        images = list(dict.fromkeys(row["image"] for row in rows))
        generator(options.seed, "split").shuffle(images)
        held_out = set(images[: round(options.test_share * len(images))])
        splits = ["test" if row["image"] in held_out else "train" for row in rows]
        advice = "Give more images or another --test_share."
    for split in _SPLITS:
        if split not in splits:
            raise InputError(
                f"{options.table or 'The sample'} leaves no row to {split} on. {advice}"
            )
    return splits


def _cluster(head: str, vectors: StoredVectors, rows: Array, options: Options) -> Array:
    console.notice(f"Clustering the {HEADS[head]}s into at most {options.classes[head]} classes.")
    return cluster(vectors, rows, options.classes[head], derive_seed(options.seed, "k-means", head))


def _write_lists(folder: Path, rows: Sequence[Fields], splits: Sequence[str], last: Array) -> None:
    folder.mkdir()
    for split in _SPLITS:
        lines = (
            (row["image"], row["motivation"], number, int(last[number]))
            for number, row in enumerate(rows)
            if splits[number] == split
        )
        write_list(folder / f"{split}.list", lines)
