"""Move attributes between faces, and write the result as one picture.

Usage: python -m tf2.dnagan.predict --mode=swap --swap_list=Bangs --input=FACE --target=FACE [flags]
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lockstep_common import cli, console
from lockstep_common.dnagan.pictures import write_picture
from lockstep_common.dnagan.settings import EditOptions, Settings
from lockstep_common.images import read_rgb
from lockstep_common.outputs import check_output_file
from lockstep_common.settings import OutputOptions
from lockstep_common.tensors import Array
from tf2.dnagan import editing
from tf2.startup import load_tensorflow


def predict(settings: Settings, options: EditOptions) -> Path:
    """Writes the picture, and returns its path."""
    options.check()
    check_output_file(options.output_file)
    photos = [np.asarray(read_rgb(file)) for file in (Path(options.input), *options.target_files)]
    settings.select_gpus()
    load_tensorflow()
    from tf2.dnagan.editor import Editor

    editor = Editor(settings)
    pieces = editor.generator.pieces[options.pieces(editor.settings.attributes)]

    def face(photo: Array) -> editing.Face:
        images = editor.resize(photo)[np.newaxis]
        return editing.Face(images[0].numpy(), editor.generator.encoder(images)[0].numpy())

    def decode(code: Array) -> Array:
        return editor.generator.decoder(code[np.newaxis])[0].numpy()

    source, *targets = map(face, photos)
    write_picture(options.output_file, _edit(options, decode, source, targets, pieces))
    return options.output_file


def _edit(
    options: EditOptions,
    decode: editing.Decode,
    source: editing.Face,
    targets: Sequence[editing.Face],
    pieces: Array,
) -> Array:
    together = pieces.sum(axis=0)
    if options.mode == "swap":
        return editing.swap(decode, source, targets[0], together)
    if options.mode == "interpolation":
        return editing.interpolation(decode, source, targets[0], together, options.num)
    if options.mode == "interpolation2":
        return editing.interpolation2(decode, source, targets, list(pieces), options.size)
    return editing.matrix(decode, source, targets, together, options.size)


def main(arguments: Sequence[str]) -> None:
    line = cli.parse(arguments, __doc__, EditOptions, OutputOptions, Settings)
    line.expect()
    picture = predict(line.options(Settings), line.options(EditOptions))
    if line.options(OutputOptions).json:
        console.say_json({"picture": picture})
    else:
        console.say(f"Wrote {picture}")


if __name__ == "__main__":
    cli.launch(main)
