"""Pictures of detections, landmarks, filters and curves. Needs the ``plot`` extra.

Every function draws on `ax`, or on a new figure without one, and returns the axes.
Images are drawn in point coordinates, with the first pixel's centre at (0, 0).
"""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastcf._dependencies import require
from fastcf.geometry import as_boxes, as_scored_boxes
from fastcf.io import stretch_to_range
from fastcf.metrics import PrecisionRecall, SuccessCurve

# ruff: noqa: E402
require("matplotlib")

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Rectangle

__all__ = ["curves", "detections", "landmarks", "precision_recall", "response", "success_curve", "template"]

_FOUND_COLOUR = "#ffb000"
_TRUTH_COLOUR = "#00d0ff"
_CLASS_COLOURS = (_FOUND_COLOUR, "#4dffc0", "#ff70e0", "#a0ff4d", "#a0a8ff", "#ff8070", "#ffffff")
_FHOG_CHANNELS = 31
_FHOG_ORIENTATIONS = 9
_MAX_MARKED_POINTS = 12  # short curves get markers, without which a single point would not show


def detections(image: ArrayLike, detections: Any, truth: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw detections and their scores over an image.

    Parameters
    ----------
    image : array_like, shape (H, W) or (H, W, 1|3|4)
        Unsigned integers or floats. All but uint8 are stretched to their own range.
    detections : object or tuple
        An object with ``.boxes`` and ``.scores``, or a ``(boxes, scores)`` pair. If its ``.labels`` hold several
        classes, each is named and has its own colour.
    truth : array_like, shape (n, 4), optional
        True boxes, drawn dashed.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    boxes, scores = as_scored_boxes(detections, "detections")
    true_boxes = as_boxes(truth, "truth")
    ax = _show_image(image, ax)
    for box in true_boxes:
        _draw_box(ax, box, edgecolor=_TRUTH_COLOUR, linestyle="--")
    labels = list(map(str, getattr(detections, "labels", [""] * len(boxes))))
    colours = dict(zip(sorted(set(labels)), cycle(_CLASS_COLOURS), strict=False))
    for box, score, label in zip(boxes, scores, labels, strict=True):
        _draw_box(ax, box, edgecolor=colours[label])
        x, y = np.maximum(box[:2], 0) - 0.5  # Keeps the score in view when the border cuts the box.
        caption = f"{label} {score:.2f}" if len(colours) > 1 else f"{score:.2f}"
        patch = {"facecolor": colours[label], "edgecolor": "none", "pad": 1}
        ax.text(x, y, caption, color="black", fontsize=8, va="top", bbox=patch, clip_on=True, parse_math=False)
    return ax


def landmarks(image: ArrayLike, points: Any, *, ax: Axes | None = None) -> Axes:
    """Draw points over an image.

    Parameters
    ----------
    image : array_like, shape (H, W) or (H, W, 1|3|4)
        Unsigned integers or floats. All but uint8 are stretched to their own range.
    points : array_like, shape (..., 2), or an object with ``.points``
        Points as ``(x, y)``. Those that are NaN are not drawn.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    points = np.asarray(getattr(points, "points", points), dtype=np.float64)
    if points.shape[-1:] != (2,):
        raise ValueError(f"points must have shape (L, 2), got {points.shape}")
    x, y = points.reshape(-1, 2).T
    ax = _show_image(image, ax)
    ax.scatter(x, y, s=24, color=_FOUND_COLOUR, edgecolors="black", linewidths=0.6)
    return ax


def response(response: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a correlation response, with a colour bar and its peak marked.

    Parameters
    ----------
    response : array_like, shape (H, W)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    values = _as_finite(response, "response", ("H", "W"))
    row, column = np.unravel_index(values.argmax(), values.shape)
    ax = _axes(ax)
    ax.figure.colorbar(ax.imshow(values, origin="upper", interpolation="nearest"), ax=ax)
    ax.plot(column, row, "+", color="red", scalex=False, scaley=False)
    return ax


def template(template: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a filter.

    With the 31 channels of `fastcf.fhog`, each cell shows the edges that it favours: a stroke along
    each edge, as bright as its positive weights. Any other filter is drawn as a grid of its channels
    in reading order, red for positive and blue for negative.

    Parameters
    ----------
    template : array_like, shape (K, m, n)
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    weights = _as_finite(template, "template", ("K", "m", "n"))
    ax = _axes(ax)
    if len(weights) == _FHOG_CHANNELS:
        _draw_glyphs(ax, weights)
    else:
        limit = np.abs(weights).max() or 1.0
        ax.imshow(_tile(weights), cmap="RdBu_r", vmin=-limit, vmax=limit, origin="upper")
        ax.set_facecolor("0.4")
    ax.set(xticks=[], yticks=[])
    return ax


def curves(
    curves: Mapping[Any, tuple[ArrayLike, ArrayLike]],
    xlabel: str = "",
    ylabel: str = "",
    logx: bool = False,
    logy: bool = False,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw labelled curves.

    Parameters
    ----------
    curves : mapping
        ``{label: (x, y)}``, with `x` and `y` of shape (n,). Labels are shown as written;
        an empty one stays out of the legend.
    xlabel, ylabel : str
        The names of the axes, shown as written.
    logx, logy : bool
        Whether an axis is logarithmic.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(curves, Mapping):
        raise TypeError(f"curves must be a mapping {{label: (x, y)}}, got {type(curves).__name__}")
    ax = _axes(ax)
    lines = {}
    for label, (x, y) in curves.items():
        marker = "o" if np.size(x) <= _MAX_MARKED_POINTS else ""
        (lines[str(label)],) = ax.plot(x, y, label=str(label), marker=marker, markersize=4)
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if logx:
        ax.set_xscale("log")
    if logy:
        ax.set_yscale("log")
    ax.grid(alpha=0.3)
    _draw_legend(ax, [line for label, line in lines.items() if label])
    return ax


def precision_recall(curve: PrecisionRecall | Mapping[Any, PrecisionRecall], *, ax: Axes | None = None) -> Axes:
    """Draw precision against recall.

    Parameters
    ----------
    curve : PrecisionRecall or mapping
        One result of `fastcf.metrics.precision_recall`, or ``{label: result}``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    labelled = curve if isinstance(curve, Mapping) else {"": curve}
    points = {label: (each.recall, each.precision) for label, each in labelled.items()}
    ax = curves(points, "Recall", "Precision", ax=ax)
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02))
    return ax


def success_curve(curve: SuccessCurve | Mapping[Any, SuccessCurve], *, ax: Axes | None = None) -> Axes:
    """Draw a tracker's success rate against the overlap threshold, with its AUC in the legend.

    Parameters
    ----------
    curve : SuccessCurve or mapping
        One result of `fastcf.metrics.success_curve`, or ``{label: result}``.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    labelled = curve if isinstance(curve, Mapping) else {"AUC": curve}
    points = {f"{label} {each.auc:.3f}": (each.thresholds, each.success_rate) for label, each in labelled.items()}
    ax = curves(points, "IoU threshold", "Success rate", ax=ax)
    ax.set(xlim=(0, 1), ylim=(0, 1.02))
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Callers who bring their own axes never start a GUI backend.

    return pyplot.subplots(layout="constrained")[1]


def _as_finite(value: ArrayLike, name: str, axes: tuple[str, ...]) -> NDArray[np.float64]:
    array = np.asarray(value, dtype=np.float64)
    if array.ndim != len(axes) or array.size == 0:
        raise ValueError(f"{name} must have shape ({', '.join(axes)}) and not be empty, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array


def _displayable(image: ArrayLike) -> NDArray[np.float64]:
    """Return the image as RGB from 0 to 1; 16-bit and float images are stretched to their own range."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "ufb":
        raise TypeError(f"image must hold unsigned integers or floats, got {pixels.dtype}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(f"image must have shape (H, W) or (H, W, 1|3|4), got {pixels.shape}")
    colours = _as_finite(np.atleast_3d(pixels)[..., :3], "image", ("H", "W", "C"))
    if pixels.dtype == np.uint8:
        colours = colours / 255
    elif colours.min() < colours.max():
        colours = stretch_to_range(colours)
    return np.broadcast_to(colours.clip(0, 1), (*pixels.shape[:2], 3))


def _show_image(image: ArrayLike, ax: Axes | None) -> Axes:
    colours = _displayable(image)
    ax = _axes(ax)
    ax.imshow(colours, origin="upper")
    ax.autoscale(False)
    ax.set_axis_off()
    return ax


def _draw_box(ax: Axes, box: NDArray[np.float64], **style: Any) -> None:
    x0, y0, x1, y1 = box - 0.5  # From pixel edges to pixel centres.
    ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, linewidth=1.5, **style))


def _draw_glyphs(ax: Axes, weights: NDArray[np.float64]) -> None:
    rows, columns = weights.shape[1:]
    # Both signs of a gradient and its unsigned channel describe the same edge.
    strength = np.maximum(weights[: 3 * _FHOG_ORIENTATIONS], 0).reshape(3, -1, rows, columns).sum(axis=0)
    orientation, y, x = np.nonzero(strength)
    brightness = strength[orientation, y, x] / strength.max()
    gradient_angle = orientation * np.pi / _FHOG_ORIENTATIONS
    half_edge = 0.45 * np.column_stack([-np.sin(gradient_angle), np.cos(gradient_angle)])
    centres = np.column_stack([x, y])
    strokes = np.stack([centres - half_edge, centres + half_edge], axis=1)
    order = np.argsort(brightness)  # Bright strokes go on top.
    ax.add_collection(
        LineCollection(list(strokes[order]), array=brightness[order], cmap="gray", clim=(0, 1), linewidths=1.2)
    )
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect="equal", facecolor="black")


def _tile(channels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lay channels out in a grid, with a line of NaN between neighbours."""
    count, height, width = channels.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    padded = np.pad(channels, ((0, rows * columns - count), (0, 1), (0, 1)), constant_values=np.nan)
    grid = padded.reshape(rows, columns, height + 1, width + 1).swapaxes(1, 2)
    return grid.reshape(rows * (height + 1), -1)[:-1, :-1]


def _draw_legend(ax: Axes, lines: list[Artist]) -> None:
    """List these lines after whatever the axes held with a label."""
    handles = [handle for handle in ax.get_legend_handles_labels()[0] if handle not in lines] + lines
    if handles:
        # Matplotlib hides labels that begin with "_" and parses "$", so the text is set afterwards.
        legend = ax.legend(handles, ["label"] * len(handles))
        for text, handle in zip(legend.get_texts(), handles, strict=True):
            text.set(text=handle.get_label(), parse_math=False)
