"""Move attributes between faces, and write the result as one picture.

Usage: python -m tf2.dnagan.predict --mode=swap --swap_list=Bangs --input=FACE --target=FACE [flags]
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from lockstep_common import cli, console
from lockstep_common.dnagan.reporting import tile, write_picture
from lockstep_common.dnagan.settings import EditOptions, Settings
from lockstep_common.formats.guard import SOFTWARE, check_output_file, guarded, holding, note_inputs
from lockstep_common.formats.images import read_rgb
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import Array
from tf2.startup import load_tensorflow

Decode = Callable[[Array], Array]
"""Maps one code to its image."""


@dataclasses.dataclass(frozen=True)
class Face:
    image: Array
    code: Array


def swap(decode: Decode, source: Face, target: Face, piece: Array) -> Array:
    """Returns the input, the target, the input with the target's piece, and the target without it.

    A piece is 1 on its channels of the code and 0 on the others.
    """
    given = decode(_with_piece(source.code, piece, target.code))
    taken = decode(_with_piece(target.code, piece, 0))
    return tile([[source.image, target.image, given, taken]])


def interpolation(decode: Decode, source: Face, target: Face, piece: Array, frames: int) -> Array:
    """Returns the input, and then frames in which the target's piece fades in."""
    shares = np.arange(1, frames + 1) / frames
    codes = (_with_piece(source.code, piece, share * target.code) for share in shares)
    return tile([[source.image, *map(decode, codes)]])


def interpolation2(
    decode: Decode,
    source: Face,
    targets: Sequence[Face],
    pieces: Sequence[Array],
    size: Sequence[int],
) -> Array:
    """Downwards the first piece becomes the first target's, and rightwards the second likewise."""

    def face_at(down: float, right: float) -> Array:
        code = source.code
        for share, target, piece in zip((down, right), targets, pieces, strict=True):
            code = _with_piece(code, piece, (1 - share) * source.code + share * target.code)
        return decode(code)

    return _grid(face_at, size, [source.image, targets[1].image, targets[0].image, None])


def matrix(
    decode: Decode, source: Face, targets: Sequence[Face], piece: Array, size: Sequence[int]
) -> Array:
    """Returns the input with a bilinear blend of the pieces of four targets, given in reading
    order.
    """

    def face_at(down: float, right: float) -> Array:
        shares = np.outer([1 - down, down], [1 - right, right]).ravel()
        blend = np.tensordot(shares, [target.code for target in targets], axes=1)
        return decode(_with_piece(source.code, piece, blend))

    return _grid(face_at, size, [target.image for target in targets])


def _with_piece(code: Array, piece: Array, donor: Array | float) -> Array:
    return np.where(piece > 0, donor, code).astype(np.float32)


def _grid(
    face_at: Callable[[float, float], Array], size: Sequence[int], corners: Sequence[Array | None]
) -> Array:
    """Lays out the faces between two white columns, which show the given images at the corners."""
    downs, rights = (np.linspace(0, 1, count) for count in size)
    faces = [[face_at(down, right) for right in rights] for down in downs]
    white = np.full_like(faces[0][0], 255)
    rows = [[white, *row, white] for row in faces]
    for (row, column), image in zip([(0, 0), (0, -1), (-1, 0), (-1, -1)], corners, strict=True):
        rows[row][column] = white if image is None else image
    return tile(rows)


@guarded()
def predict(settings: Settings, options: EditOptions) -> Path:
    """Writes the picture, and returns its path."""
    options.check()
    files = (Path(options.input), *options.target_files)
    note_inputs(*files)
    check_output_file(options.output_file, options.force, holding(SOFTWARE.encode()))
    photos = [np.asarray(read_rgb(file)) for file in files]
    settings.select_gpus()
    load_tensorflow()
    from tf2.dnagan.editor import Editor

    editor = Editor(settings)
    pieces = editor.generator.pieces[options.pieces(editor.settings.attributes)]

    def face(photo: Array) -> Face:
        images = editor.resize(photo)[np.newaxis]
        return Face(images[0].numpy(), editor.generator.encoder(images)[0].numpy())

    def decode(code: Array) -> Array:
        return editor.generator.decoder(code[np.newaxis])[0].numpy()

    source, *targets = map(face, photos)
    write_picture(options.output_file, _edit(options, decode, source, targets, pieces))
    return options.output_file


def _edit(
    options: EditOptions,
    decode: Decode,
    source: Face,
    targets: Sequence[Face],
    pieces: Array,
) -> Array:
    together = pieces.sum(axis=0)
    if options.mode == "swap":
        return swap(decode, source, targets[0], together)
    if options.mode == "interpolation":
        return interpolation(decode, source, targets[0], together, options.num)
    if options.mode == "interpolation2":
        return interpolation2(decode, source, targets, list(pieces), options.size)
    return matrix(decode, source, targets, together, options.size)


def main(arguments: list[str]) -> None:
    options, output, settings = cli.read(arguments, __doc__, EditOptions, OutputOptions, Settings)
    picture = predict(settings, options)
    if output.json:
        console.say_json({"picture": picture})
    else:
        console.say(f"Wrote {picture}")


if __name__ == "__main__":
    cli.launch(main)
