/* Follows the stand-ins for classifiers' strings and maps through a graph. */
#include <inttypes.h>
#include <string.h>

#include "plugins/onnx/import.h"
#include "plugins/protobuf/writer.h"

/* A control character in a label becomes a space, so that each stays one line. */
static void put_line(pb_writer *lines, pb_bytes label) {
    size_t start = lines->size;
    pb_put_raw(lines, label);
    for (size_t i = start; i < lines->size; i++)
        if (lines->data[i] < ' ') lines->data[i] = ' ';
    pb_put_raw(lines, (pb_bytes){(const uint8_t *)"\n", 1});
}

static const onnx_labels *new_labels(tn_scope *s, onnx_labels value) {
    onnx_labels *labels = tn_scope_alloc(s, 1, sizeof *labels);
    if (labels) *labels = value;
    return labels;
}

static const onnx_labels *finish(pb_writer *lines, onnx_stand_in kind, int64_t count) {
    pb_put_raw(lines, (pb_bytes){(const uint8_t *)"", 1});
    return new_labels(lines->s, (onnx_labels){kind, count, (const char *)lines->data});
}

const onnx_labels *onnx_read_labels(tn_scope *s, pb_bytes message) {
    if (pb_last(message, TENSOR_DTYPE).bits != CODE_STRING ||
        pb_count_numbers(pb_numbers_of(message, TENSOR_DIMS, PB_VARINT)) != 1)
        return NULL;
    pb_writer lines = {.s = s};
    int64_t count = (int64_t)pb_count(message, TENSOR_STRINGS);
    for (pb_field field; pb_next(&message, &field);)
        if (field.number == TENSOR_STRINGS) put_line(&lines, field.bytes);
    return finish(&lines, ONNX_LABEL_TABLE, count);
}

static const onnx_labels *from_attributes(const onnx_node *n, onnx_stand_in kind) {
    pb_writer lines = {.s = n->s};
    int count;
    const char *const *names = onnx_strings(n, "classlabels_strings", &count);
    const int64_t *numbers = count ? NULL : onnx_ints(n, "classlabels_int64s", &count);
    if (kind == ONNX_CLASSES && (numbers || !count)) return NULL;
    for (int i = 0; i < count; i++) {
        char digits[24];
        if (numbers) snprintf(digits, sizeof digits, "%" PRId64, numbers[i]);
        const char *label = numbers ? digits : names[i];
        put_line(&lines, (pb_bytes){(const uint8_t *)label, strlen(label)});
    }
    return finish(&lines, kind, count);
}

static bool is_among(const onnx_node *n, const char *domain, const char *op_types) {
    return !n->proto->function && strcmp(n->proto->domain, domain) == 0 &&
           position_among(n->proto->op_type, op_types) >= 0;
}

bool onnx_casts_to_strings(const onnx_node *n) {
    return is_among(n, "", "Cast") && onnx_int(n, "to", 0) == CODE_STRING &&
           onnx_check_attributes(n, "saturate to");
}

const onnx_labels *onnx_labels_after(const onnx_node *n, const onnx_labels *input) {
    if (!input) {
        if (is_among(n, "ai.onnx.ml", "ZipMap")) return from_attributes(n, ONNX_SCORES);
        bool classifies =
            is_among(n, "ai.onnx.ml", "LinearClassifier SVMClassifier TreeEnsembleClassifier");
        return classifies ? from_attributes(n, ONNX_CLASSES) : NULL;
    }
    if (is_among(n, "", "Identity")) return input;
    if (input->kind == ONNX_CLASSES &&
        (is_among(n, "", "Flatten Reshape Squeeze Unsqueeze") || onnx_casts_to_strings(n)))
        return input;
    if (input->kind == ONNX_LABEL_TABLE &&
        (is_among(n, "", "Gather") || is_among(n, "ai.onnx.ml", "ArrayFeatureExtractor")))
        return new_labels(n->s, (onnx_labels){ONNX_CLASSES, input->count, input->lines});
    onnx_refuse_labels(n->s, input, n->proto->inputs[0]);
    return NULL;
}

void onnx_refuse_labels(tn_scope *s, const onnx_labels *labels, const char *name) {
    if (labels)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "'%s': %s is not supported here", name,
                labels->kind == ONNX_SCORES ? "a sequence of maps" : "a tensor of strings");
}

void onnx_record_labels(import_arena *arena, const onnx_labels *labels, const char *output) {
    if (labels->kind == ONNX_LABEL_TABLE) onnx_refuse_labels(arena->s, labels, output);
    tn_set_metadata(arena->s, onnx_function_key(arena, "", "labels", output), labels->lines);
}
