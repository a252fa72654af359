"""Every benchmark of a call: call -> work -> how to build its `Case`."""

from . import batch_cases, correlation_cases, filter_cases, image_cases, kernel_cases, model_cases, tracking

CASES = kernel_cases.CASES | filter_cases.CASES | correlation_cases.CASES | image_cases.CASES | model_cases.CASES
CASES |= batch_cases.CASES | tracking.CASES
