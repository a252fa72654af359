# How a job calls a kernel: `int kernel(View* operands) noexcept nogil`, which returns an `Outcome` of jobs.py.

cdef enum:
    GO_ON, STOP, REFUSE


cdef struct View:
    # An array of up to four axes. A whole number is its `shape[0]`, and a float is a double at `data`.
    char* data
    Py_ssize_t itemsize
    Py_ssize_t shape[4]
    Py_ssize_t strides[4]  # in bytes
