/* Running a program on one thread, a tile at a time, with all its values in the first-level
 * cache. */
#ifndef TENON_SIMD_ELEMENTWISE_EVALUATE_H
#define TENON_SIMD_ELEMENTWISE_EVALUATE_H

#include "backends/simd/elementwise/program.h"

enum { EVALUATOR_BYTES = 48 << 10 };

/* A matrix of each input: element (r, c) of input i is offsets[i] + r * row_strides[i] +
 * c * column_strides[i] elements from its start. */
typedef struct tile {
    int64_t rows, columns;
    const int64_t *offsets, *row_strides, *column_strides;
} tile;

typedef struct evaluator {
    const program *program;
    const void *inputs[TN_EXPRESSION_INPUTS];
    bool divided_by_zero;
    char *slots[SLOTS];

    /* Where an input is not contiguous, its buffer, and the matrix that this holds. */
    struct {
        char *buffer;
        const void *first;
        int64_t rows, columns;
    } gathered[TN_EXPRESSION_INPUTS];
    _Alignas(64) char memory[EVALUATOR_BYTES];
} evaluator;

/* The elements of a tile whose widest value takes about `bytes`, or fewer if the evaluator has no
 * room for so many. It is a multiple of 64. */
int64_t tile_capacity(const program *p, int64_t bytes);

/* For tiles of up to `capacity` elements. Larger ones will do if they use no buffer: if their
 * inputs are contiguous, there are no constants, and a single step writes to the caller's memory.
 */
void evaluator_start(evaluator *ev, const program *p, const void *const *inputs, int64_t capacity);

/* Gives the result as a contiguous matrix: in `out` unless that is NULL, and else wherever it lies,
 * until the next call. `out` may be an input. */
const void *evaluate(evaluator *ev, const tile *t, void *out);

#endif
