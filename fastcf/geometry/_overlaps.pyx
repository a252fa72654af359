"""Intersection over union, and the greedy algorithms that rest on it. Boxes are (n, 4) and C-contiguous."""

cimport cython
from libc.stdlib cimport qsort

ctypedef Py_ssize_t index

cdef struct Box:
    double x0, y0, x1, y1


cdef inline const Box* rows_of(const double[:, ::1] boxes) noexcept nogil:
    return <const Box*> &boxes[0, 0]


include "geometry/_box_tree.pxi"


cdef inline double area(const Box* box) noexcept nogil:
    return (box.x1 - box.x0) * (box.y1 - box.y0)


cdef inline double intersection(const Box* a, const Box* b) noexcept nogil:
    cdef double width = min(a.x1, b.x1) - max(a.x0, b.x0)
    cdef double height = min(a.y1, b.y1) - max(a.y0, b.y0)
    return max(width, 0.0) * max(height, 0.0)


cdef inline double iou(const Box* a, const Box* b) noexcept nogil:
    cdef double common = intersection(a, b)
    return common / (area(a) + area(b) - common)


cdef inline double covered(const Box* a, const Box* b) noexcept nogil:
    """The fraction of `a` that lies inside `b`."""
    return intersection(a, b) / area(a)


def first_invalid(const double[:, ::1] boxes, double limit):
    """The index of the first box that has no area or does not stay strictly within +-`limit`, or -1."""
    cdef const Box* box
    cdef index i
    for i in range(boxes.shape[0]):
        box = rows_of(boxes) + i
        if not (-limit < box.x0 < box.x1 < limit and -limit < box.y0 < box.y1 < limit):
            return i
    return -1


def fill_iou(const double[:, ::1] a, const double[:, ::1] b, double[:, ::1] out):
    cdef index i, j
    with nogil:
        for i in range(a.shape[0]):
            for j in range(b.shape[0]):
                out[i, j] = iou(rows_of(a) + i, rows_of(b) + j)


def fill_covered(const double[:, ::1] a, const double[:, ::1] b, double[:, ::1] out):
    cdef index i, j
    with nogil:
        for i in range(a.shape[0]):
            for j in range(b.shape[0]):
                out[i, j] = covered(rows_of(a) + i, rows_of(b) + j)


cdef int compare_indices(const void* a, const void* b) noexcept nogil:
    return -1 if (<const index*> a)[0] < (<const index*> b)[0] else 1


def order_ties(const double[::1] values, index[::1] order):
    """Where `order` lists equal values, put their indices in rising order."""
    cdef index start = 0, stop
    with nogil:
        for stop in range(1, order.shape[0] + 1):
            if stop == order.shape[0] or values[order[stop]] != values[order[start]]:
                if stop - start > 1:
                    qsort(&order[start], stop - start, sizeof(index), compare_indices)
                start = stop


def keep_greedily(
    const double[:, ::1] boxes, const index[::1] labels, double max_iou, index[::1] order, unsigned char[::1] removed
):
    """Visit the boxes in `order`, move the survivors to its front, and count them. `labels` may be None."""
    cdef BoxTree tree = BoxTree(boxes)
    cdef bint one_class = labels is None
    cdef index count = 0, rank, i, j, k
    with nogil:
        for rank in range(order.shape[0]):
            i = order[rank]
            if removed[i]:
                continue
            order[count] = i
            count += 1
            for k in range(tree.search(&tree.boxes[i])):
                j = tree.found[k]
                if one_class or labels[i] == labels[j]:
                    removed[j] |= iou(&tree.boxes[i], &tree.boxes[j]) > max_iou
    return count


def suppress(
    const double[:, ::1] boxes, const double[::1] scores, const double[::1] evidence, double least,
    double overlap, double inside, double lead, double reach, unsigned char[::1] removed, double[:, ::1] out,
):
    """Write (x0, y0, x1, y1, score) for the boxes that survive and score at least `least`; count them.

    Boxes come best first. A survivor removes those with an IoU above `overlap`, and those with more than
    the fraction `inside` in it, unless their `evidence` leads its own by `lead`. It becomes the mean of the
    boxes that it overlaps, weighted down to nothing at `reach` below its score.
    """
    cdef BoxTree tree = BoxTree(boxes)
    cdef index count = 0, i, j, k, side
    cdef double weight, total
    with nogil:
        for i in range(boxes.shape[0]):
            if count == out.shape[0] or scores[i] < least:
                break
            if removed[i]:
                continue
            total = 1
            for side in range(4):
                out[count, side] = boxes[i, side]
            for k in range(tree.search(&tree.boxes[i])):
                j = tree.found[k]
                if j <= i:
                    continue
                if iou(&tree.boxes[i], &tree.boxes[j]) > overlap:
                    removed[j] = True
                    weight = max(1 - (scores[i] - scores[j]) / reach, 0.0) ** 2
                    total += weight
                    for side in range(4):
                        out[count, side] += weight * boxes[j, side]
                elif covered(&tree.boxes[j], &tree.boxes[i]) > inside and evidence[j] < evidence[i] + lead:
                    removed[j] = True
            for side in range(4):
                out[count, side] /= total
            out[count, 4] = scores[i]
            count += 1
    return count


def match_greedily(
    const double[:, ::1] found, const double[:, ::1] truth, double min_iou, unsigned char[::1] taken,
    index[::1] claims,
):
    """Let each of `found` in turn claim the free box of `truth` that it overlaps most; -1 stands for none."""
    cdef BoxTree tree = BoxTree(truth)
    cdef index i, j, k, best
    cdef double overlap, best_overlap
    with nogil:
        for i in range(found.shape[0]):
            best = -1
            best_overlap = min_iou
            for k in range(tree.search(rows_of(found) + i)):
                j = tree.found[k]
                if taken[j]:
                    continue
                overlap = iou(rows_of(found) + i, &tree.boxes[j])
                if overlap > best_overlap or (overlap == best_overlap and j > best):  # the last wins, as in COCO
                    best = j
                    best_overlap = overlap
            claims[i] = best
            if best >= 0:
                taken[best] = True


def mark_inside(const double[:, ::1] boxes, const double[:, ::1] regions, double fraction, unsigned char[::1] inside):
    """Mark the boxes that have at least `fraction`, which is above 0, inside one region."""
    cdef BoxTree tree = BoxTree(regions)
    cdef index i, k
    with nogil:
        for i in range(boxes.shape[0]):
            for k in range(tree.search(rows_of(boxes) + i)):
                inside[i] |= covered(rows_of(boxes) + i, &tree.boxes[tree.found[k]]) >= fraction
