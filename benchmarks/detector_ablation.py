"""What each of the detector's mechanisms is worth, by held-out AP on the training splits in FASTCF_DATA."""

import sys
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np

import fastcf
from fastcf.models.detector import _first_stage, _layout, _lessons, _projection, _second_stage, _template

from .detection_data import OBJECTS, SPLITS, fit, read

# name -> arguments of Detector, and (settings, field, value) changes
ABLATIONS = {
    "defaults": ({}, []),
    "second stage": ({"refine": False}, []),
    "size prior": ({}, [(_template.SCORING, "size_prior", 0)]),
    "filling gain": ({}, [(_template.SCORING, "filling_gain", 0)]),
    "several templates": ({}, [(_layout.WINDOW, "most_views", 1)]),
    "mining": ({"method": "toeplitz", "refine": True}, []),
    "flips": ({"mirror": False}, []),
    "colour": ({}, [(_second_stage.SECOND_STAGE, "colour_gain", 1)]),
    "scan's share": ({}, [(_second_stage.SECOND_STAGE, "margin_shares", (0.0,))]),
    "own outputs": ({}, [(_second_stage.SECOND_STAGE, "own_lessons", 0)]),
    "extra proposals": ({}, [(_first_stage.FIRST_STAGE, "most_proposals", 1)]),
    "cut objects": ({}, [(_lessons.LESSONS, "cut_share", 0)]),
    "blur and whitening": ({}, [(_projection.PROJECTION, "blur", 0), (_projection.PROJECTION, "whitening", 0)]),
}


def held_out_ap(train, arguments, changes):
    with ExitStack() as stack:
        for settings, field, value in changes:
            stack.enter_context(patch.dict(vars(settings), {field: value}))  # the settings are frozen
        report = fit(fastcf.Detector(**arguments), train).report_
    return np.mean([each["average_precision"] for each in report.values()])


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    sets = {name: read(SPLITS[name][0]) for name in [*OBJECTS, "penn-fudan"]}
    print("| Without | Mean |", " | ".join(sets), "|")
    for name in sys.argv[1:] or ABLATIONS:
        results = [held_out_ap(train, *ABLATIONS[name]) for train in sets.values()]
        print(f"| {name} | {np.mean(results):.3f} |", " | ".join(f"{each:.2f}" for each in results), "|", flush=True)
