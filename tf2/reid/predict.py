"""Find each query's ten closest gallery images, and draw them.

Usage: python -m tf2.reid.predict --checkpoint=CHECKPOINT --dataset_dir=SETS [flags] [IMAGE...]

The queries are the image files or, without any, the query set.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from lockstep_common import cli, console
from lockstep_common.formats.guard import guarded
from lockstep_common.formats.images import readable_images
from lockstep_common.formats.outputs import staged_folder
from lockstep_common.reid.evaluation import check_finite
from lockstep_common.reid.program import PROGRAM
from lockstep_common.reid.ranking import PICTURES, Ranking, rank_and_draw
from lockstep_common.reid.settings import RankingOptions, Settings
from lockstep_common.runs.settings import OutputOptions
from lockstep_common.tensors import Array
from tf2.startup import load_tensorflow


@guarded()
def predict(
    settings: Settings, paths: Sequence[str | Path] = (), options: RankingOptions | None = None
) -> list[Ranking]:
    options = options or RankingOptions()
    options.require("output")
    paths = readable_images(paths, options.skip_bad)
    earlier = [PICTURES.replace("*", "[0-9]" * 4)]
    with staged_folder(Path(options.output), force=options.force, outdates=earlier) as folder:
        load_tensorflow()
        from tf2.reid.describer import Describer

        describer = Describer(PROGRAM.checkpoint_to_use(settings), settings)

        def describe(pixels: Array) -> dict[str, Array]:
            found = {name: value.numpy() for name, value in describer(pixels).items()}
            check_finite(describer.prefix, *found.values())
            return found

        return rank_and_draw(describe, paths, describer.settings, options, folder)


def _row(ranking: Ranking) -> tuple[str, ...]:
    uncertainty = "" if ranking.uncertainty is None else f"{ranking.uncertainty:.3f}"
    identities = " ".join(str(neighbour.identity) for neighbour in ranking.neighbours)
    return ranking.query, uncertainty, identities, ranking.picture


def main(arguments: list[str]) -> None:
    line = cli.parse(arguments, __doc__, RankingOptions, OutputOptions, Settings)
    options = line.options(RankingOptions)
    rankings = predict(line.options(Settings), line.words, options)
    if line.options(OutputOptions).json:
        console.say_json([dataclasses.asdict(ranking) for ranking in rankings])
    else:
        headers = ("query", "uncertainty", "closest identities", "picture")
        console.say(console.table(map(_row, rankings), headers))
    console.notice(f"Wrote the pictures to {options.output}.")


if __name__ == "__main__":
    cli.launch(main)
