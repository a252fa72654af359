"""Greedy suppression of overlapping boxes."""

ctypedef Py_ssize_t index


cdef inline double area(const double* box) noexcept nogil:
    return (box[2] - box[0]) * (box[3] - box[1])


cdef inline double shared_area(const double* a, const double* b) noexcept nogil:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0.0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)


def suppress(
    const double[:, ::1] boxes, const double[::1] scores, const double[::1] evidence, double least,
    double overlap, double inside, double lead, double reach, unsigned char[::1] removed, double[:, ::1] out,
):
    """Write (x0, y0, x1, y1, score) for the boxes that survive and score at least `least`; count them.

    Boxes come best first. A survivor removes those with an IoU above `overlap`, and those with more than
    the share `inside` in it, unless their `evidence` leads its own by `lead`. It becomes the mean of the
    boxes that it overlaps, weighted down to nothing at `reach` below its score.
    """
    cdef index count = 0, i, j, side
    cdef double shared, weight, total
    cdef const double* box
    cdef const double* other
    with nogil:
        for i in range(boxes.shape[0]):
            if count == out.shape[0] or scores[i] < least:
                break
            if removed[i]:
                continue
            box, total = &boxes[i, 0], 1
            for side in range(4):
                out[count, side] = box[side]
            for j in range(i + 1, boxes.shape[0]):
                other = &boxes[j, 0]
                shared = shared_area(box, other)
                if shared > overlap * (area(box) + area(other) - shared):
                    removed[j], weight = True, max(1 - (scores[i] - scores[j]) / reach, 0.0) ** 2
                    total += weight
                    for side in range(4):
                        out[count, side] += weight * other[side]
                elif shared > inside * area(other) and evidence[j] < evidence[i] + lead:
                    removed[j] = True
            for side in range(4):
                out[count, side] /= total
            out[count, 4] = scores[i]
            count += 1
    return count
