/* What gather and scatter share: where the indexed tensor has the element that goes with element
 * `n` of the walk. If the index is out of range, that is reported and the place is -1. */
FUNCTION int locate_indexed(ARGUMENT const index_arguments *a, memory indices, memory faults,
                            uint32_t n) {
    int64_t index = AS(int64_t, indices)[locate(&a->walk, 2, n)], size = a->size;
    if (index < size && index >= (a->wraps ? -size : 0))
        return locate(&a->walk, 1, n) + (int)(index < 0 ? index + size : index) * a->stride;
    report_fault(faults, FAULT_INDEX, index, a->size);
    return -1;
}
