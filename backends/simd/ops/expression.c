/* Running an elementwise program over strided operands. */
#include "backends/simd/ops/expression.h"

enum {
    BLOCK = 512, /* all of a program's values fit the first-level cache together */
    LONGEST_GROUP = 31
};

typedef struct program_work {
    const program *code;
    void *out;
    const void *inputs[MAX_INPUTS];
    bool coded[MAX_OPERANDS];

    /* An innermost dimension that is too short for vectors is taken out of the walk, whose elements
     * are then groups of this many. */
    int64_t group, group_strides[MAX_OPERANDS];
} program_work;

static void decode(float *out, const uint8_t *in, int64_t stride, int64_t count,
                   const quant_params *code) {
    uint8_t gathered[BLOCK];
    for (int64_t i = 0; stride != 1 && i < count; i++) gathered[i] = in[i * stride];
    simd.isa.dequantize(out, stride == 1 ? in : gathered, count, code);
}

static void program_visit(const void *context, const int64_t *offsets, const int64_t *steps,
                          int64_t count) {
    const program_work *work = context;
    const program *code = work->code;
    _Alignas(64) float buffers[MAX_INPUTS + MAX_STEPS][BLOCK];
    const float *values[MAX_INPUTS + MAX_STEPS];
    const int64_t most_groups = work->group == 1 ? BLOCK : BLOCK / work->group;
    for (int64_t done = 0; done < count; done += most_groups) {
        const int64_t groups = min(most_groups, count - done), block = groups * work->group;
        for (int i = 0; i < code->input_count; i++) {
            const int64_t stride = steps[i + 1], start = offsets[i + 1] + done * stride;
            if (work->coded[i + 1]) {
                decode(buffers[i], (const uint8_t *)work->inputs[i] + start, stride, block,
                       &code->codes[i + 1]);
                values[i] = buffers[i];
            } else {
                values[i] =
                    gather_groups(buffers[i], (const float *)work->inputs[i] + start, stride,
                                  groups, work->group, work->group_strides[i + 1], done == 0);
            }
        }
        for (int i = 0; i < code->step_count; i++) {
            const instruction *next = &code->steps[i];
            bool last = i + 1 == code->step_count && !work->coded[0];
            float *result = last ? (float *)work->out + offsets[0] + done * work->group
                                 : buffers[MAX_INPUTS + i];
            apply(&next->function, result, values[next->a], values[next->b], block);
            values[MAX_INPUTS + i] = result;
        }
        if (work->coded[0]) {
            simd.isa.quantize((uint8_t *)work->out + offsets[0] + done,
                              values[code->step_count ? MAX_INPUTS + code->step_count - 1 : 0],
                              block, &code->codes[0]);
        }
    }
}

/* The residual sum of a quantized network, which has a micro-kernel of its own. */
static bool adds_bytes(const program_work *work, const sweep *walk) {
    const instruction *only = &work->code->steps[0];
    const int64_t *steps = walk->stride[walk->rank - 1];
    return work->code->step_count == 1 && only->function.kind == MAP_add && only->a != only->b &&
           work->coded[0] && work->coded[1] && work->coded[2] && steps[1] == 1 && steps[2] == 1;
}

static void quantized_add(const void *context, const int64_t *offsets, const int64_t *steps,
                          int64_t count) {
    (void)steps;
    const program_work *work = context;
    simd.isa.quantized_add((uint8_t *)work->out + offsets[0],
                           (const uint8_t *)work->inputs[0] + offsets[1],
                           (const uint8_t *)work->inputs[1] + offsets[2], count, work->code->codes);
}

static void form_groups(program_work *work, sweep *walk) {
    const int last = walk->rank - 1;
    bool pays = last > 0 && walk->size[last] <= LONGEST_GROUP &&
                walk->stride[last - 1][0] == walk->size[last];
    for (int i = 0; i < walk->operands; i++) pays &= !work->coded[i];
    for (int i = 0; i < walk->operands; i++)
        work->group_strides[i] = pays ? walk->stride[last][i] : 1;
    if (!pays) return;
    work->group = walk->size[last];
    sweep_remove(walk, last);
}

void program_run(const tn_job *job, const program *code, const tn_operand *out,
                 const tn_operand *const *inputs) {
    program_work work = {code, out->data, {NULL}, {is_byte(out->dtype)}, 1, {0}};
    int64_t strides[MAX_INPUTS][TN_MAX_RANK];
    const int64_t *all_strides[MAX_OPERANDS] = {out->strides};
    for (int i = 0; i < code->input_count; i++) {
        work.inputs[i] = inputs[i]->data;
        work.coded[i + 1] = is_byte(inputs[i]->dtype);
        broadcast_strides(strides[i], inputs[i], out->shape.rank);
        all_strides[i + 1] = strides[i];
    }
    sweep walk;
    sweep_init(&walk, out->shape.rank, out->shape.size, code->input_count + 1, all_strides);
    form_groups(&work, &walk);
    sweep_runs(job, &walk, (code->step_count + work.coded[0]) * work.group,
               adds_bytes(&work, &walk) ? quantized_add : program_visit, &work);
}
