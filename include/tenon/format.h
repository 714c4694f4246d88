/* File formats: what a plugin provides to stand behind tn_load, tn_save and their kin. */
#ifndef TENON_FORMAT_H
#define TENON_FORMAT_H

#include <stdio.h>

#include <tenon/graph.h>

TN_BEGIN_DECLS

/* What is being read. The core puts the path before any error's message. */
typedef struct tn_source {
    size_t size;
    const char *path;     /* NULL for memory */
    bool is_folder;       /* then it has no bytes of its own */
    const uint8_t *bytes; /* the whole content */
    size_t byte_count;
    tn_tensor *content;     /* the same as a u8 vector, for tn_from_bytes */
    const tn_attr *options; /* only ones that the format declared, and of the declared kinds */
    int32_t option_count;
} tn_source;

/* Where to write. The core checks the stream for errors and puts the file in place afterwards. */
typedef struct tn_sink {
    size_t size;
    FILE *file;            /* empty, binary and seekable */
    const char *extension; /* in lower case, without the dot */
    const tn_attr *options;
    int32_t option_count;
} tn_sink;

typedef enum tn_match {
    TN_MATCH_NO = 0,     /* chosen only by extension, so that it can say what is wrong */
    TN_MATCH_LIKELY = 1, /* chosen unless another is certain or has the extension */
    TN_MATCH_CERTAIN = 2 /* by a magic number or the like */
} tn_match;

/* Each callback is optional. `load` and `load_graph` get a scope whose device is `cpu`, and whose
 * temporaries are released for them. `probe` sees all of the caller's options, unchecked. */
typedef struct tn_format {
    size_t size;
    const char *name;
    const char *extensions; /* lower case, separated by spaces, without dots */
    const tn_attr *options; /* the name and kind of each that it takes */
    int32_t option_count;
    tn_match (*probe)(const tn_source *source);
    tn_map *(*load)(tn_scope *s, const tn_source *source);
    tn_graph *(*load_graph)(tn_scope *s, const tn_source *source);

    /* The tensors are contiguous and on `cpu`. A lone one from tn_save is called "". */
    tn_status (*save)(tn_scope *s, const tn_sink *sink, const tn_map *tensors);

    /* Its scope is an eager one on `cpu`. */
    tn_status (*save_graph)(tn_scope *s, const tn_sink *sink, const tn_graph *graph);
} tn_format;

/* For `save_graph`: the graph with its variables as constants, folded and pruned, and with each
 * node that `keeps` declines replaced by its decomposition. A node stays if it has none, or one
 * that needs sizes that are not known; a late-bound one is bound if it can be. `dims` is NULL or as
 * in tn_plan_options. Fails if the graph writes variables. The result's first values are its inputs
 * and then, in a subgraph, the outer values that its node lists last; only these have neither a
 * producer nor a constant. */
typedef bool tn_node_filter(const tn_graph *graph, const tn_node *node);
TN_API tn_graph *tn_graph_lower(tn_scope *s, const tn_graph *graph, const char *dims,
                                tn_node_filter *keeps);

/* A tensor over part of `content` (any contiguous host tensor), from byte `offset`, bounds-checked
 * and without a copy. `strides` may be NULL. Where the elements are misaligned, those of writable
 * content are copied; a model's content is read-only, and its weights stay in place. */
TN_API tn_tensor *tn_from_bytes(tn_scope *s, tn_tensor *content, uint64_t offset, tn_dtype dtype,
                                tn_dims shape, const int64_t *strides);

/* The content of a file that belongs to the source, such as external weights, as a read-only u8
 * vector. `name` is relative to the source's folder and may not lead out of it. Links may, but only
 * into the folder that really holds the source, or the stores of the Hugging Face cache that it is
 * in. A format keeps tensors over any content, and no pointers, once it has returned. */
TN_API tn_tensor *tn_source_open(tn_scope *s, const tn_source *source, const char *name);

TN_END_DECLS

#endif
