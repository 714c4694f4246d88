/* TensorProto: ONNX's dtypes, and tensors read in place where their encoding allows. */
#ifndef TENON_PLUGINS_ONNX_TENSOR_H
#define TENON_PLUGINS_ONNX_TENSOR_H

#include <tenon/plugin.h>

#include "plugins/protobuf/reader.h"

enum {
    TENSOR_DIMS = 1,
    TENSOR_DTYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};

enum { CODE_STRING = 8, CODE_COMPLEX64 = 14, CODE_COMPLEX128 = 15 };

/* Between TensorProto.DataType and ours; 0 where the other side has none. */
tn_dtype onnx_dtype_from_code(int64_t code);
int onnx_code_from_dtype(tn_dtype dtype);

/* What to call a DataType that we have no dtype for: "a tensor of strings". */
const char *onnx_refused_dtype(int64_t code);

/* The bytes that so many elements take, or -1 if that overflows. */
int64_t onnx_byte_count(tn_dtype dtype, int64_t count);

/* The file that tensors are read from, and the external files that have been opened for it. */
typedef struct onnx_files {
    const tn_source *source;
    tn_map *opened;
} onnx_files;

/* A real tensor on `cpu`, from a TensorProto or a SparseTensorProto within the source's bytes. */
tn_tensor *onnx_read_tensor(tn_scope *s, const onnx_files *files, pb_bytes message, bool is_sparse);

pb_bytes onnx_tensor_name(pb_bytes message, bool is_sparse);

extern const tn_format onnx_tensor_format;

#endif
