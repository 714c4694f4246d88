/* The weight of quantized_linear or quantized_embedding, and its packed form. The layout of that is
 * in block_ukernel.h. Floats are packed likewise, with one panel to a strip. */
#ifndef TENON_SIMD_QUANT_BLOCK_MATRIX_H
#define TENON_SIMD_QUANT_BLOCK_MATRIX_H

#include "backends/simd/gemm/layer.h"

/* A weight's operands, in the operators' order. */
enum { MATRIX_CODES, MATRIX_SCALES, MATRIX_ZERO_POINTS, MATRIX_OPERANDS };

typedef struct block_matrix {
    _Atomic int64_t owners;
    int64_t rows, columns;
    int64_t row_bytes; /* before packing */
    tn_dtype dtype;
    int64_t block_size; /* where scales are an operand, else 0 */
    block_form form;
    int words_at, small_at; /* in a block before packing */
    bool is_float;
    float_layout floats;
    int width, strip; /* the rows of a panel, and of a strip */
    int64_t blocks, panel_bytes;

    /* A constant weight is packed piece by piece, so that a large one is never held twice. */
    struct matrix_piece {
        struct block_matrix *matrix;
        layer *memory;
    } * pieces;
    int64_t piece_count, piece_strips;
} block_matrix;

/* Fills in all but `owners` and the pieces. Gives false for a weight that the kernels cannot take,
 * or whose sizes are not known. */
bool matrix_describe(block_matrix *m, const char *format, int64_t block_size,
                     const tn_operand *const *operands);

static inline bool matrix_takes_rounding(const block_matrix *m, int64_t round_to) {
    return round_to != (m->is_float ? TN_I8 : TN_BF16);
}

/* One with an owner, and nothing else set; NULL on failure. */
block_matrix *matrix_new(tn_scope *s);
void matrix_release(void *matrix);

static inline int64_t matrix_strips(const block_matrix *m) { return divide_up(m->rows, m->strip); }

static inline int64_t matrix_strip_bytes(const block_matrix *m) {
    return mul_sat(m->panel_bytes, m->strip / m->width);
}

static inline char *matrix_strip(const block_matrix *m, int64_t index) {
    return (char *)m->pieces[index / m->piece_strips].memory->weights +
           index % m->piece_strips * matrix_strip_bytes(m);
}

static inline char *matrix_panel_of(const block_matrix *m, int64_t row) {
    return matrix_strip(m, row / m->strip) + row % m->strip / m->width * m->panel_bytes;
}

static inline int64_t matrix_expanded_words(const block_matrix *m) {
    const int64_t groups = m->blocks * m->form.tiles * (m->form.has_halves ? 2 : 1);
    return m->is_float ? 0 : mul_sat(groups, expanded_group_vectors(&m->form) * m->width);
}

/* Packs `count` rows from `first` into the first lanes of a panel, and clears the others. */
void matrix_pack_panel(const block_matrix *m, const tn_operand *const *operands, int64_t first,
                       int64_t count, char *panel);
void matrix_pack_strip(const block_matrix *m, const tn_operand *const *operands, int64_t index,
                       char *strip);

/* The codes of a packed row, as they were before packing. */
void matrix_unpack_row(const block_matrix *m, int64_t row, void *out);

/* `count` rows of one panel of integers, as floats. `panel` and `expanded` are room for those. */
void matrix_read_rows(const block_matrix *m, const tn_operand *const *operands, int64_t row,
                      int64_t count, char *panel, float *expanded, float *out);

/* Sets up the pieces, and tells `store` of them unless it is NULL. False on failure. */
bool matrix_reserve(tn_scope *s, block_matrix *m, weight_store *store);

/* In `prepare`: packs all the pieces of the matrix, whose operands are the job's from `first` on.
 */
tn_status matrix_pack(tn_job *job, block_matrix *m, int first);

/* A kernel's `accepts`, for a job whose weight follows its first input. */
bool accepts_matrix(const tn_job *job);

#endif
