# How a job calls a kernel: `int kernel(View* operands, real* precision)`, which returns an outcome; see jobs.py.
# The second argument is NULL. It only lets Cython write one kernel for both types.

cdef enum:
    GO_ON, STOP, REFUSE, OUT_OF_BOUNDS, INTERRUPTED


cdef struct View:
    # An array of up to four axes. A whole number is its `shape[0]`, and a float is a double at `data`.
    char* data
    Py_ssize_t itemsize
    Py_ssize_t shape[4]
    Py_ssize_t strides[4]  # in bytes
