"""Products of spectra."""

from fastcf._runtime import Job, Operand
from fastcf.spectral._dispatch import steps


def conjugate_products(
    job: Job,
    x: Operand,
    v: Operand,
    out: Operand,
    inner: int,
    *,
    transpose_x: bool = False,
    transpose_out: bool = False,
) -> None:
    """At each frequency, ``out[g, r] = sum over j of x[g, j] conj(v[r, j])``, where j runs to `inner`.

    The planes of each array are its matrix in C order, or its transpose if so marked. `x` and `out` have one type.
    The sums have the type of `v`, which may be wider.
    """
    with job.shared(x) as blocks:
        flags = int(transpose_x), int(transpose_out)
        job.call(steps.KERNELS["conjugate_products"], x[blocks], v[blocks], out[blocks], inner, *flags)
