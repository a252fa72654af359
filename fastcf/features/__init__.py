"""From images to channels: the two HOGs, crops, resampling, extractors and the pyramid."""

from fastcf.features._colours import COLOUR_CELL_SIZE, ColourCells, colour_cells
from fastcf.features._crop import crop
from fastcf.features._extractors import (
    Extractor,
    Features,
    as_extractor,
    check_channels,
    copy_channels,
    extractor_name,
    mirror_fhog,
)
from fastcf.features._hog import (
    FHOG_CHANNELS,
    FHOG_MIRROR,
    MAX_BLOCK_SIZE,
    MAX_CELL_SIZE,
    dense_hog,
    dense_hog_of_each,
    fhog,
)
from fastcf.features._images import as_image, checked_values, image_view, pixel_array
from fastcf.features._pyramid import CELL_SIZE, SCALE_STEP, Level, Pyramid, TransientPyramid, centred_grid
from fastcf.features._resampling import Octaves, grey_crop

__all__ = [
    "CELL_SIZE",
    "COLOUR_CELL_SIZE",
    "FHOG_CHANNELS",
    "FHOG_MIRROR",
    "MAX_BLOCK_SIZE",
    "MAX_CELL_SIZE",
    "SCALE_STEP",
    "ColourCells",
    "Extractor",
    "Features",
    "Level",
    "Octaves",
    "Pyramid",
    "TransientPyramid",
    "as_extractor",
    "as_image",
    "centred_grid",
    "check_channels",
    "checked_values",
    "colour_cells",
    "copy_channels",
    "crop",
    "dense_hog",
    "dense_hog_of_each",
    "extractor_name",
    "fhog",
    "grey_crop",
    "image_view",
    "mirror_fhog",
    "pixel_array",
]
