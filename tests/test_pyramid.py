"""A pyramid as a collection: iteration, pickling and printing."""

import pickle
from functools import partial

import numpy as np
import pytest
from scenes import assert_same, edges, flags

from fastcf import Detector, Pyramid

IMAGES, BOXES = flags(4)


@pytest.mark.parametrize(("shape", "cells"), [((60, 170), [5, 10, 20]), ((170, 59), [5, 10]), ((14, 90), [])])
def test_iteration_runs_from_the_image_s_own_size_to_three_cells(rng, shape, cells):
    pyramid = Pyramid(rng.random(shape), scale_step=2)
    assert [level.cell for level in pyramid] == cells
    assert len(pyramid) == len(cells)
    assert all(level is pyramid.level(index) for index, level in enumerate(pyramid))


def test_a_fine_pyramid_reaches_its_last_level():
    pyramid = Pyramid(np.zeros((700, 800), np.uint8), cell_size=1, scale_step=1.01)
    assert len(pyramid) > 501
    assert pyramid.level(len(pyramid) - 1).channels.shape == (31, 3, 3)


@pytest.mark.parametrize("features", ["fhog", edges, partial(edges)], ids=["fhog", "function", "partial"])
def test_a_pickled_pyramid_serves_a_detector(features):
    pyramid = Pyramid(IMAGES[0], features, 4, 1.3)
    pyramid.level(1).channels[0, 0, 0] = 0.125
    restored = pickle.loads(pickle.dumps(pyramid))
    assert restored.level(1).channels[0, 0, 0] == 0.125
    detector = Detector("toeplitz", features=features, cell_size=4).fit(IMAGES, BOXES)
    assert_same(detector.detect(restored, 0), detector.detect(pyramid, 0))


def test_pyramids_and_levels_print_in_one_line():
    pyramid = Pyramid(IMAGES[0], scale_step=2)
    assert repr(pyramid) == "<Pyramid: 4 levels of a 120x160 image, features='fhog', cell_size=5, scale_step=2>"
    assert repr(pyramid.level(1)) == "<Level: 31 channels of 12x16 cells, each 10 pixels a side>"
