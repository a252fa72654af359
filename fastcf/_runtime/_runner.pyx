"""Runs the jobs that `jobs.py` records, without the GIL."""

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset

from numpy import dtype as as_dtype, empty, ndarray, uint8

include "_runtime/_views.pxi"

cdef extern from "Python.h":
    int PyErr_CheckSignals()
    void* PyErr_Occurred()
    unsigned long PyThread_get_thread_ident()

ctypedef Py_ssize_t index
ctypedef int (*Kernel)(View*, void*) noexcept nogil

cdef enum:
    CALL = 0, LOOP, REPEAT  # kinds of step
    NOWHERE = 0, SCRATCH, OWN_SCRATCH, FIRST_ARGUMENT  # what an operand's address counts from
    MOST_ARGUMENTS = 24, MOST_OPERANDS = 16, MOST_LOOPS = 12, MOST_CUTS = 6
    FIRST_VARYING = FIRST_ARGUMENT + MOST_ARGUMENTS
    CACHE_LINE = 64
    SIGNAL_MICROSECONDS = 30_000
    KEPT_SCRATCH_BYTES = 64 << 20


cdef struct Cut:  # keeps `length` items of an axis, from `step` times a loop's counter on
    index axis, loop, step, length


cdef struct Operand:
    View view
    index base, cut_count
    Cut cuts[MOST_CUTS]


cdef struct Step:
    index kind
    index size  # in steps, with those of its body
    index target  # a call's kernel, or the threads that may share a loop
    index first_operand, operand_count
    Cut cut  # that a loop makes of its one operand


cdef struct Run:
    const Operand* operands
    char* scratch
    char* own_scratch
    View arguments[MOST_ARGUMENTS]
    double numbers[MOST_ARGUMENTS]
    index count, own_bytes, failure
    bint handles_signals
    double last_check


cdef struct Frame:  # where one thread is in a run
    Run* run
    index member
    index counters[MOST_LOOPS]  # the first is always 1, for cuts that stay in one place


include "_runtime/_team.pxi"

cdef list spare_scratch = []  # fresh memory costs a page fault every microsecond
cdef double shared_time = 0


cdef inline void resolve(Frame* frame, const Operand* operand, View* view) noexcept nogil:
    cdef index i, start
    cdef const Cut* cut
    view[0] = frame.run.arguments[operand.base - FIRST_VARYING] if operand.base >= FIRST_VARYING else operand.view
    if operand.base == SCRATCH:
        view.data += <size_t> frame.run.scratch
    elif operand.base == OWN_SCRATCH:
        view.data += <size_t> frame.run.own_scratch + frame.member * frame.run.own_bytes
    elif FIRST_ARGUMENT <= operand.base < FIRST_VARYING:
        view.data = frame.run.arguments[operand.base - FIRST_ARGUMENT].data
    for i in range(operand.cut_count):
        cut = &operand.cuts[i]
        start = frame.counters[cut.loop] * cut.step
        view.data += start * view.strides[cut.axis]
        view.shape[cut.axis] = max(min(view.shape[cut.axis] - start, cut.length), 0)


cdef void check_signals(Run* run) noexcept nogil:
    if run.handles_signals and not run.failure and has_passed(run.last_check, SIGNAL_MICROSECONDS):
        with gil:
            if PyErr_CheckSignals():  # its exception stays set until the run has ended
                atomic_swap(&run.failure, INTERRUPTED, IN_ORDER)
        run.last_check = microseconds()


cdef int run_piece(Frame* frame, const Step* loop, index piece) noexcept nogil:
    if frame.member == 0 and piece:
        check_signals(frame.run)
    frame.counters[loop.cut.loop] = piece
    return atomic_load(&frame.run.failure, IN_ORDER) or run_steps(frame, loop + 1, loop + loop.size)


cdef int run_loop(Frame* frame, const Step* loop, index length) noexcept nogil:
    global shared_time
    cdef index pieces = (length + loop.cut.step - 1) // loop.cut.step, piece
    cdef double start
    if loop.target > 1:
        start = microseconds()
        if share_loop(frame, loop, pieces):
            shared_time += microseconds() - start
            return frame.run.failure
    for piece in range(pieces):
        if run_piece(frame, loop, piece) != GO_ON:
            break
    return atomic_load(&frame.run.failure, IN_ORDER)


cdef int run_steps(Frame* frame, const Step* step, const Step* end) noexcept nogil:
    cdef View views[MOST_OPERANDS]
    cdef index i
    cdef int outcome = GO_ON
    while step < end and outcome == GO_ON:
        for i in range(step.operand_count):
            resolve(frame, &frame.run.operands[step.first_operand + i], &views[i])
        if step.kind == CALL:
            outcome = (<Kernel> step.target)(views, NULL)
            if outcome > STOP:
                atomic_swap(&frame.run.failure, outcome, IN_ORDER)
        elif step.kind == REPEAT:
            while run_piece(frame, step, 1) == GO_ON:
                pass
            outcome = frame.run.failure
        else:
            outcome = run_loop(frame, step, views[0].shape[step.cut.axis])
        step += step.size
    return outcome


cdef View view_of(value) except *:
    """Of an array, which the caller keeps alive, or of the numbers below a whole number."""
    cdef Py_buffer buffer
    cdef View view = View(NULL, 1, [0, 0, 0, 0], [1, 0, 0, 0])
    if type(value) is int:
        view.shape[0] = value
        return view
    PyObject_GetBuffer(value, &buffer, PyBUF_STRIDES)
    view.data, view.itemsize = <char*> buffer.buf, buffer.itemsize
    for axis in range(min(buffer.ndim, 4)):
        view.shape[axis], view.strides[axis] = buffer.shape[axis], buffer.strides[axis]
    PyBuffer_Release(&buffer)
    return view


cdef class Varying:
    """Marks an array whose shape, or a whole number whose value, a job must not be planned for."""

    cdef readonly object value

    def __cinit__(self, value):
        self.value = value


cdef int bind(Run* run, arguments, list key) except -1:
    """Give the run what a plan leaves open, and add to `key` all that a plan may depend on."""
    cdef View* view
    for value in arguments:
        assert run.count < MOST_ARGUMENTS
        view = &run.arguments[run.count]
        if isinstance(value, tuple):
            key.append(type(value))
            bind(run, value, key)
            key.append(...)
            continue
        if isinstance(value, ndarray):
            view[0] = view_of(value)
            key.append(((<char*> view.shape)[: 2 * sizeof(view.shape)], value.dtype))
        elif isinstance(value, float):
            run.numbers[run.count] = value
            view.data = <char*> &run.numbers[run.count]
            key.append(float)
        elif type(value) is Varying:
            value = (<Varying> value).value
            view[0] = view_of(value)
            key.append(int if type(value) is int else (value.ndim, value.dtype))
        else:
            key.append(value)
            continue
        run.count += 1
    return 0


cdef int raise_pending() except -1:
    return -1


def run_job(dict programs, plan, threads, tuple arguments):
    """Run the program for these arguments, which ``plan(key, arguments)`` makes if there is none."""
    cdef Run run
    cdef Frame frame
    cdef list key = [threads]
    cdef index sharers, scratch_bytes
    cdef bytes steps, operands
    run.count = run.failure = 0
    bind(&run, arguments, key)
    program = programs.get(tuple(key)) or plan(tuple(key), arguments)
    steps, operands, sharers, scratch_bytes, run.own_bytes, _ = program
    cdef index size = scratch_bytes + sharers * run.own_bytes
    scratch = spare_scratch.pop() if spare_scratch and size <= KEPT_SCRATCH_BYTES else ()
    if len(scratch) < size:
        scratch = aligned((size,), uint8)
    run.scratch = view_of(scratch).data
    run.own_scratch, run.operands = run.scratch + scratch_bytes, <const Operand*> <const char*> operands
    run.handles_signals, run.last_check = PyThread_get_thread_ident() == team.main_thread, microseconds()
    frame.run, frame.member, frame.counters[0] = &run, 0, 1
    cdef const Step* first = <const Step*> <const char*> steps
    cdef const Step* end = first + len(steps) // sizeof(Step)
    grow_team(sharers)
    with nogil:
        atomic_add(&team.jobs, 1, IN_ORDER)
        run_steps(&frame, first, end)
        atomic_add(&team.jobs, -1, IN_ORDER)
    if PyErr_Occurred() != NULL:
        raise_pending()
    if len(scratch) * (len(spare_scratch) + 1) <= KEPT_SCRATCH_BYTES:
        spare_scratch.append(scratch)
    if run.failure == OUT_OF_BOUNDS:
        raise IndexError("a kernel went out of bounds")
    return run.failure == GO_ON


def aligned(shape, dtype):
    """A new array that starts on a cache line, so that no vector straddles two."""
    dtype = as_dtype(dtype)
    size = dtype.itemsize
    for length in shape:
        size *= length
    memory = empty(size + CACHE_LINE, uint8)
    return ndarray(shape, dtype, memory, -<index> view_of(memory).data & (CACHE_LINE - 1))


def address(array):
    return <size_t> view_of(array).data


def shared_seconds():
    """How long the team has worked so far."""
    return shared_time / 1e6
