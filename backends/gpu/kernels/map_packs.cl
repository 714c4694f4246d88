/* Elementwise steps, compiled for their operators, dtypes and layouts. map_source.c defines:
 *
 *   WIDTH, ITEMS    a work-item takes ITEMS packs of WIDTH consecutive elements
 *   HAS_TAIL        whether the count need not be a multiple of WIDTH
 *   OPERANDS, CONSTANTS   how many there are; BUFFERS lists the operands' memory
 *   OUTPUTS(X)      X(operand, value, dtype, access, its operand of the walk) for each; INPUTS too
 *   STEPS           the statements that give the other values, v11 and so on */
#include "generated"
#include "map_steps.cl"
#include "packs.cl"

/* Element `i` of those in `words`. */
FUNCTION map_value value_in_words(int dtype, const uint32_t *words, int i) {
    int bytes = dtype_bytes(dtype);
    if (bytes == 8) return (uint64_t)words[2 * i + 1] << 32 | words[2 * i];
    if (is_real(dtype)) return BITS_OF((number)float_in_words(dtype, words, i));
    uint32_t bits = words[i * bytes / 4] >> i * bytes % 4 * 8;
    return wrapped(dtype, dtype == TN_BOOL ? bits & 0xff : bits);
}

FUNCTION void values_to_words(int dtype, const map_value *from, uint32_t *words) {
    int bytes = dtype_bytes(dtype);
    float reals[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) {
        uint32_t bits = (uint32_t)from[i], shift = i * bytes % 4 * 8;
        if (bytes == 8) {
            words[2 * i] = bits;
            words[2 * i + 1] = (uint32_t)(from[i] >> 32);
        } else if (is_real(dtype)) {
            reals[i] = (float)NUMBER_OF(from[i]);
        } else {
            bits &= 0xffffffffu >> (32 - 8 * bytes);
            words[i * bytes / 4] = shift ? words[i * bytes / 4] | bits << shift : bits;
        }
    }
    if (is_real(dtype) && bytes < 8) floats_to_words(dtype, WIDTH, reals, words);
}

/* Where an operand has element `n`. */
FUNCTION int place_of(ARGUMENT const gpu_walk *walk, int access, int layout, uint32_t n) {
    if (access == ACCESS_SCALAR) return 0;
    return access == ACCESS_DENSE ? (int)n : locate_in(walk, 0, WALK_RANK, layout, n);
}

FUNCTION void load_pack(memory base, int dtype, int access, ARGUMENT const gpu_walk *walk,
                        int layout, uint32_t n, map_value *to) {
    int at = place_of(walk, access, layout, n), bytes = dtype_bytes(dtype);
    uint32_t words[2 * WIDTH];
    if (access == ACCESS_DENSE || access == ACCESS_RUN)
        load_words(base + (int64_t)at * bytes, WIDTH * bytes, words);
    UNROLL for (int i = 0; i < WIDTH; i++) {
        if (access == ACCESS_DENSE || access == ACCESS_RUN)
            to[i] = value_in_words(dtype, words, i);
        else if (access == ACCESS_STRIDED)
            to[i] = load_value(base, dtype, at + i * walk->dims[0].strides[layout]);
        else if (access == ACCESS_SCATTERED)
            to[i] = load_value(base, dtype, place_of(walk, access, layout, n + i));
        else
            to[i] = i ? to[0] : load_value(base, dtype, at);
    }
}

/* The host chooses a WIDTH at which the outputs' packs are whole. */
FUNCTION void store_pack(memory base, int dtype, int at, const map_value *from) {
    uint32_t words[2 * WIDTH];
    values_to_words(dtype, from, words);
    store_words(base + (int64_t)at * dtype_bytes(dtype), WIDTH * dtype_bytes(dtype), words);
}

#define REAL_STEP(name, from, to, x, y, z)                                                         \
    real_as(to, real_##name(from, NUMBER_OF(x), NUMBER_OF(y), NUMBER_OF(z)))
#define WHOLE_STEP(name, from, to, x, y, z) whole_as(from, to, whole_##name(from, x, y, z, faults))

FUNCTION void evaluate(ARGUMENT const uint64_t *constants, memory faults, map_value *element) {
#define READ(k, value, dtype, access, layout) const map_value v##value = element[k];
#define WRITE(k, value, dtype, access, layout) element[k] = v##value;
    INPUTS(READ)
    STEPS
    OUTPUTS(WRITE)
}

/* All loads come before all stores: they are then in flight together, and an output may be an
 * input. Past the end, a work-item repeats its first pack. */
FUNCTION void map_packs(const memory *operands, ARGUMENT const gpu_walk *walk,
                        ARGUMENT const uint64_t *constants, memory faults, uint32_t first,
                        uint32_t packs) {
    uint32_t starts[ITEMS];
    map_value values[ITEMS][OPERANDS][WIDTH];
#define LOAD(k, value, dtype, access, layout)                                                      \
    load_pack(operands[k], dtype, access, walk, layout, starts[i], values[i][k]);
#define GATHER(k, value, dtype, access, layout) element[k] = values[i][k][j];
#define SCATTER(k, value, dtype, access, layout) values[i][k][j] = element[k];
#define STORE(k, value, dtype, access, layout)                                                     \
    store_pack(operands[k], dtype, place_of(walk, access, layout, starts[i]), values[i][k]);
    UNROLL for (int i = 0; i < ITEMS; i++) {
        starts[i] = (first + i * GROUP_SIZE < packs ? first + i * GROUP_SIZE : first) * WIDTH;
        INPUTS(LOAD)
    }
    UNROLL for (int i = 0; i < ITEMS; i++) {
        UNROLL for (int j = 0; j < WIDTH; j++) {
            map_value element[OPERANDS];
            INPUTS(GATHER)
            evaluate(constants, faults, element);
            OUTPUTS(SCATTER)
        }
        OUTPUTS(STORE)
    }
}

FUNCTION void map_element(const memory *operands, ARGUMENT const gpu_walk *walk,
                          ARGUMENT const uint64_t *constants, memory faults, uint32_t n) {
#define LOAD_ONE(k, value, dtype, access, layout)                                                  \
    element[k] = load_value(operands[k], dtype, place_of(walk, access, layout, n));
#define STORE_ONE(k, value, dtype, access, layout)                                                 \
    store_value(operands[k], dtype, place_of(walk, access, layout, n), element[k]);
    map_value element[OPERANDS];
    INPUTS(LOAD_ONE)
    evaluate(constants, faults, element);
    OUTPUTS(STORE_ONE)
}

/* The elements past the last whole pack have a group of their own, after the others. */
FUNCTION void map_group(const memory *operands, ARGUMENT const gpu_walk *walk,
                        ARGUMENT const uint64_t *constants, memory faults, uint32_t group,
                        uint32_t count) {
    uint32_t packs = count / WIDTH, start = group * (GROUP_SIZE * ITEMS);
    if (start + LOCAL_ID < packs)
        map_packs(operands, walk, constants, faults, start + LOCAL_ID, packs);
    else if (HAS_TAIL && start >= packs && LOCAL_ID < count % WIDTH)
        map_element(operands, walk, constants, faults, packs * WIDTH + LOCAL_ID);
}
