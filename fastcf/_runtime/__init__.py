"""What every layer stands on: checks, memory, threads, progress, SIMD dispatch and compiled jobs."""

from fastcf._runtime._runner import Varying
from fastcf._runtime.blas import single_threaded_blas
from fastcf._runtime.checks import (
    MAX_BYTES,
    MAX_PIXELS,
    MAX_VALUE,
    check_finite,
    check_magnitude,
    check_memory,
    check_values,
    finite_result,
    flag,
    number,
    numeric,
    one_of,
    plane_shape,
    precision,
    refuse_masked,
    transpose_advice,
    whole_number,
)
from fastcf._runtime.feature_settings import same_features
from fastcf._runtime.forks import after_fork, hold_across_forks
from fastcf._runtime.jobs import Job, Outcome, compiled, forget_plans, planner
from fastcf._runtime.memory import CACHE_LINE, aligned, cached_property, ceil_div, frozen, round_up
from fastcf._runtime.operands import Operand, Part, numbers, views
from fastcf._runtime.progress_bars import batches, map_with_progress, progress
from fastcf._runtime.simd import SimdModule, simd_variant
from fastcf._runtime.threads import get_num_threads, run_each, run_ranges, serial, set_num_threads, stream, threads_for

__all__ = [
    "CACHE_LINE",
    "MAX_BYTES",
    "MAX_PIXELS",
    "MAX_VALUE",
    "Job",
    "Operand",
    "Outcome",
    "Part",
    "SimdModule",
    "Varying",
    "after_fork",
    "aligned",
    "batches",
    "cached_property",
    "ceil_div",
    "check_finite",
    "check_magnitude",
    "check_memory",
    "check_values",
    "compiled",
    "finite_result",
    "flag",
    "forget_plans",
    "frozen",
    "get_num_threads",
    "hold_across_forks",
    "map_with_progress",
    "number",
    "numbers",
    "numeric",
    "one_of",
    "plane_shape",
    "planner",
    "precision",
    "progress",
    "refuse_masked",
    "round_up",
    "run_each",
    "run_ranges",
    "same_features",
    "serial",
    "set_num_threads",
    "simd_variant",
    "single_threaded_blas",
    "stream",
    "threads_for",
    "transpose_advice",
    "views",
    "whole_number",
]
