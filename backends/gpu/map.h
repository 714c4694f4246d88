/* Elementwise work: code that is built step by step, and run over strided operands. */
#ifndef TENON_GPU_MAP_H
#define TENON_GPU_MAP_H

#include <tenon/expression.h>

#include "backends/gpu/kernels/map_arguments.h"
#include "backends/gpu/operators.h"

/* Runs an expression. Its inputs broadcast to the output, and may be the output itself. */
tn_status gpu_map(const tn_job *job, const tn_expression *e, const tn_operand *output,
                  const tn_operand *const *inputs);

/* map_code.c */

/* What the kernel computes. Code that differs only in its constants has the same listing. */
typedef struct map_listing {
    uint8_t output_count, input_count, constant_count, step_count;
    uint8_t dtypes[MAP_VALUES];
    uint8_t results[MAP_OUTPUTS]; /* the value of each output */
    map_step steps[MAP_STEPS];
} map_listing;

/* How it will be run, which decides from how many elements it is worth compiling. */
typedef enum map_use { USE_ORDINARY, USE_EAGER_CALL, USE_REPLAYED_CHAIN } map_use;

/* It starts as zeros. */
typedef struct map_code {
    map_listing listing;
    bool failed; /* something did not fit, or has no step */
    bool has_f64, has_long_steps, divides_integers;
    map_use use;
    union map_constant {
        double real;
        int64_t whole;
    } constants[MAP_CONSTANTS];
} map_code;

enum { NO_VALUE = -1 };

/* Each adds a value and gives its number. A constant of halves is not rounded. */
int map_input(map_code *code, tn_dtype dtype);
int map_constant(map_code *code, tn_dtype dtype, double value);
int map_element(map_code *code, tn_dtype dtype, const void *element);
int map_cast(map_code *code, tn_dtype dtype, int value);

/* A function whose result has the dtype. It computes in that of `x`, or for `where` of `y`. */
int map_apply(map_code *code, tn_dtype dtype, tn_elementwise f, int x, int y, int z);

/* The same without parameters, and in the dtype of `x`. */
int map_binary(map_code *code, tn_elementwise_kind kind, int x, int y);

int map_fma(map_code *code, int x, int y, int z);

static inline int map_unary(map_code *code, tn_elementwise_kind kind, int x) {
    return map_binary(code, kind, x, NO_VALUE);
}

void map_output(map_code *code, int value);

static inline tn_dtype map_dtype(const map_code *code, int value) {
    return (tn_dtype)code->listing.dtypes[value];
}

map_code map_copy_code(tn_dtype to, tn_dtype from);

/* The constants as the kernels take them. */
void map_encode_constants(const map_code *code, uint64_t *bits);

static inline int map_variant(const map_code *code) {
    return code->has_f64 ? VARIANT_F64 : VARIANT_MIXED;
}

/* elementwise.c: the steps of the operator adam_step, on its seven inputs. */
typedef struct map_adam_options {
    double beta1, beta2, eps, weight_decay;
} map_adam_options;

map_adam_options map_adam_options_of(const tn_job *call);
void map_adam(map_code *code, map_adam_options options, const int *inputs, int results[3]);

/* region.c */

/* Outputs of one shape and then inputs that broadcast to it; or a part of those. The walk is in the
 * order of the first output's memory, so that neighbours write neighbours. Up to WALK_OPERANDS
 * operands are the walk's own. More than that share those, where their strides are the same. */
typedef struct region {
    tn_walk walk;
    int operand_count;
    uint8_t layouts[MAP_OPERANDS]; /* each one's operand of the walk */
    tn_dtype dtypes[MAP_OPERANDS];
    gpu_memory buffers[MAP_OPERANDS];
} region;

/* False if the operands have too many different strides. */
bool region_init(region *whole, const tn_operand *const *outputs, int output_count,
                 const tn_operand *const *inputs, int input_count);

/* Calls `launch` for pieces that together are the region, each small enough for 32-bit offsets. */
typedef tn_status piece_launcher(const tn_job *job, const region *piece, const map_code *code);
tn_status launch_in_pieces(const tn_job *job, const region *whole, piece_launcher *launch,
                           const map_code *code);

/* map.c */

/* All that a compiled kernel's source depends on. */
typedef struct map_form {
    uint8_t width, items, rank, has_tail;
    uint8_t accesses[MAP_OPERANDS], layouts[MAP_OPERANDS];
    map_listing listing;
} map_form;

map_form map_form_of(const tn_job *job, const region *piece, const map_code *code);
int64_t map_groups(const map_form *form, int64_t count);

piece_launcher map_launch_piece;

tn_status map_run(const tn_job *job, const map_code *code, const tn_operand *const *outputs,
                  const tn_operand *const *inputs);

/* map_many.c: map_run for `count` codes with one listing. Their operands follow each other in the
 * two lists. */
tn_status map_run_many(const tn_job *job, const map_code *codes, int count,
                       const tn_operand *const *outputs, const tn_operand *const *inputs);

/* Asks for outputs in the memory order of the first input that has their shape and no repeats. */
void order_like_inputs(tn_job *job, int first_output, int output_count,
                       const tn_operand *const *inputs, int input_count);

/* chain_claim.c: claims all the elementwise nodes that are open and gain by it. */
void claim_chains(tn_scope *s, const tn_matcher *m);

#endif
