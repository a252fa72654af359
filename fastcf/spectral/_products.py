"""Products of spectra."""

from fastcf._runtime.jobs import Job, Operand
from fastcf.spectral._fftw import steps
from fastcf.spectral._layout import by_problem


def conjugate_products(
    job: Job,
    x: Operand,
    v: Operand,
    out: Operand,
    inner: int,
    transpose_x: bool = False,
    transpose_out: bool = False,
    problems: int = 1,
) -> None:
    """At each frequency, ``out[g, r] = sum over j of x[g, j] conj(v[r, j])``, where j runs to `inner`.

    The planes of each problem are its matrix in C order, or its transpose if so marked. `x` and `out` have one type.
    The sums have the type of `v`, which may be wider.
    """
    x, v, out = (by_problem(each, problems) for each in (x, v, out))
    with job.shared(x, 0.05 * x.size * v.shape[1] / inner) as blocks:
        flags = transpose_x, transpose_out
        job.call(steps.kernel("products", v.dtype), x[blocks], v[blocks], out[blocks], inner, *flags)
