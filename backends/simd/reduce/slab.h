/* Kernels that pass over their input several times, with reductions between. They work on a slab:
 * the whole input or, so that the passes meet in the cache, some of its lines at a time.
 *
 * Shapes and strides alone decide how work is cut, so the number of threads changes no result. */
#ifndef TENON_SIMD_REDUCE_SLAB_H
#define TENON_SIMD_REDUCE_SLAB_H

#include "backends/simd/elementwise/formula.h"

enum { SLAB_OPERANDS = 7 };

/* All operands have the rank of the first, and broadcast to it. An absent one has no dtype. */
typedef struct slab {
    const tn_job *job;
    const tn_job *sharing;    /* the job, or NULL if a pass must stay on this thread */
    uint32_t reduced;         /* a bit for each dimension */
    int64_t length;           /* the elements of a line: the product of those dimensions */
    void *partials;           /* for a reduction that threads share */
    const tn_operand *staged; /* NULL, or the input that is first copied to the output */
    scratch memory;
    int operand_count;
    tn_operand operands[SLAB_OPERANDS];
} slab;

/* What a kernel's `data` points to. */
typedef struct slab_kernel {
    void (*lay_out)(slab *s); /* starts the slab, and adds its operands */
    void (*run)(const slab *s);
    int variant;
} slab_kernel;

tn_status reshape_slab_kernel(tn_job *job);
tn_status run_slab_kernel(tn_job *job);

#define SLAB_KERNEL(name, set, names, ...)                                                         \
    KERNEL(.op = (name), .dtypes = (set), .attributes = (names),                                   \
           .flags = ANY_LAYOUT | TN_KERNEL_CASTS, .data = &(const slab_kernel){__VA_ARGS__},       \
           .reshape = reshape_slab_kernel, .run = run_slab_kernel)

static inline int slab_variant(const slab *s) {
    return ((const slab_kernel *)s->job->data)->variant;
}

/* Bits for the dimensions in the attribute "dims", or for all if it is empty; and for "dim". */
uint32_t listed_dims(const tn_job *job);
uint32_t named_dim(const tn_job *job);

/* An input of the output's shape, for a kernel that can work in place. If it has no contiguous runs
 * of `least_run` elements that the output has too, this gives the output, to which it is then
 * copied once and not gathered in every pass. */
const tn_operand *slab_input(slab *s, int input, int64_t least_run);

/* Makes `x` the first operand. */
void slab_start(slab *s, const tn_operand *x, uint32_t reduced);

/* Each adds an operand: one that broadcasts to the first, and may be absent; an output with one
 * element for each line, whether or not it keeps the reduced dimensions; or scratch for one. */
void slab_add(slab *s, const tn_operand *x);
void slab_add_result(slab *s, const tn_operand *out);
void slab_add_statistic(slab *s, tn_dtype dtype);

/* Calls `passes` on slabs that together make `whole`. `cost` is an element's, as for_each_range
 * counts. */
void for_each_slab(const slab *whole, int64_t cost, void (*passes)(const slab *s));

/* Beside the kinds of fold_kind: the place along the line of the first or last true bool. */
#define FOLD_FIRST ((fold_kind)FOLD_KINDS)
#define FOLD_LAST ((fold_kind)(FOLD_KINDS + 1))

/* out = the fold of the formula's values, over the dimensions in which `out` has size 1, divided by
 * `divisor`, which is 1 unless they are floats. The formula's first input has the whole shape.
 * Halves are folded in f32, and sums in a cascade, whose error grows as the logarithm of the
 * length. */
void reduce(const slab *s, fold_kind kind, const formula *f, double divisor, const tn_operand *out);

/* The size of `partials` for an input of so many elements. */
int64_t partials_bytes(int64_t total);

/* reduce of an operand's own values. */
void reduce_operand(const slab *s, fold_kind kind, const tn_operand *x, double divisor,
                    const tn_operand *out);

/* reduce of the first operand's squared distances from `centre`, which may be absent. */
void reduce_squares(const slab *s, const tn_operand *centre, double divisor, const tn_operand *out);

#endif
