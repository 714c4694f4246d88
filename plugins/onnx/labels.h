/* Stand-ins for the strings and maps with which classifiers end, since no tensor holds either.
 *
 * A class that is a string becomes its number, and ZipMap's maps stay the matrix of scores. Such a
 * value can only be passed on to an output, whose labels are then among the graph's metadata. */
#ifndef TENON_PLUGINS_ONNX_LABELS_H
#define TENON_PLUGINS_ONNX_LABELS_H

#include "plugins/onnx/node.h"

typedef enum onnx_stand_in {
    ONNX_LABEL_TABLE, /* 0, 1, ... for an initialiser of strings */
    ONNX_CLASSES,     /* numbers that were chosen among those */
    ONNX_SCORES       /* a column for each key of the maps */
} onnx_stand_in;

typedef struct onnx_labels {
    onnx_stand_in kind;
    int64_t count;
    const char *lines; /* one label a line */
} onnx_labels;

/* Those of a TensorProto that is a vector of strings; NULL for any other. */
const onnx_labels *onnx_read_labels(tn_scope *s, pb_bytes message);

/* Those of the node's first output, given those of its first input. Either may be NULL. Fails if
 * the node would compute with a stand-in. */
const onnx_labels *onnx_labels_after(const onnx_node *n, const onnx_labels *input);

bool onnx_casts_to_strings(const onnx_node *n);

/* Fails unless `labels` is NULL. */
void onnx_refuse_labels(tn_scope *s, const onnx_labels *labels, const char *name);

/* Sets the metadata "labels:OUTPUT". */
void onnx_record_labels(import_arena *arena, const onnx_labels *labels, const char *output);

#endif
