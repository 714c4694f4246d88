/* The stages of the sort that stay within a block, in local memory. The first launch makes the keys
 * from the input, and the last writes the outputs. */
#include "sort.cl"

FUNCTION int unsigned_dtype(int bytes) {
    return bytes == 1 ? TN_U8 : bytes == 2 ? TN_U16 : bytes == 4 ? TN_U32 : TN_U64;
}

/* Keys rise with the values. The two zeros share one, and so do all NaNs, above the rest. */
FUNCTION uint64_t key_of(ARGUMENT const sort_arguments *a, uint64_t bits) {
    uint64_t sign = (uint64_t)1 << (a->bytes * 8 - 1), magnitude = bits & (sign - 1), key = bits;
    if (a->infinity)
        key = magnitude > a->infinity ? ~(uint64_t)0
              : bits & sign           ? sign - magnitude
                                      : sign + magnitude;
    else if (a->is_signed)
        key ^= sign;
    return a->descending ? ~key : key;
}

FUNCTION int locate_in_line(uint32_t line, uint32_t i, uint32_t length, uint32_t inner) {
    return (line / inner * length + i) * inner + line % inner;
}

KERNEL(sort_blocks, sort_arguments) {
    LOCAL_ARRAY uint64_t keys[SORT_BLOCK];
    LOCAL_ARRAY uint32_t indices[SORT_BLOCK];
    uint32_t first = (uint32_t)GROUP_ID * SORT_BLOCK, size = min_int(a.count - first, SORT_BLOCK);
    uint32_t last_run = a.run > 2 ? a.run : min_int(a.padded, SORT_BLOCK);
    int dtype = unsigned_dtype(a.bytes);

    for (uint32_t i = LOCAL_ID; i < size; i += GROUP_SIZE) {
        uint32_t line = (first + i) / a.padded, index = (first + i) % a.padded;
        uint64_t key = ~(uint64_t)0;
        if (a.run > 2) {
            key = AS(uint64_t, BUFFER(3))[first + i];
            index = AS(uint32_t, BUFFER(4))[first + i];
        } else if (index < a.length) {
            key =
                key_of(&a, load(BUFFER(2), dtype, locate_in_line(line, index, a.length, a.inner)));
        }
        keys[i] = key;
        indices[i] = index;
    }
    BARRIER();

    uint32_t run = a.run, distance = min_int(run, SORT_BLOCK) / 2;
    do {
        for (uint32_t n = LOCAL_ID; n < size / 2; n += GROUP_SIZE) {
            uint32_t low = lower_position(n, distance), high = low + distance;
            if (must_swap(first + low, run, a.padded, keys[low], indices[low], keys[high],
                          indices[high])) {
                SWAP(uint64_t, keys, low, high)
                SWAP(uint32_t, indices, low, high)
            }
        }
        BARRIER();
        distance /= 2;
        if (distance == 0) {
            distance = run;
            run *= 2;
        }
    } while (run <= last_run);

    for (uint32_t i = LOCAL_ID; i < size; i += GROUP_SIZE) {
        uint32_t line = (first + i) / a.padded, rank = (first + i) % a.padded;
        if (last_run < a.padded) {
            AS(uint64_t, BUFFER(3))[first + i] = keys[i];
            AS(uint32_t, BUFFER(4))[first + i] = indices[i];
        } else if (rank < a.kept) {
            int to = locate_in_line(line, rank, a.kept, a.inner);
            int from = locate_in_line(line, indices[i], a.length, a.inner);
            store(BUFFER(0), dtype, to, load(BUFFER(2), dtype, from));
            AS(int64_t, BUFFER(1))[to] = indices[i];
        }
    }
}
