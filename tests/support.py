"""Inputs and checks that the tests share."""

import functools
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import skimage.data

# (K, rows, columns): even, odd, prime and 1-wide, with K on both sides of the SIMD widths.
SHAPES = [
    (1, 1, 1),
    (1, 6, 4),
    (2, 5, 7),
    (3, 4, 9),
    (3, 7, 2),
    (4, 1, 6),
    (5, 11, 1),
    (31, 3, 4),
    (64, 2, 3),
]

# (first argument, second argument, result)
DTYPES = [
    (np.float32, np.float32, np.float32),
    (np.float32, np.float64, np.float64),
    (np.float64, np.float32, np.float64),
    (np.int64, np.float32, np.float64),
]

TOLERANCE = {np.float32: 1e-4, np.float64: 1e-8}


def assert_close(actual, expected, tolerance=1e-8):
    """Equal shapes, and no error above `tolerance` times the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    bound = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False)


def assert_channels_close(actual, expected, tolerance):
    """Each channel against its own scale."""
    assert np.shape(actual) == np.shape(expected)
    for channel, wanted in zip(actual, expected, strict=True):
        assert_close(channel, wanted, tolerance)


def layouts(array, folder):
    """Equal arrays that lie differently in memory."""
    read_only = array.copy()
    read_only.flags.writeable = False
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, array)
    return [
        array.copy(),
        np.array(array, order="F"),
        np.flip(np.flip(array).copy()),
        np.repeat(array, 2, axis=-1)[..., ::2],
        read_only,
        np.load(path, mmap_mode="r"),
    ]


def assert_layout_is_irrelevant(function, arrays, folder, tolerance=1e-8):
    """Every layout gives the same result, and no input changes."""
    expected = function(*(array.copy() for array in arrays))
    for variants in zip(*(layouts(array, folder) for array in arrays), strict=True):
        assert_close(function(*variants), expected, tolerance)
        for variant, array in zip(variants, arrays, strict=True):
            np.testing.assert_array_equal(variant, array)


def assert_threads_equal_serial(function, inputs):
    """Also shows that a later call leaves earlier results alone."""
    expected = [function(each).copy() for each in inputs]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(function, [*inputs] * 4))
    for result, wanted in zip(results, expected * 4, strict=True):
        np.testing.assert_array_equal(result, wanted)


def spoiled(array, value=np.nan):
    """A copy with one value replaced: the last, which vector loops are likeliest to miss."""
    copy = array.copy()
    copy.flat[-1] = value
    return copy


@functools.cache
def image_channels():
    """FHOG maps of real images, float32. Their channels are nearly dependent."""
    import fastcf

    names = ["astronaut", "coffee", "chelsea", "camera", "coins"]
    return [fastcf.fhog(getattr(skimage.data, name)()) for name in names]


def random_covariance(rng, channels, m, n):
    """A positive definite stationary covariance, correlated across channels and both axes."""
    noise = rng.normal(size=(channels, m + 12, n + 13))
    mixed = noise + 0.6 * np.roll(noise, (1, 1, 1), axis=(0, 1, 2)) + 0.3 * np.roll(noise, -1, axis=2)
    return naive.stationary_covariance([mixed], (m, n))


def run_python(code, *arguments, **options):
    """What the code prints in a new process, which must end well."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
