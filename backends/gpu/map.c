/* Elementwise operators, as formulas for the kernel `map`. */
#include "backends/gpu/map.h"

#include <string.h>

static void add_step(formula *f, int op, int source, bool swapped) {
    f->overflowed |= f->step_count == MAP_STEPS;
    if (!f->overflowed)
        f->steps[f->step_count++] = (map_step){(uint8_t)op, (uint8_t)source, swapped, false};
}

void formula_step(formula *f, int op, int source) {
    if (op != OP_LOAD || source != SOURCE_RESULT) add_step(f, op, source, false);
}

void formula_round(formula *f) {
    if (f->step_count > 0) f->steps[f->step_count - 1].rounds = f->dtype != TN_F32;
}

int formula_constant(formula *f, double value) {
    uint64_t bits = number_bits(f->dtype, value);
    int index = 0;
    while (index < f->constant_count && f->constants[index] != bits) index++;
    f->overflowed |= index == MAP_CONSTANTS;
    if (index == f->constant_count && !f->overflowed) f->constants[f->constant_count++] = bits;
    return SOURCE_CONSTANT + index;
}

static void add_binary(formula *f, int op, int first, int second) {
    bool swapped = second == SOURCE_RESULT && first != SOURCE_RESULT;
    if (!swapped) formula_step(f, OP_LOAD, first);
    add_step(f, op, swapped ? first : second, swapped);
}

static void add_unary(formula *f, int op, int source) {
    formula_step(f, OP_LOAD, source);
    formula_step(f, op, SOURCE_RESULT);
}

void formula_apply(formula *f, const tn_job *call, const int sources[MAX_SOURCES]) {
    int op = job_kind(call), first = sources[0], second = sources[1], third = sources[2];
    switch (op) {
    case FORMULA_CLAMP:
        if (second == SOURCE_ABSENT)
            formula_step(f, OP_LOAD, first);
        else
            add_binary(f, OP_MAXIMUM, first, second);
        if (third != SOURCE_ABSENT) formula_step(f, OP_MINIMUM, third);
        break;
    case OP_CHOOSE:
        formula_step(f, OP_TEST, first);
        add_binary(f, op, second, third);
        break;
    case FORMULA_NOT:
        add_binary(f, OP_XOR, first, formula_constant(f, f->dtype == TN_BOOL ? 1 : -1));
        break;
    case FORMULA_ISNAN: add_unary(f, OP_NE, first); break;
    case OP_GELU: add_unary(f, tn_job_int(call, "approximate") ? OP_GELU_TANH : op, first); break;
    case OP_LEAKY_RELU:
        add_binary(f, op, first, formula_constant(f, tn_job_float(call, "negative_slope")));
        break;
    default:
        if (second == SOURCE_ABSENT)
            add_unary(f, op, first);
        else
            add_binary(f, op, first, second);
    }
}

sweep sweep_of(const tn_operand *output, const tn_operand *const *inputs, int input_count) {
    sweep whole = {.count = input_count + 1};
    for (int i = 0; i < whole.count; i++) {
        const tn_operand *x = i ? inputs[i - 1] : output;
        whole.dtypes[i] = x ? x->dtype : TN_DTYPE_DEFAULT;
        whole.buffers[i] = memory_of(x);
    }
    /* In the order of the output's memory, so that neighbours write neighbours. */
    axis axes[TN_MAX_RANK];
    for (int n = 0, rank = output->shape.rank; n < rank; n++) {
        axis next = {.size = output->shape.size[rank - 1 - n]};
        for (int i = 0; i < whole.count; i++)
            next.strides[i] = stride_from_end(i ? inputs[i - 1] : output, n + 1);
        int at = n;
        for (; at > 0 && axes[at - 1].strides[0] > next.strides[0]; at--) axes[at] = axes[at - 1];
        axes[at] = next;
    }
    for (int n = 0; n < output->shape.rank; n++) space_add(&whole.space, axes[n]);
    space_close(&whole.space);
    return whole;
}

/* The axis to cut if the sweep is too large, else -1. */
static int axis_to_cut(const sweep *whole) {
    const space *all = &whole->space;
    if (space_count(all, 0, all->rank) > GPU_MOST_ELEMENTS) {
        int d = all->rank - 1;
        while (all->axes[d].size == 1) d--;
        return d;
    }
    for (int i = 0; i < whole->count; i++) {
        int64_t span = 0, widest = 0;
        int cut = -1;
        for (int d = 0; d < all->rank; d++) {
            int64_t reach = (all->axes[d].size - 1) * all->axes[d].strides[i];
            span += reach;
            if (reach > widest) widest = reach, cut = d;
        }
        if (span > GPU_MOST_ELEMENTS) return cut;
    }
    return -1;
}

tn_status sweep_in_pieces(const tn_job *job, const sweep *whole, sweep_visitor *visit,
                          const void *context) {
    int d = axis_to_cut(whole);
    if (d < 0) return visit(job, whole, context);
    const axis *cut = &whole->space.axes[d];
    /* A long axis is cut at a multiple of 8, where packed elements start a byte. */
    int64_t half = cut->size >= 16 ? cut->size / 16 * 8 : cut->size / 2;
    sweep piece = *whole;
    piece.space.axes[d].size = half;
    tn_status status = sweep_in_pieces(job, &piece, visit, context);
    piece.space.axes[d].size = cut->size - half;
    for (int i = 0; i < whole->count; i++)
        piece.buffers[i].offset +=
            (size_t)(half * cut->strides[i] * tn_dtype_bits(whole->dtypes[i]) / 8);
    return status == TN_OK ? sweep_in_pieces(job, &piece, visit, context) : status;
}

static bool is_dense(const space *all, int operand) {
    for (int d = 0; d < all->rank; d++)
        if (all->axes[d].size > 1 && all->axes[d].strides[operand] != space_count(all, 0, d))
            return false;
    return true;
}

static bool divides_integers(const formula *f) {
    bool divides = false;
    for (int i = 0; i < f->step_count; i++) {
        int op = f->steps[i].op;
        divides |=
            op == OP_FMOD || op == OP_REMAINDER || op == OP_FLOOR_DIVIDE || op == OP_TRUNC_DIVIDE;
    }
    return divides && variant_of(f->dtype) == VARIANT_INTEGER;
}

tn_status formula_run_piece(const tn_job *job, const sweep *piece, const void *context) {
    const formula *f = context;
    map_arguments a = {.count = (uint32_t)space_count(&piece->space, 0, piece->space.rank),
                       .step_count = (uint32_t)f->step_count,
                       .dtypes[MAP_INPUTS + 1] = (uint8_t)f->dtype,
                       .walk = walk_of(&piece->space)};
    memcpy(a.steps, f->steps, sizeof a.steps);
    memcpy(a.constants, f->constants, sizeof a.constants);
    gpu_work work = {PROGRAM_MAP, variant_of(f->dtype), divide_up(a.count, GROUP_SIZE * MAP_ITEMS),
                     .may_fault = divides_integers(f)};
    for (int i = 0; i < piece->count; i++) {
        a.dtypes[i] = (uint8_t)piece->dtypes[i];
        a.dense |= (uint32_t)is_dense(&piece->space, i) << i;
        work.buffers[i] = piece->buffers[i];
        if (work.variant == VARIANT_F32 && a.dtypes[i] && a.dtypes[i] != TN_F32)
            work.variant = VARIANT_MIXED;
    }
    return gpu_run(job, &work, &a, sizeof a);
}

tn_status formula_run(const tn_job *job, const formula *f, const tn_operand *output,
                      const tn_operand *const *inputs, int input_count) {
    sweep whole = sweep_of(output, inputs, input_count);
    return sweep_in_pieces(job, &whole, formula_run_piece, f);
}

tn_status run_elementwise(tn_job *job) {
    formula f = {.dtype = job->dtype};
    const tn_operand *inputs[MAX_SOURCES];
    int sources[MAX_SOURCES];
    for (int i = 0; i < MAX_SOURCES; i++) {
        inputs[i] = optional_input(job, i);
        sources[i] = inputs[i] ? SOURCE_INPUT + i : SOURCE_ABSENT;
    }
    formula_apply(&f, job, sources);
    return formula_run(job, &f, job->outputs[0], inputs, MAX_SOURCES);
}

tn_status run_batch_norm(tn_job *job) {
    enum { INPUT, MEAN, VARIANCE, WEIGHT, BIAS, COUNT };
    tn_operand channels[COUNT]; /* the parameters, as [C, 1, ...] */
    const tn_operand *inputs[COUNT] = {job->inputs[INPUT]};
    for (int i = MEAN; i < COUNT; i++) {
        if (!optional_input(job, i)) continue;
        channels[i] = *job->inputs[i];
        for (tn_dims *shape = &channels[i].shape; shape->rank < inputs[INPUT]->shape.rank - 1;)
            shape->size[shape->rank++] = 1;
        inputs[i] = &channels[i];
    }
    formula f = {.dtype = job->dtype};
    add_binary(&f, OP_ADD, SOURCE_INPUT + VARIANCE, formula_constant(&f, tn_job_float(job, "eps")));
    formula_step(&f, OP_RSQRT, SOURCE_RESULT);
    if (inputs[WEIGHT]) formula_step(&f, OP_MUL, SOURCE_INPUT + WEIGHT);
    formula_step(&f, OP_SAVE, SOURCE_SAVED);
    add_binary(&f, OP_SUB, SOURCE_INPUT + INPUT, SOURCE_INPUT + MEAN);
    formula_step(&f, OP_MUL, SOURCE_SAVED);
    if (inputs[BIAS]) formula_step(&f, OP_ADD, SOURCE_INPUT + BIAS);
    return formula_run(job, &f, job->outputs[0], inputs, COUNT);
}
