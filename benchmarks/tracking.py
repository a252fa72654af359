"""The tracker beside OpenCV's CSRT and KCF, and dlib's, on one thread.

As a script, it scores them on the videos in FASTCF_DATA/videos. Decoding is not timed.
"""

import argparse
import itertools
import os
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import cv2
import dlib
import numpy as np

import fastcf
from fastcf import metrics

from . import inputs
from .answers import require, require_found
from .timing import Case, threads

# Each of these starts a tracker, and returns a function from a frame to (box, found).


def start_fastcf(frame, box):
    tracker = fastcf.Tracker().init(frame, box)

    def update(frame):
        result = tracker.update(frame)
        return result.box, result.found

    return update


def start_opencv(create, frame, box):
    x0, y0, x1, y1 = (round(edge) for edge in box)
    tracker = create()
    tracker.init(frame, (x0, y0, x1 - x0, y1 - y0))

    def update(frame):
        nonlocal box
        found, (x, y, width, height) = tracker.update(frame)
        if found:  # otherwise it gives no box, and is scored on its last one, as fastcf is
            box = (x, y, x + width, y + height)
        return box, found

    return update


def start_dlib(frame, box):
    x0, y0, x1, y1 = box
    tracker = dlib.correlation_tracker()
    tracker.start_track(frame, dlib.drectangle(x0, y0, x1 - 1, y1 - 1))

    def update(frame):
        tracker.update(frame)
        place = tracker.get_position()
        return (place.left(), place.top(), place.right() + 1, place.bottom() + 1), True  # it has no such flag

    return update


TRACKERS = {
    "fastcf": start_fastcf,
    "CSRT": partial(start_opencv, cv2.TrackerCSRT_create),
    "KCF": partial(start_opencv, cv2.TrackerKCF_create),
    "dlib": start_dlib,
}


def as_input(name, frame):
    """The frame in the order of colours that this tracker expects."""
    return cv2.cvtColor(frame, cv2.COLOR_RGB2BGR) if name in ("CSRT", "KCF") else frame


def one_frame(width, height, peer):
    """A face of 80x100 pixels, in an image that sways."""
    image = inputs.real_image(width + 12, height + 12)
    shifts = (0, 3, 6, 9, 6, 3)
    frames = [image[shift : shift + height, shift : shift + width].copy() for shift in shifts]
    face = (180, 70, 260, 170)  # in the last frame

    @cache
    def running(name):
        own = [as_input(name, frame) for frame in frames]
        return zip(itertools.cycle(shifts), map(TRACKERS[name](own[-1], face), itertools.cycle(own)))

    def verify(answer):
        """The box must stay on the face through a whole sway, and sway with it."""
        errors = []
        for shift, (box, found) in [answer, *itertools.islice(running("fastcf"), len(shifts))]:
            truth = np.add(face, shifts[-1] - shift)
            require_found(box if found else [], truth[None])
            errors.append(box - truth)
        require(np.ptp(errors, axis=0).max() < max(shifts) / 2, "fastcf's box does not move with the face")

    return Case(lambda: next(running("fastcf")), {peer: lambda: next(running(peer))}, None, verify)


CASES = {
    "Tracker.update": {
        f"{width}x{height}, {peer}": partial(one_frame, width, height, peer)
        for width, height, peer in ((640, 480, "CSRT"), (640, 480, "KCF"), (640, 480, "dlib"), (3840, 2160, "CSRT"))
    }
}


class Run(NamedTuple):
    """One tracker on one video. The first frame counts, with the box that was given."""

    truth: np.ndarray
    boxes: np.ndarray
    found: np.ndarray
    seconds: float  # of all its updates


def run(name, frames, truth):
    update = TRACKERS[name](as_input(name, frames[0]), truth[0])
    results = [(truth[0], True)]
    seconds = 0.0
    for frame in frames[1:]:
        frame = as_input(name, frame)
        start = time.perf_counter()
        results.append(update(frame))
        seconds += time.perf_counter() - start
    boxes, found = zip(*results, strict=True)
    return Run(truth, np.array(boxes, float), np.array(found, bool), seconds)


def table_row(name, runs):
    auc = [metrics.success_auc(each.boxes, each.truth) for each in runs]
    precision = np.mean([metrics.center_precision(each.boxes, each.truth) for each in runs])
    iou = np.concatenate([metrics.track_iou(each.boxes, each.truth) for each in runs])
    found = np.concatenate([each.found for each in runs])
    updates = np.array([len(each.boxes) - 1 for each in runs])
    milliseconds = 1e3 * np.array([each.seconds for each in runs])
    cells = [
        f"{np.mean(auc):.3f} ({min(auc):.3f})",
        f"{precision:.3f}",
        f"{milliseconds.sum() / updates.sum():.2f} ({max(milliseconds / updates):.2f})",
        percentage(found[iou > 0.5]),
        percentage(~found[iou == 0]),
    ]
    return f"| {name} | {' | '.join(cells)} |"


def percentage(flags):
    return f"{flags.mean():.1%}" if len(flags) else "no such frame"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trackers", nargs="+", choices=TRACKERS, default=list(TRACKERS))
    parser.add_argument("--frames", type=int, help="use only the first so many frames of each video")
    parser.add_argument("--reverse", action="store_true", help="play the videos backwards")
    options = parser.parse_args()
    order = slice(None, None, -1 if options.reverse else 1)
    runs = {name: [] for name in options.trackers}
    for path in sorted(Path(os.environ["FASTCF_DATA"], "videos").glob("*.mp4")):
        from fastcf.io import read_video  # late, so that `make compare` can load this file for older commits

        frames = list(itertools.islice(read_video(path), options.frames))
        truth = np.loadtxt(path.with_suffix(".csv"), delimiter=",", skiprows=1)[: len(frames)]
        with threads(1):
            for name in runs:
                runs[name].append(run(name, frames[order], truth[order]))
    print(f"fastcf {fastcf.__version__}, {fastcf.simd_variant()}; in brackets, the worst video\n")
    print("| Tracker | Success AUC | Centre within 20 px | ms a frame | Found where IoU > 0.5 | Lost where IoU = 0 |")
    print("|---" * 6 + "|")
    for name in runs:
        print(table_row(name, runs[name]))


if __name__ == "__main__":
    main()
