/* Recurrent layers with the usual gates, in f32: one product for the inputs of all steps, and then
 * on CUDA one launch for all the steps. Others are decomposed, and halves widened. */
#include "backends/gpu/recurrent.h"

#include <string.h>

#include "backends/gpu/steps.h"

#include "backends/gpu/kernels/recurrent.h"

/* The inputs of the three operators. */
enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };
enum { PROJECTED, STEPS_WEIGHT, STEPS_HIDDEN, STEPS_CELL, STEPS_BIAS };
enum { SUMS, HIDDENS = STEPS_CELL + 1, CELLS, OF_HIDDENS, OF_CELLS, OF_SUMS };

enum { MANY_ROWS = 8, SHALLOW = 8, DEEP = 16 };

typedef struct sequence {
    recurrent_arguments arguments;
    gpu_work work; /* for one step */
} sequence;

/* `y` is [steps, batch, any], and the weight [gates * width, width]. */
static bool describe(gpu_stages *st, const tn_operand *y, const tn_operand *weight, int cell,
                     bool is_backward, sequence *q) {
    const int64_t count = y->shape.size[0], batch = y->shape.size[1], width = weight->shape.size[1];
    if (count == 0) return false;
    const int64_t gates = weight->shape.size[0] / width,
                  vector = is_backward ? gates * width : width;
    const int rows = batch > 1 ? MANY_ROWS : 1;
    const int64_t unit_blocks = divide_up(width, RECURRENT_UNITS),
                  batch_blocks = divide_up(batch, rows);
    const int64_t carried = 2 * batch * vector, lengths = carried + 2 * batch * width;
    const int64_t counters = divide_up(lengths + batch, RECURRENT_LINE) * RECURRENT_LINE;
    const int64_t words = counters + (1 + batch_blocks * RECURRENT_RING) * RECURRENT_LINE;
    if (max(words, count * batch * 4 * width) > GPU_MAX_ELEMENTS) return false;
    *q = (sequence){.arguments = {.unit_blocks = divisor_of(unit_blocks),
                                  .batch_blocks = divisor_of(batch_blocks),
                                  .carried = (int32_t)carried,
                                  .initial = (int32_t)(carried + batch * width),
                                  .lengths = (int32_t)lengths,
                                  .counters = (int32_t)counters,
                                  .words = (int32_t)words,
                                  .steps = (int32_t)count,
                                  .batch = (int32_t)batch,
                                  .width = (int32_t)width,
                                  .gates = (int32_t)gates,
                                  .vector = (int32_t)vector,
                                  .cell = cell,
                                  .reverse = tn_job_int(st->job, "reverse") != 0},
                    .work = {PROGRAM_RECURRENT, VARIANT_F32, unit_blocks * batch_blocks,
                             .buffers[7] = take_scratch(st, (size_t)words * sizeof(float)),
                             .defines = {{"BACKWARD", is_backward},
                                         {"ROWS", rows},
                                         {"DEPTH", width > 32L * SHALLOW ? DEEP : SHALLOW}}}};
    return true;
}

/* Gives the kernel an input, if the job has it and it has elements. */
static void hand_over(gpu_stages *st, int input, int buffer, recurrent_arguments *a,
                      gpu_work *work) {
    const tn_operand *x = optional_input(st->job, input);
    a->has[buffer] = x && count_of(x) > 0;
    work->buffers[buffer] = stage_contiguous(st, x);
}

/* An input that is -1 is absent. */
static void start(gpu_stages *st, const sequence *q, int first, int carried, int lengths,
                  int first_at) {
    recurrent_arguments a = q->arguments;
    gpu_work work = {PROGRAM_RECURRENT_START, VARIANT_F32,
                     divide_up(max((int64_t)a.batch * a.width, a.words - a.counters), GROUP_SIZE),
                     .buffers[7] = q->work.buffers[7]};
    a.first_at = first_at;
    hand_over(st, first, 1, &a, &work);
    if (carried >= 0) hand_over(st, carried, 2, &a, &work);
    if (lengths >= 0) hand_over(st, lengths, 3, &a, &work);
    if (a.has[3]) a.length_dtype = st->job->inputs[lengths]->dtype;
    stage_launch(st, &work, &a, sizeof a);
}

static void run_all_steps(gpu_stages *st, sequence q) {
    recurrent_arguments *a = &q.arguments;
    a->takes_tickets = gpu_traits_of(st->job->device)->capability > 0;
    if (a->takes_tickets) q.work.groups *= a->steps;
    for (; !st->is_rehearsal && a->first_step < (a->takes_tickets ? 1 : a->steps); a->first_step++)
        gpu_run(st->job, &q.work, a, sizeof *a);
}

static bool is(const tn_job *job, const char *attribute, const char *value) {
    return strcmp(tn_job_string(job, attribute), value) == 0;
}

/* -1 for a layer that the kernel cannot run. */
static int cell_of_layer(const tn_job *job) {
    const bool has_tanh = is(job, "candidate_activation", "tanh");
    if (optional_input(job, PEEPHOLE)) return -1;
    if (is(job, "kind", "rnn"))
        return has_tanh ? CELL_TANH : is(job, "candidate_activation", "relu") ? CELL_RELU : -1;
    if (is(job, "kind", "lstm")) return has_tanh ? CELL_LSTM : -1;
    return has_tanh && tn_job_int(job, "linear_before_reset") ? CELL_GRU : -1;
}

static bool accepts_layer(const tn_job *job) { return cell_of_layer(job) >= 0; }

static bool list_layer(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *y = job->outputs[0], *weight = job->inputs[HIDDEN_WEIGHT];
    sequence q;
    if (!describe(st, y, weight, cell_of_layer(job), false, &q)) return false;
    const tn_dims shape = TN_DIMS(y->shape.size[0], y->shape.size[1], weight->shape.size[0]);
    tn_operand projected = take_picture(st, TN_F32, &shape, false);
    const tn_operand *factors[] = {job->inputs[INPUT], job->inputs[WEIGHT], job->inputs[BIAS]};
    if (!stage_call(st, "linear", factors, 3, &projected)) return false;
    start(st, &q, HIDDEN, CELL, LENGTHS, 0);
    for (int i = 0; i < 3; i++) q.work.buffers[i] = memory_of(job->outputs[i]);
    q.work.buffers[3] = memory_of(&projected);
    hand_over(st, HIDDEN_BIAS, 4, &q.arguments, &q.work);
    q.work.buffers[6] = stage_contiguous(st, weight);
    run_all_steps(st, q);
    return true;
}

static int cell_of_steps(const tn_job *job) {
    return job_choice(job, "kind",
                      (const char *const[]){"rnn_tanh", "rnn_relu", "gru", "lstm", NULL});
}

static bool list_steps_forward(gpu_stages *st) {
    const tn_job *job = st->job;
    sequence q;
    if (!describe(st, job->outputs[0], job->inputs[STEPS_WEIGHT], cell_of_steps(job), false, &q))
        return false;
    q.arguments.keeps_all = true;
    start(st, &q, STEPS_HIDDEN, STEPS_CELL, -1, 0);
    for (int i = 0; i < 3; i++) q.work.buffers[i] = memory_of(job->outputs[i]);
    hand_over(st, PROJECTED, 3, &q.arguments, &q.work);
    hand_over(st, STEPS_BIAS, 4, &q.arguments, &q.work);
    q.work.buffers[6] = stage_contiguous(st, job->inputs[STEPS_WEIGHT]);
    run_all_steps(st, q);
    return true;
}

/* [gates, units, width], with each gate's block transposed. */
static gpu_memory transposed_weight(gpu_stages *st, const recurrent_arguments *a) {
    tn_operand w = *st->job->inputs[STEPS_WEIGHT];
    w.shape = TN_DIMS(a->gates, a->width, a->width);
    w.strides[2] = w.strides[0];
    w.strides[0] *= a->width;
    w.flags = 0;
    return stage_contiguous(st, &w);
}

/* One step more, in a launch of its own, gives the gradients of the first states. */
static bool list_steps_backward(gpu_stages *st) {
    const tn_job *job = st->job;
    const int cell = cell_of_steps(job);
    sequence q;
    if (!describe(st, job->outputs[0], job->inputs[STEPS_WEIGHT], cell, true, &q)) return false;
    start(st, &q, cell == CELL_LSTM ? STEPS_CELL : STEPS_HIDDEN, -1, -1, q.arguments.initial);
    q.work.buffers[6] = transposed_weight(st, &q.arguments);
    sequence end = q;
    q.work.buffers[0] = memory_of(job->outputs[0]);
    const int inputs[] = {SUMS, cell == CELL_LSTM ? CELLS : HIDDENS, OF_HIDDENS, OF_CELLS, OF_SUMS};
    for (int i = 0; i < 5; i++) hand_over(st, inputs[i], 1 + i, &q.arguments, &q.work);
    run_all_steps(st, q);
    end.arguments.first_step = end.arguments.steps;
    for (int i = 0; i < 2; i++) end.work.buffers[i] = memory_of(job->outputs[1 + i]);
    stage_launch(st, &end.work, &end.arguments, sizeof end.arguments);
    return true;
}

#define SINGLES TN_DTYPE_BIT(TN_F32)
const tn_kernel recurrent_kernel = {
    STEPPED_MEMBERS("recurrent", SINGLES, "kind reverse candidate_activation linear_before_reset",
                    0, list_layer),
    .accepts = accepts_layer};
const tn_kernel recurrent_steps_kernel = {
    STEPPED_KERNEL("recurrent_steps", SINGLES, "kind reverse", 0, list_steps_forward)};
const tn_kernel recurrent_steps_backward_kernel = {
    STEPPED_KERNEL("recurrent_steps_backward", SINGLES, "kind reverse", 0, list_steps_backward)};
