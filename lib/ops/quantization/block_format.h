/* GGUF's formats of blocks: their sizes, and their values by ordinary calls. */
#ifndef TENON_LIB_OPS_QUANTIZATION_BLOCK_FORMAT_H
#define TENON_LIB_OPS_QUANTIZATION_BLOCK_FORMAT_H

#include "lib/ops/wrapper.h"

/* Numbers of `bits` each, from byte `offset` of a block. The first `run` lie in the lowest bits of
 * as many bytes, the next `run` in the bits above, and so on until those bytes are full. */
typedef struct bit_field {
    uint8_t offset, bits, run;
} bit_field;

typedef enum group_scales { NO_GROUPS, GROUPS_Q2, GROUPS_Q3, GROUPS_Q4, GROUPS_Q6 } group_scales;

typedef struct block_format {
    char name[7];
    uint8_t bytes;
    int16_t elements;
    bit_field low, high; /* of each code; `high` may have no bits */
    uint8_t zero;        /* the code that stands for 0 */
    uint8_t scale_at;    /* an f16, or for mxfp4 an exponent */
    uint8_t minimum_at;  /* an f16, or 0 for none */
    uint8_t groups;      /* a group_scales: how the parts of a block scale those two */
    uint8_t groups_at;
} block_format;

/* NULL if there is none of that name. */
const block_format *block_format_find(const char *name);

/* u8 [rows, bytes] as f32 [rows, columns]. The sizes must be known. */
tn_tensor *block_format_decode(tn_scope *s, const block_format *format, tn_tensor *rows);

#endif
