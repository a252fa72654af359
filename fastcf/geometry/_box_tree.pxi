# Finding the boxes that meet a given one, without looking at them all.

from libc.stdlib cimport free, malloc

cdef enum:
    LEAF_SIZE = 16

cdef struct Node:
    Box bounds
    index start, stop  # its boxes, as a range of the tree's entries
    index after  # the next node that is not one of its descendants

cdef struct Entry:
    double centre[2]
    index box


cdef inline Box enclosing(Box a, Box b) noexcept nogil:
    a.x0, a.y0 = min(a.x0, b.x0), min(a.y0, b.y0)
    a.x1, a.y1 = max(a.x1, b.x1), max(a.y1, b.y1)
    return a


cdef inline bint meet(const Box* a, const Box* b) noexcept nogil:
    return (a.x0 < b.x1) & (b.x0 < a.x1) & (a.y0 < b.y1) & (b.y0 < a.y1)


cdef index partition(Entry* entries, index count) noexcept nogil:
    """Halve the longer side of the centres' extent. Move the entries of the first half forward, and count them."""
    cdef double low[2]
    cdef double high[2]
    cdef index i, axis, ahead = 0
    cdef Entry entry
    for axis in range(2):
        low[axis] = high[axis] = entries[0].centre[axis]
    for i in range(1, count):
        for axis in range(2):
            low[axis] = min(low[axis], entries[i].centre[axis])
            high[axis] = max(high[axis], entries[i].centre[axis])
    axis = 0 if high[0] - low[0] >= high[1] - low[1] else 1
    cdef double middle = 0.5 * low[axis] + 0.5 * high[axis]
    for i in range(count):
        # Always swapping spares a branch that would be mispredicted half the time.
        entry = entries[i]
        entries[i] = entries[ahead]
        entries[ahead] = entry
        ahead += entry.centre[axis] < middle
    return ahead


@cython.final
cdef class BoxTree:
    """A bounding volume hierarchy over `boxes`, which must outlive it. Nodes are in depth-first order."""

    cdef const Box* boxes
    cdef Entry* entries
    cdef Node* nodes
    cdef index node_count
    cdef index* found  # the result of the last search

    def __init__(self, const double[:, ::1] boxes):
        cdef index count = boxes.shape[0], i
        self.boxes = rows_of(boxes)
        self.entries = <Entry*> malloc((count + 1) * sizeof(Entry))
        self.nodes = <Node*> malloc((2 * count + 1) * sizeof(Node))
        self.found = <index*> malloc((count + 1) * sizeof(index))
        if self.entries == NULL or self.nodes == NULL or self.found == NULL:
            raise MemoryError()
        with nogil:
            for i in range(count):
                self.entries[i].centre[0] = 0.5 * self.boxes[i].x0 + 0.5 * self.boxes[i].x1
                self.entries[i].centre[1] = 0.5 * self.boxes[i].y0 + 0.5 * self.boxes[i].y1
                self.entries[i].box = i
            if count:
                self.add_node(0, count)

    def __dealloc__(self):
        free(self.entries)
        free(self.nodes)
        free(self.found)

    cdef Box add_node(self, index start, index stop) noexcept nogil:
        """Add the subtree of entries `start:stop`, and return its bounds."""
        cdef Node* node = &self.nodes[self.node_count]
        cdef index middle = start, i
        cdef Box bounds
        self.node_count += 1
        if stop - start > LEAF_SIZE:
            middle += partition(self.entries + start, stop - start)
        if start < middle < stop:
            bounds = self.add_node(start, middle)
            bounds = enclosing(bounds, self.add_node(middle, stop))
        else:
            bounds = self.boxes[self.entries[start].box]
            for i in range(start + 1, stop):
                bounds = enclosing(bounds, self.boxes[self.entries[i].box])
        node.bounds = bounds
        node.start, node.stop = start, stop
        node.after = self.node_count
        return bounds

    cdef index search(self, const Box* box) noexcept nogil:
        """Put the indices of the boxes that overlap `box` in `found`, in no order, and count them."""
        cdef index at = 0, count = 0, i, other
        cdef const Node* node
        while at < self.node_count:
            node = &self.nodes[at]
            if not meet(box, &node.bounds):
                at = node.after
                continue
            at += 1
            if node.after == at:  # a leaf
                for i in range(node.start, node.stop):
                    other = self.entries[i].box
                    self.found[count] = other
                    count += meet(box, &self.boxes[other])
        return count
