/* Finding, reading and writing single elements of any dtype, at any alignment.
 *
 * `at` counts elements from the operand's first: a sum of indices times strides or, in a contiguous
 * operand, simply the element's number. */
#ifndef TENON_BACKENDS_REFERENCE_ELEMENTS_H
#define TENON_BACKENDS_REFERENCE_ELEMENTS_H

#include <string.h>
#include <tenon/plugin.h>

static inline bool is_float(tn_dtype dtype) { return tn_dtype_in(dtype, TN_DTYPES_FLOAT); }

static inline int64_t element_count(const tn_operand *x) { return tn_dims_product(&x->shape); }

/* In bytes; 0 for the dtypes that are smaller. */
static inline size_t element_size(const tn_operand *x) {
    static const uint8_t sizes[] = {
        [TN_BOOL] = 1, [TN_I8] = 1,  [TN_I16] = 2, [TN_I32] = 4, [TN_I64] = 8,
        [TN_U8] = 1,   [TN_U16] = 2, [TN_U32] = 4, [TN_U64] = 8, [TN_F16] = 2,
        [TN_BF16] = 2, [TN_F32] = 4, [TN_F64] = 8,
    };
    return x->dtype <= TN_F64 ? sizes[x->dtype] : (size_t)tn_dtype_bits(x->dtype) / 8;
}

/* Any element, converted as tn_to would: to or from `*value`, of a dtype of whole bytes. The four
 * functions after these do the usual conversions without a call. */
void load_as(const tn_operand *x, int64_t at, void *value, tn_dtype dtype);
void store_as(const tn_operand *y, int64_t at, const void *value, tn_dtype dtype);

/* An input's element, which may be misaligned, and an output's, which is not. */
#define READ(type, x, at)                                                                          \
    (*(type *)memcpy(&(type){0}, (const char *)(x)->data + (size_t)(at) * sizeof(type),            \
                     sizeof(type)))
#define WRITE(type, y, at, value) (((type *)(y)->data)[at] = (type)(value))

static inline double load_real(const tn_operand *x, int64_t at) {
    double value;
    switch (x->dtype) {
    case TN_F32: return READ(float, x, at);
    case TN_F64: return READ(double, x, at);
    case TN_F16: return tn_f16_to_float(READ(uint16_t, x, at));
    case TN_BF16: return tn_bf16_to_float(READ(uint16_t, x, at));
    case TN_BOOL: return READ(uint8_t, x, at) != 0;
    default: load_as(x, at, &value, TN_F64); return value;
    }
}

static inline void store_real(const tn_operand *y, int64_t at, double value) {
    switch (y->dtype) {
    case TN_F32: WRITE(float, y, at, value); break;
    case TN_F64: WRITE(double, y, at, value); break;
    case TN_BOOL: WRITE(uint8_t, y, at, value != 0); break;
    default: store_as(y, at, &value, TN_F64);
    }
}

/* Exact for integers and bools. A u64 keeps its bits, and so may look negative. */
static inline int64_t load_integer(const tn_operand *x, int64_t at) {
    int64_t value;
    switch (x->dtype) {
    case TN_BOOL: return READ(uint8_t, x, at) != 0;
    case TN_I8: return READ(int8_t, x, at);
    case TN_U8: return READ(uint8_t, x, at);
    case TN_I16: return READ(int16_t, x, at);
    case TN_U16: return READ(uint16_t, x, at);
    case TN_I32: return READ(int32_t, x, at);
    case TN_U32: return READ(uint32_t, x, at);
    case TN_I64:
    case TN_U64: return READ(int64_t, x, at);
    default: load_as(x, at, &value, TN_I64); return value;
    }
}

/* Keeps the low bits; a bool becomes true for anything but 0. */
static inline void store_integer(const tn_operand *y, int64_t at, int64_t value) {
    switch (y->dtype) {
    case TN_BOOL: WRITE(uint8_t, y, at, value != 0); break;
    case TN_I8:
    case TN_U8: WRITE(uint8_t, y, at, value); break;
    case TN_I16:
    case TN_U16: WRITE(uint16_t, y, at, value); break;
    case TN_I32:
    case TN_U32: WRITE(uint32_t, y, at, value); break;
    case TN_I64:
    case TN_U64: WRITE(uint64_t, y, at, value); break;
    default: store_as(y, at, &value, TN_I64);
    }
}

/* Moves one element between operands of the same dtype, bit for bit. */
static inline void move_element(const tn_operand *y, int64_t to, const tn_operand *x,
                                int64_t from) {
    switch (element_size(x)) {
    case 1: WRITE(uint8_t, y, to, READ(uint8_t, x, from)); break;
    case 2: WRITE(uint16_t, y, to, READ(uint16_t, x, from)); break;
    case 4: WRITE(uint32_t, y, to, READ(uint32_t, x, from)); break;
    case 8: WRITE(uint64_t, y, to, READ(uint64_t, x, from)); break;
    default: store_real(y, to, load_real(x, from)); /* a double holds every sub-byte value */
    }
}

/* The same for `count` elements that lie side by side in both, of a dtype of whole bytes. */
static inline void move_elements(const tn_operand *y, int64_t to, const tn_operand *x, int64_t from,
                                 int64_t count) {
    size_t size = element_size(x);
    memmove((char *)y->data + (size_t)to * size, (const char *)x->data + (size_t)from * size,
            (size_t)count * size);
}

/* Integer arithmetic that wraps round, as PyTorch's does; C leaves signed overflow undefined. */
static inline int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}
static inline int64_t wrapping_sub(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}
static inline int64_t wrapping_mul(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* For the condition of a long loop with cheap iterations: false soon after the job is cancelled. A
 * loop with costly ones asks tn_job_cancelled each time. What is left unwritten will not be
 * used. */
static inline bool goes_on(const tn_job *job, int64_t iteration) {
    return iteration % 256 != 0 || !tn_job_cancelled(job);
}

/* tn_convert, which a cancellation cuts short. Elements that keep their dtype keep their bits. */
void convert_elements(const tn_job *job, void *to, tn_dtype to_dtype, const void *from,
                      tn_dtype from_dtype, int64_t count);

/* A position in a shape. Every position, in row-major order:
 *     for (position p = first_position(&shape); p.valid; next_position(&p)) ... */
typedef struct position {
    const tn_dims *shape;
    int64_t index[TN_MAX_RANK];
    int64_t number; /* how many came before */
    bool valid;
    const tn_job *job; /* if not NULL, the positions end early once it is cancelled */
} position;

position first_position(const tn_dims *shape);
position first_job_position(const tn_job *job, const tn_dims *shape);

static inline void next_position(position *p) {
    p->number++;
    if (p->job && !goes_on(p->job, p->number)) p->valid = false;
    for (int d = p->shape->rank - 1; d >= 0; d--) {
        if (++p->index[d] < p->shape->size[d]) return;
        p->index[d] = 0;
    }
    p->valid = false;
}

/* Where x[index[0], index[1], ...] is. */
static inline int64_t locate(const tn_operand *x, const int64_t *index) {
    int64_t at = 0;
    for (int d = 0; d < x->shape.rank; d++) at += index[d] * x->strides[d];
    return at;
}

/* The elements that differ only in their index along one dimension. Rank 0 is one line of one. */
typedef struct line {
    int64_t start;
    int64_t stride;
    int64_t length;
} line;

/* Lines along `dim` (not negative) are numbered in row-major order of the other dimensions, so
 * operands that agree in those agree in their lines' numbers. */
int64_t line_count(const tn_operand *x, int dim);
line line_of(const tn_operand *x, int dim, int64_t number);

/* Where the line's element `i` is. */
static inline int64_t along(line l, int64_t i) { return l.start + i * l.stride; }

/* The last dimension, or 0 for rank 0. */
static inline int last_dim(const tn_operand *x) { return x->shape.rank ? x->shape.rank - 1 : 0; }

/* The job's attribute "dim", counted from the front of its first input. */
int job_dim(const tn_job *job);

#endif
