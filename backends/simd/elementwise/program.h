/* A program: an expression lowered to steps that each have a micro-kernel. */
#ifndef TENON_SIMD_ELEMENTWISE_PROGRAM_H
#define TENON_SIMD_ELEMENTWISE_PROGRAM_H

#include "backends/simd/elementwise/convert.h"
#include "backends/simd/ops/expression.h"

/* A slot holds a tile of one value. The inputs have the first, then come the constants, and steps
 * share the rest. */
enum {
    MAX_CONSTANTS = 24,
    MAX_STEPS = 80,
    MAX_TEMPORARIES = 24,
    FIRST_CONSTANT_SLOT = TN_EXPRESSION_INPUTS,
    FIRST_TEMPORARY_SLOT = FIRST_CONSTANT_SLOT + MAX_CONSTANTS,
    SLOTS = FIRST_TEMPORARY_SLOT + MAX_TEMPORARIES
};

typedef enum step_kind {
    STEP_MAP,
    STEP_SELECT,
    STEP_CHECK_DIVISOR, /* of bools, which are all to be true; it writes nothing */
    STEP_QUANTIZE,
    STEP_DEQUANTIZE,
    STEP_QUANTIZED_ADD,
    STEP_LOOK_UP
} step_kind;

typedef struct step {
    uint8_t kind;
    uint8_t out, in[3]; /* slots; an operand that is not used repeats the first */
    uint8_t shift;      /* the size_shift of the result */
    union {
        struct {
            map_kernel *kernel;
            double p, q;
        };
        quant_params quantization[3];
        const uint8_t *table; /* [256] */
    };
} step;

typedef struct program {
    int input_count, constant_count, temporary_count, step_count;
    bool overflowed;  /* it is not to be run */
    unsigned inputs;  /* a bit for each input that is read */
    unsigned filled;  /* and for each constant */
    int result;       /* its slot, which is the last step's if there are steps */
    tn_dtype dtype;   /* the result's */
    int widest_shift; /* the largest size_shift of any value */
    int cost;         /* of an element, in quarters of an f32's copy */
    uint8_t shifts[FIRST_TEMPORARY_SLOT];
    uint64_t constants[MAX_CONSTANTS]; /* each in its own dtype, in the first bytes */
    step steps[MAX_STEPS];
} program;

/* Lowers an expression, and casts its result to `dtype`. Without instructions, the result is input
 * 0. `inputs` may be NULL; else those of one value are read at once, and become constants. Gives
 * false for an expression that is too long, or that has an unknown function or dtype. */
bool program_compile(program *p, const tn_expression *e, const tn_operand *const *inputs,
                     tn_dtype dtype);

/* Runs it as expression_run does an expression. */
bool program_run(const tn_job *job, const program *p, const tn_operand *out,
                 const tn_operand *const *inputs);

#endif
