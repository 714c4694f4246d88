/* Reading and writing files. Each format is a plugin, known by content first and extension second.
 *
 * Options are named values that the format documents; one that it does not know is an error. The
 * string option "format" names the format outright.
 *
 * What is loaded is owned: nothing that happens to a file afterwards changes it, and a file that
 * changes during the load is an error. The integer option "map", set to 1, maps large files
 * instead. Only what is used is then read, and processes share it, but the files must not be
 * written or cut short while their tensors, graphs or plans live. */
#ifndef TENON_IO_H
#define TENON_IO_H

#include <tenon/attr.h>

TN_BEGIN_DECLS

/* The one tensor of a file, on the scope's device. Of a file with several, the string option
 * "name" picks one. Writing to the tensor never changes the file. */
TN_API tn_tensor *tn_load(tn_scope *s, const char *path);
TN_API tn_tensor *tn_load_with(tn_scope *s, const char *path, const tn_attr *options, int count);
TN_API tn_tensor *tn_load_memory(tn_scope *s, const void *data, size_t bytes,
                                 const tn_attr *options, int count);

/* All the tensors of a file. One that has no name in the file is called "". */
TN_API tn_map *tn_load_map(tn_scope *s, const char *path, const tn_attr *options, int count);

/* Writes the format that the extension names. On failure the old file is left whole. */
TN_API tn_status tn_save(tn_scope *s, const char *path, tn_tensor *tensor);
TN_API tn_status tn_save_with(tn_scope *s, const char *path, tn_tensor *tensor,
                              const tn_attr *options, int count);
TN_API tn_status tn_save_map(tn_scope *s, const char *path, const tn_map *tensors,
                             const tn_attr *options, int count);

/* A model as a graph. The memory form copies what it needs before it returns. */
TN_API tn_graph *tn_graph_load(tn_scope *s, const char *path);
TN_API tn_graph *tn_graph_load_with(tn_scope *s, const char *path, const tn_attr *options,
                                    int count);
TN_API tn_graph *tn_graph_load_memory(tn_scope *s, const void *data, size_t bytes,
                                      const tn_attr *options, int count);

/* Writes a graph as tn_save writes tensors. A model gets the present values of the variables. */
TN_API tn_status tn_graph_save(tn_scope *s, const char *path, const tn_graph *graph);
TN_API tn_status tn_graph_save_with(tn_scope *s, const char *path, const tn_graph *graph,
                                    const tn_attr *options, int count);

typedef struct tn_format_info {
    size_t size;
    const char *name;
    const char *extensions; /* separated by spaces, without dots */
    bool loads_tensors;
    bool saves_tensors;
    bool loads_graphs;
    bool saves_graphs;
} tn_format_info;

/* The installed formats, valid for the life of the process; NULL past the end. */
TN_API const tn_format_info *tn_format_at(int index);

/* The format that would read this file. Fails if there is none. */
TN_API const tn_format_info *tn_format_of(tn_scope *s, const char *path);

TN_END_DECLS

#endif
