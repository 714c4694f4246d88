/* The option "generate": a decoder of text as generation wants it. Only the last token gets logits,
 * and the caches are buffers with room to spare, which a plan can update in place.
 *
 * The model's nodes see the part of a buffer that is in use. Its length follows from those of
 * attention_mask and input_ids. */
#include <string.h>

#include "plugins/onnx/import.h"

enum { LENGTH_DIM = 2, GROUP_QUERY_PAST = 3, MOST_HEAD_NODES = 8 };

struct onnx_decoder {
    tn_tensor *before, *total; /* the caches' length without and with this run's tokens, as [1] */
    tn_tensor **buffers;       /* of past... and present..., by their numbers in graph->defined */
};

static bool starts_with(const char *name, const char *start) {
    return strncmp(name, start, strlen(start)) == 0;
}

static int number_of(const onnx_frame *frame, const char *name) {
    return names_find(&frame->graph->defined, name);
}

/* Before the nodes are translated: an input that has this rank, or NULL. */
static tn_tensor *input_of_rank(const onnx_frame *frame, const char *name, int rank) {
    tn_tensor *t = number_of(frame, name) < 0 ? NULL : *onnx_slot(frame, name);
    return t && tn_is_symbolic(t) && tn_ndim(t) == rank ? t : NULL;
}

/* Gives how many caches the node appends to. They are its inputs from *past on, and its outputs
 * from *present on. */
static int appended_caches(const onnx_node_proto *node, int *past, int *present) {
    const char *op = node->translator ? node->translator->op_type : "";
    const onnx_attribute *axis = node->attribute_count == 1 ? node->attributes : NULL;
    bool is_attention = strcmp(op, "com.microsoft.GroupQueryAttention") == 0;
    bool is_join = strcmp(op, "Concat") == 0 && node->input_count == 2 && axis &&
                   strcmp(axis->name, "axis") == 0 && axis->type == ONNX_INT &&
                   (axis->as.integer == LENGTH_DIM || axis->as.integer == LENGTH_DIM - 4);
    int count = is_attention ? 2 : is_join;
    *past = is_attention ? GROUP_QUERY_PAST : 0;
    *present = is_attention;
    if (*past + count > node->input_count || *present + count > node->output_count) return 0;
    for (int i = 0; i < count; i++)
        if (!starts_with(node->inputs[*past + i], "past") ||
            !starts_with(node->outputs[*present + i], "present"))
            return 0;
    return count;
}

static tn_tensor *part_in_use(tn_scope *s, tn_tensor *buffer, tn_tensor *length) {
    return tn_apply(s, "slice", INPUTS(buffer, INTS(s, 0), length),
                    ATTRS(tn_attr_ints("dims", (const int64_t[]){LENGTH_DIM}, 1)));
}

/* Whether one node appends to each input "past...", and all outputs but one are what those give.
 * Both kinds are marked in `buffers`. */
static bool find_caches(const onnx_frame *frame, tn_tensor **buffers) {
    const onnx_graph *graph = frame->graph;
    int found = 0, pasts = 0, presents = 0;
    for (int i = 0; i < graph->node_count; i++) {
        const onnx_node_proto *node = &graph->nodes[i];
        int past, present, count = appended_caches(node, &past, &present);
        for (int j = 0; j < count; j++, found++) {
            const char *name = node->inputs[past + j];
            tn_tensor *buffer = input_of_rank(frame, name, 4);
            if (tn_size(buffer, LENGTH_DIM) != TN_UNKNOWN || buffers[number_of(frame, name)])
                return false;
            buffers[number_of(frame, name)] = buffer;
            buffers[number_of(frame, node->outputs[present + j])] = buffer;
        }
    }
    for (int i = 0; i < graph->input_count; i++)
        pasts += starts_with(graph->inputs[i].name, "past");
    for (int i = 0; i < graph->output_count; i++) {
        int number = number_of(frame, graph->outputs[i].name);
        presents += number >= 0 && buffers[number];
    }
    return found && pasts == found && presents == found && graph->output_count == found + 1;
}

void onnx_start_decoder(tn_scope *s, onnx_frame *frame) {
    const onnx_graph *graph = frame->graph;
    tn_tensor *ids = input_of_rank(frame, "input_ids", 2);
    tn_tensor *mask = input_of_rank(frame, "attention_mask", 2);
    tn_tensor **buffers = tn_scope_alloc(s, (size_t)graph->defined.count + 1, sizeof *buffers);
    struct onnx_decoder *decoder = tn_scope_alloc(s, 1, sizeof *decoder);
    if (tn_scope_status(s) != TN_OK || !ids || !mask || !find_caches(frame, buffers)) return;
    decoder->total = size_along(s, mask, 1);
    decoder->before = tn_sub(s, decoder->total, size_along(s, ids, 1));
    decoder->buffers = buffers;
    for (int i = 0; i < graph->input_count; i++) {
        int number = number_of(frame, graph->inputs[i].name);
        if (buffers[number])
            frame->values[number] = part_in_use(s, buffers[number], decoder->before);
    }
    frame->importer->decoder = decoder;
    tn_set_metadata(s, "language_model.cache", "buffers");
}

bool onnx_writes_buffers(const onnx_node *n) {
    int past, present;
    return n->frame && n->frame->importer->decoder && n->frame->importer->depth == 0 &&
           appended_caches(n->proto, &past, &present);
}

void onnx_append_to_buffers(onnx_node *n, tn_tensor **inputs) {
    tn_scope *s = n->s;
    const struct onnx_decoder *decoder = n->frame->importer->decoder;
    int past, present, count = appended_caches(n->proto, &past, &present);
    for (int i = past; i < past + count; i++)
        inputs[i] = decoder->buffers[number_of(n->frame, n->proto->inputs[i])];
    if (past == GROUP_QUERY_PAST) {
        n->proto->translator->translate(n);
    } else {
        tn_tensor *places = count_to(s, size_along(s, inputs[1], LENGTH_DIM));
        n->outputs[0] = tn_apply(s, "index_put",
                                 INPUTS(inputs[0], inputs[1], tn_add(s, places, decoder->before)),
                                 ATTRS(tn_attr_ints("dims", (const int64_t[]){LENGTH_DIM}, 1),
                                       tn_attr_int("place", LENGTH_DIM), tn_attr_int("wrap", 0)));
    }
    for (int i = present; i < present + count; i++) {
        decoder->buffers[number_of(n->frame, n->proto->outputs[i])] = n->outputs[i];
        n->outputs[i] = part_in_use(s, n->outputs[i], decoder->total);
    }
}

/* Whether each token's row of the result follows from that row of the first input alone. */
static bool keeps_rows_apart(const onnx_node *n) {
    static const char operators[] =
        "MatMul com.microsoft.MatMulNBits Cast Identity Tanh Add Mul Div";
    int kind = position_among(n->op_type, operators), rank = tn_ndim(n->inputs[1]);
    if (kind < 0 || tn_ndim(n->inputs[0]) != 3) return false;
    return kind == 0 ? rank == 2 : kind == 1 || !onnx_given(n, 1) || rank == 0 || rank == 1;
}

/* [B, S, X] as [B, 1, X]. The nodes that made it are translated again for that token alone, and a
 * plan drops the first ones. */
static tn_tensor *last_token(tn_scope *s, tn_tensor *value, const onnx_node *maker, int depth) {
    if (!maker || depth == MOST_HEAD_NODES || !keeps_rows_apart(maker))
        return tn_unsqueeze(s, tn_select(s, value, 1, -1), 1);
    size_t slots = (size_t)maker->input_count + ONNX_FIXED_SLOTS;
    tn_tensor **inputs = tn_scope_alloc(s, slots, sizeof *inputs);
    onnx_node again = *maker;
    again.outputs =
        tn_scope_alloc(s, (size_t)maker->output_count + ONNX_FIXED_SLOTS, sizeof *inputs);
    if (tn_scope_status(s) != TN_OK) return NULL;
    again.inputs = memcpy(inputs, maker->inputs, slots * sizeof *inputs);
    inputs[0] = last_token(s, inputs[0], onnx_producer(maker, 0), depth + 1);
    tn_label_nodes(s, maker->proto->name);
    if (tn_scope_status(s) == TN_OK) maker->proto->translator->translate(&again);
    return again.outputs[0];
}

tn_tensor *onnx_decoder_output(tn_scope *s, const onnx_frame *frame, const char *name,
                               tn_tensor *value) {
    const struct onnx_decoder *decoder = frame->importer->decoder;
    int number = number_of(frame, name);
    if (decoder && decoder->buffers[number]) return decoder->buffers[number];
    if (strcmp(name, "logits") != 0 || tn_ndim(value) != 3) return value;
    return last_token(s, value, frame->producers[number], 0);
}
