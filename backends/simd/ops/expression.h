/* Elementwise programs: a few f32 functions, applied block by block in one pass over memory. */
#ifndef TENON_SIMD_OPS_PROGRAM_H
#define TENON_SIMD_OPS_PROGRAM_H

#include "backends/simd/strided.h"

enum { MAX_INPUTS = MAX_OPERANDS - 1, MAX_STEPS = 12 };

/* A map with its parameters. */
typedef struct function {
    map_kind kind;
    float p, q;
} function;

static inline void apply(const function *f, float *out, const float *a, const float *b,
                         int64_t count) {
    simd.isa.map[f->kind](out, a, b, count, f->p, f->q);
}

/* Values are numbered: the inputs from 0, and the steps' results from MAX_INPUTS. */
typedef struct instruction {
    function function;
    int a, b;
} instruction;

typedef struct program {
    int input_count, step_count;
    instruction steps[MAX_STEPS];     /* the last gives the output */
    quant_params codes[MAX_OPERANDS]; /* of the output, then the inputs, where those are bytes */
} program;

/* Gives the number of the new step's result. */
static inline int program_add(program *code, function f, int a, int b) {
    code->steps[code->step_count] = (instruction){f, a, b};
    return MAX_INPUTS + code->step_count++;
}

/* Inputs are broadcast to the output, and may be the output itself. */
void program_run(const tn_job *job, const program *code, const tn_operand *out,
                 const tn_operand *const *inputs);

/* The function of an elementwise operator whose inputs are all operands of it, and their number.
 * Gives 0 for any other operator. */
int function_of(const tn_op *op, const tn_attr *attrs, int attr_count, function *f);

/* An attribute among those of a node or job, or else its default. */
const tn_attr *attribute_of(const tn_op *op, const tn_attr *attrs, int count, const char *name);

#endif
