"""What follows the filters: a robust fit of the shape to their peaks, then the stages of regression."""

from typing import Any, NamedTuple

import numpy as np

from fastcf._runtime import whole_number
from fastcf.models._stored import check_array
from fastcf.models.landmarks._shape import SHAPE, ShapeModel, into_boxes, out_of_boxes
from fastcf.models.landmarks._stages import STAGES, features, patches_at
from fastcf.models.landmarks._views import View


class Refinement(NamedTuple):
    """The fields of `refinement_`, for L points and S stages of D features."""

    mean: np.ndarray  # of the `ShapeModel`
    modes: np.ndarray
    spreads: np.ndarray  # (L,): the median held-out error of each filter, in box sides
    reference: np.ndarray  # (L,) complex
    projections: np.ndarray  # (S, L, patch_length, P)
    weights: np.ndarray  # (S, 2L, D)
    intercepts: np.ndarray  # (S, 2L)

    def refined(self, view: View, box: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """From the (L,) complex peaks of one object to its points, both in the image."""
        fitted = ShapeModel(self.mean, self.modes).robust_fit(into_boxes(peaks[None], box[None]), self.spreads)
        shapes = view.from_image(out_of_boxes(fitted, box[None]))
        stages = zip(STAGES.scales, self.projections, self.weights, self.intercepts, strict=False)
        for scale, projection, weights, intercept in stages:
            patches = patches_at([view.pixels], shapes[None], self.reference, scale)
            x = features(patches.gradients, patches.deformations, projection)
            shapes = patches.moved(np.einsum("nd,td->nt", x, weights) + intercept)  # BLAS would start its own threads
        return view.to_image(shapes[0])


def check_refinement(state: dict[str, Any], n_points: int) -> None:
    """Raise ValueError unless these could be the fields of a `Refinement`."""
    mean, modes, spreads, reference, projections, weights, intercepts = Refinement(**state)
    n_coordinates = 2 * n_points
    check_array("mean", mean, np.float64, (n_coordinates,))
    check_array("modes", modes, np.float64, (n_coordinates, min(n_coordinates, SHAPE.modes)))
    check_array("spreads", spreads, np.float64, (n_points,))
    check_array("reference", reference, np.complex128, (n_points,), limit=n_points**0.5)
    shape = check_array("projections", projections, np.float32, (None, n_points, STAGES.patch_length, None))
    n_stages = whole_number("the number of stages", shape[0], most=len(STAGES.scales))
    n_components = whole_number("the number of components", shape[-1], most=STAGES.patch_length + 2)
    check_array("weights", weights, np.float32, (n_stages, n_coordinates, n_points * n_components + n_coordinates))
    check_array("intercepts", intercepts, np.float32, (n_stages, n_coordinates))
