/* The rotary embedding as exports spell it, x * cos + cat(-x[half:], x[:half]) * sin: the claim,
 * and one launch for the queries and the keys together. */
#include <stdlib.h>

#include "backends/gpu/operators.h"
#include "backends/gpu/rewrite.h"

#include "backends/gpu/kernels/rotate_arguments.h"

/* The claim's inputs. With a second tensor it has a second output. */
enum { COS, SIN, FIRST, SECOND, INPUTS };
enum { NODES = 7 };

static void operands_of(const tn_job *job, int which, const tn_operand **x) {
    x[ROTATE_OUTPUT] = job->outputs[which];
    x[ROTATE_INPUT] = job->inputs[FIRST + which];
    x[ROTATE_COS] = job->inputs[COS];
    x[ROTATE_SIN] = job->inputs[SIN];
}

static tn_status reshape_rotation(tn_job *job) {
    for (int which = 0; which < job->output_count; which++) {
        const tn_operand *x[ROTATE_OPERANDS];
        operands_of(job, which, x);
        for (int i = 0; i < ROTATE_OPERANDS; i++)
            if (gpu_is_too_large(x[i])) return TN_ERROR_UNSUPPORTED;
    }
    return TN_OK;
}

static int width_of(const tn_job *job) {
    const int pack = gpu_pack_of(job->dtype);
    bool packs = true;
    for (int which = 0; which < job->output_count; which++) {
        const tn_operand *x[ROTATE_OPERANDS];
        operands_of(job, which, x);
        packs &= last_size(&x[ROTATE_OUTPUT]->shape, 1) / 2 % pack == 0;
        for (int i = 0; i < ROTATE_OPERANDS; i++) {
            packs &=
                stride_from_end(x[i], 1) == 1 && gpu_is_aligned(memory_of(x[i]), GPU_PACK_BYTES);
            for (int back = 2; back <= x[i]->shape.rank; back++)
                packs &= stride_from_end(x[i], back) % pack == 0;
        }
    }
    return packs ? pack : 1;
}

static void describe(const tn_job *job, int which, int width, rotation *r) {
    const tn_operand *x[ROTATE_OPERANDS];
    operands_of(job, which, x);
    const tn_dims *shape = &x[ROTATE_OUTPUT]->shape;
    const int64_t half = last_size(shape, 1) / 2;
    tn_walk walk;
    tn_walk_start(&walk, ROTATE_OPERANDS);
    for (int back = shape->rank; back >= 1; back--) {
        int64_t strides[ROTATE_OPERANDS];
        for (int i = 0; i < ROTATE_OPERANDS; i++)
            strides[i] = stride_from_end(x[i], back) * (back == 1 ? width : 1);
        tn_walk_append(&walk, back == 1 ? half / width : last_size(shape, back), strides);
    }
    walk_add_all(&r->walk, &walk);
    for (int i = 0; i < ROTATE_OPERANDS; i++)
        r->second_half[i] = (int32_t)(half * stride_from_end(x[i], 1));
    r->count = (uint32_t)walk.total;
    r->groups = (uint32_t)divide_up(walk.total, GROUP_SIZE);
}

static tn_status run_rotation(tn_job *job) {
    const int width = width_of(job);
    rotate_arguments a = {0};
    gpu_work work = {PROGRAM_ROTATE_HALVES, variant_of(job->dtype), .defines = {{"WIDTH", width}}};
    work.buffers[ROTATE_COS] = memory_of(job->inputs[COS]);
    work.buffers[ROTATE_SIN] = memory_of(job->inputs[SIN]);
    for (int which = 0; which < job->output_count; which++) {
        describe(job, which, width, &a.of[which]);
        work.groups += a.of[which].groups;
        work.buffers[which * ROTATE_OPERANDS + ROTATE_OUTPUT] = memory_of(job->outputs[which]);
        work.buffers[which * ROTATE_OPERANDS + ROTATE_INPUT] =
            memory_of(job->inputs[FIRST + which]);
    }
    return gpu_run(job, &work, &a, sizeof a);
}

static const tn_kernel fused_rotation = {.size = sizeof(tn_kernel),
                                         .op = "fused_rotary_embedding",
                                         .flags = TN_KERNEL_STRIDED,
                                         .reshape = reshape_rotation,
                                         .run = run_rotation};

typedef struct match {
    int32_t nodes[NODES];
    int x, cos, sin, result;
} match;

/* Whether the node takes the first or the second half of the last dimension of `x`. */
static bool takes_half(const tn_graph *graph, const tn_node *slice, int x, bool second) {
    enum { STARTS = 1, ENDS, STEPS };
    const tn_dims *shape = shape_of(graph, x);
    const int64_t half = last_size(shape, 1) / 2;
    double start, step = 1;
    return node_is(slice, "slice") && slice->inputs[0] == x && half > 0 &&
           last_size(shape, 1) == 2 * half &&
           last_size(shape_of(graph, slice->outputs[0]), 1) == half &&
           tn_match_number(graph, slice->inputs[STARTS], 1, &start) &&
           (tn_node_input(slice, STEPS) < 0 ||
            tn_match_number(graph, slice->inputs[STEPS], 1, &step)) &&
           step == 1 && (second ? start == (double)half || start == (double)-half : start == 0);
}

static int number_of(const tn_graph *graph, const tn_node *node) {
    return tn_graph_value(graph, node->outputs[0])->producer;
}

/* Whether `turned` is cat(-x[half:], x[:half]). If so, it fills in `x` and four nodes. */
static bool match_turned(const tn_graph *graph, int turned, match *m) {
    const tn_node *cat = tn_match_producer(graph, turned, "cat");
    if (!cat || cat->input_count != 2) return false;
    const tn_node *neg = tn_match_producer(graph, cat->inputs[0], "neg");
    const tn_node *low = tn_match_producer(graph, cat->inputs[1], "slice");
    const tn_node *high = neg ? producer_of(graph, neg->inputs[0]) : NULL;
    const int64_t dim = tn_node_attr(cat, "dim")->as.integer;
    if (!low || (dim != -1 && dim != shape_of(graph, turned)->rank - 1)) return false;
    m->x = low->inputs[0];
    if (!takes_half(graph, low, m->x, false) || !takes_half(graph, high, m->x, true)) return false;
    const tn_node *nodes[] = {low, high, neg, cat};
    for (int i = 0; i < 4; i++) m->nodes[i] = number_of(graph, nodes[i]);
    return true;
}

static bool match_rotation(const tn_matcher *matcher, int index, match *m) {
    const tn_graph *graph = matcher->graph;
    const tn_node *sum = tn_match_node(matcher, index, "add");
    for (int order = 0; sum && !sum->attr_count && order < 4; order++) {
        const tn_node *plain = tn_match_producer(graph, sum->inputs[order / 2], "mul");
        const tn_node *crossed = tn_match_producer(graph, sum->inputs[1 - order / 2], "mul");
        if (!plain || !crossed || !match_turned(graph, crossed->inputs[order % 2], m) ||
            (plain->inputs[0] != m->x && plain->inputs[1] != m->x))
            continue;
        m->cos = tn_node_other_input(plain, m->x);
        m->sin = crossed->inputs[1 - order % 2];
        m->result = sum->outputs[0];
        m->nodes[4] = number_of(graph, plain);
        m->nodes[5] = number_of(graph, crossed);
        m->nodes[6] = index;
        const tn_dtype dtype = dtype_of(graph, m->x);
        return dtype_of(graph, m->cos) == dtype && dtype_of(graph, m->sin) == dtype &&
               tn_dtype_in(dtype, TN_DTYPES_FLOAT) && dtype != TN_F64;
    }
    return false;
}

static int compare_nodes(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static bool claim_matches(const tn_matcher *matcher, const match *m, int count) {
    const int32_t inputs[INPUTS] = {m[0].cos, m[0].sin, m[0].x, m[count - 1].x};
    const int32_t outputs[] = {m[0].result, m[count - 1].result};
    int32_t nodes[2 * NODES];
    for (int i = 0; i < count * NODES; i++) nodes[i] = m[i / NODES].nodes[i % NODES];
    qsort(nodes, (size_t)count * NODES, sizeof *nodes, compare_nodes);
    return tn_offer_claim(matcher->offer,
                          &(tn_claim){sizeof(tn_claim), nodes, inputs, outputs, count * NODES,
                                      FIRST + count, count, &fused_rotation, NULL, NULL});
}

/* The keys' rotation comes a few nodes before or after the queries'. */
void claim_rotation(const tn_matcher *matcher, int index) {
    enum { MAX_DISTANCE = 8 * NODES };
    match m[2];
    if (!match_rotation(matcher, index, &m[0])) return;
    for (int other = index - 1; other >= 0 && other >= index - MAX_DISTANCE; other--)
        if (match_rotation(matcher, other, &m[1]) && m[1].cos == m[0].cos && m[1].sin == m[0].sin) {
            if (claim_matches(matcher, m, 2)) return;
            break;
        }
    claim_matches(matcher, m, 1);
}
