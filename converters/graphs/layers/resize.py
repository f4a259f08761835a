"""Image resizing."""

import dataclasses

from converters.graphs.ops import Op

METHODS = {
    "ResizeBilinear": "bilinear",
    "ResizeNearestNeighbor": "nearest",
    "ResizeBicubic": "bicubic",
    "ResizeArea": "area",
}
CONVENTIONS = {
    (False, True): "half-pixel centres",
    (False, False): "TF1's corner sampling",
    (True, False): "align_corners=True",
}


@dataclasses.dataclass(frozen=True)
class Resize:
    op_type: str
    align_corners: bool
    half_pixel_centers: bool

    def __str__(self) -> str:
        convention = CONVENTIONS[self.align_corners, self.half_pixel_centers]
        return f"{METHODS[self.op_type]} resizing with {convention}"


def read_resize(op: Op) -> Resize | None:
    settings = (bool(op.setting(name)) for name in ("align_corners", "half_pixel_centers"))
    return Resize(op.type, *settings) if op.type in METHODS else None
