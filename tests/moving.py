"""Videos of one real picture moving over another, along a known path."""

from functools import cache

import numpy as np
import skimage.data
from PIL import Image


@cache
def _pictures():
    face = Image.fromarray(skimage.data.astronaut()[40:200, 160:290])
    return Image.fromarray(skimage.data.coffee()).resize((480, 320)), face, Image.fromarray(skimage.data.chelsea())


def box_at(x, y, width=52, height=64):
    return np.rint([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def frame_with(box=None, occluder=None):
    """A 480x320 frame with a face in `box`, and a cat over it in `occluder`."""
    background, *pictures = _pictures()
    frame = background.copy()
    for picture, place in zip(pictures, (box, occluder), strict=True):
        if place is not None:
            x0, y0, x1, y1 = map(int, place)
            frame.paste(picture.resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR), (x0, y0))
    return np.array(frame)


def wandering(count):
    return np.array([box_at(120 + 4 * n, 160 + 50 * np.sin(n / 8)) for n in range(count)])
