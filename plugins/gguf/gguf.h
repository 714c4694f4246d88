/* A GGUF file, as its header describes it. */
#ifndef TENON_PLUGINS_GGUF_GGUF_H
#define TENON_PLUGINS_GGUF_GGUF_H

#include "plugins/common/common.h"
#include "plugins/common/importer.h"

/* A key's value: one element, or an array. `bytes` lie in the file. */
typedef struct gguf_value {
    tn_dtype dtype; /* TN_DTYPE_DEFAULT for strings, each of which follows its length, a u64 */
    bool is_array;
    uint64_t count;
    pb_bytes bytes;
} gguf_value;

/* A type of tensors. One that has no `dtype` is known only by name. */
typedef struct gguf_type {
    const char *name;
    tn_dtype dtype;
    int block_elements, block_bytes;
} gguf_type;

typedef struct gguf_tensor {
    const char *name;
    const gguf_type *type;
    tn_dims shape;      /* slowest first, as everywhere else */
    tn_tensor *content; /* of its file, */
    uint64_t offset;    /* and its place in that */
} gguf_tensor;

/* The scope that read it owns all that it points to. */
typedef struct gguf_file {
    name_table keys;
    gguf_value *values; /* for each key */
    gguf_tensor *tensors;
    int tensor_count;
    tn_tensor *content;
} gguf_file;

/* Reads the header, and checks that the file holds each tensor. With `joins`, the other parts of a
 * split model are read too. */
bool gguf_read(tn_scope *s, const tn_source *source, bool joins, gguf_file *file);

static inline bool gguf_is_quantized(const gguf_tensor *t) { return t->type->block_elements > 1; }

/* A view of the tensor in its file; of a quantised one, u8 with a row's bytes as its last size.
 * Fails on a type that tenon lacks. */
tn_tensor *gguf_view(tn_scope *s, const gguf_tensor *t);

/* NULL if there is no such key. */
const gguf_value *gguf_find(const gguf_file *file, const char *key);

/* Each gives `otherwise` for a missing key, and fails on one of another type. */
double gguf_number(tn_scope *s, const gguf_file *file, const char *key, double otherwise);
const char *gguf_string(tn_scope *s, const gguf_file *file, const char *key, const char *otherwise);

/* A short value as text that `s` owns; NULL for an array, or a string that is long or holds a NUL.
 */
const char *gguf_value_text(tn_scope *s, const gguf_value *value);

/* Copies of all the values, as docs/language-models.md describes them. */
tn_map *gguf_value_tensors(tn_scope *s, const gguf_file *file);

tn_graph *gguf_build(tn_scope *s, const gguf_file *file);

#endif
