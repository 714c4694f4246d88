/* What torch.save writes: a pickle whose tensors are views of storages, which lie outside it. */
#ifndef TENON_PLUGINS_CHECKPOINT_H
#define TENON_PLUGINS_CHECKPOINT_H

#include "plugins/pytorch/archive.h"
#include "plugins/pytorch/pickle.h"

typedef struct storage {
    const char *key;
    const char *type;    /* "torch.FloatStorage" */
    tn_tensor *bytes;    /* a u8 vector; NULL until the container has found it */
    tn_tensor *elements; /* the same, aligned and in the host's byte order, once needed */
} storage;

typedef struct checkpoint {
    tn_scope *s;
    const tn_source *source;
    pickled *root;
    size_t pickle_size;
    storage *storages; /* sorted by key, each once */
    size_t storage_count;
    bool is_big_endian;
    bool is_script; /* then its objects' classes are TorchScript's, in the same archive */
} checkpoint;

/* Reads the main pickle and lists the storages that it refers to. */
tn_status checkpoint_read(checkpoint *c, pickle_input *input);

/* The same for an archive's NAME.pkl, whose storages it finds in the folder NAME. */
tn_status checkpoint_open(checkpoint *c, archive *a, const char *name);

/* NULL if the pickle does not refer to it. */
storage *checkpoint_storage(const checkpoint *c, const char *key);

/* The size of an element of a storage of this type; 0 if it is unknown. */
int storage_element_size(const char *type);

/* The storage type for a dtype, such as "FloatStorage"; NULL for one that has none of its own. */
const char *storage_type_of(tn_dtype dtype);

/* What a call of torch._utils._rebuild_tensor_v2 or its kin makes; TN_NONE for any other call. */
tn_tensor *checkpoint_tensor(checkpoint *c, const pickled *call);

/* The dtype and the shape of such a call's tensor, whose data the file need not have. */
tn_dtype checkpoint_describe(checkpoint *c, const pickled *call, tn_dims *shape);

/* Every tensor, under the keys that lead to it joined by dots. */
tn_map *checkpoint_tensors(checkpoint *c);

/* Writes the tensors as torch.save writes a dict of them. */
tn_status checkpoint_save(tn_scope *s, const tn_sink *sink, const tn_map *tensors);

#endif
