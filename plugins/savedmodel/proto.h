/* TensorFlow's small messages: dtypes, shapes, tensors, maps and attributes. */
#ifndef TENON_PLUGINS_SAVEDMODEL_PROTO_H
#define TENON_PLUGINS_SAVEDMODEL_PROTO_H

#include "plugins/common/importer.h"

enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_ATTR = 5 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

/* The fields of an AttrValue. Its list numbers them alike, but for functions. */
enum {
    ATTR_LIST = 1,
    ATTR_STRING = 2,
    ATTR_INT = 3,
    ATTR_FLOAT = 4,
    ATTR_BOOL = 5,
    ATTR_TYPE = 6,
    ATTR_SHAPE = 7,
    ATTR_TENSOR = 8,
    ATTR_LISTED_FUNCTION = 9,
    ATTR_PLACEHOLDER = 9,
    ATTR_FUNCTION = 10,
    FUNCTION_NAME = 1
};
enum { TENSOR_DTYPE = 1, TENSOR_STRINGS = 8 };
enum { SHAPE_DIM = 2, SHAPE_UNKNOWN_RANK = 3, DIM_SIZE = 1 };
enum { TF_STRING = 7, TF_VARIANT = 21 };

static inline bool succeeded(const tn_scope *s) { return tn_scope_status(s) == TN_OK; }

static inline pb_bytes field_bytes(pb_bytes message, uint32_t number) {
    return pb_last(message, number).bytes;
}

/* Takes the next occurrence of a repeated field off `rest`. */
bool next_field(pb_bytes *rest, uint32_t number, pb_bytes *bytes);

/* The value under `key` in a map field. Its data is NULL if there is none. */
pb_bytes map_value(pb_bytes message, uint32_t number, const char *key);

/* A node's AttrValue, likewise. */
static inline pb_bytes attr_of(pb_bytes node, const char *name) {
    return map_value(node, NODE_ATTR, name);
}

/* Text that the arena owns. */
const char *arena_format(import_arena *arena, const char *format, ...) TN_PRINTF(2, 3);

/* TN_DTYPE_DEFAULT for a DataType that tenon lacks; and its name there, such as "DT_FLOAT". */
tn_dtype tf_dtype_from_code(uint64_t code);
const char *tf_dtype_name(uint64_t code);

/* A TensorShapeProto. Fails on a rank over TN_MAX_RANK. */
tn_dims tf_read_shape(tn_scope *s, pb_bytes message);

/* Whether two shapes, each perhaps partly unknown, can be the same. If so, `shape` gains what
 * `other` knows. */
bool tf_merge_shapes(tn_dims *shape, const tn_dims *other);

/* Exactly `size` bytes of `content` as a tensor, without a copy unless they are few or bools. */
tn_tensor *tf_tensor_at(tn_scope *s, tn_tensor *content, uint64_t offset, uint64_t size,
                        tn_dtype dtype, tn_dims shape);

/* A TensorProto that lies in `content`. */
tn_tensor *tf_read_tensor(tn_scope *s, tn_tensor *content, pb_bytes message);

#endif
