/* Writing tensors as torch.save writes a state dict, with only what `weights_only` loading takes.
 */
#include "plugins/pytorch/checkpoint.h"

/* The pickle is made twice: to learn its size, and into memory of that size. */
typedef struct pickler {
    uint8_t *bytes;
    size_t size;
} pickler;

static void put(pickler *p, const void *data, size_t size) {
    if (p->bytes) memcpy(p->bytes + p->size, data, size);
    p->size += size;
}

/* Opcodes, and the lines of names, are given as text: Python's pickletools explains them. */
static void put_text(pickler *p, const char *text) { put(p, text, strlen(text)); }

static void put_string(pickler *p, const char *text) {
    put_text(p, "X");
    put(p, &(uint32_t){(uint32_t)strlen(text)}, 4);
    put_text(p, text);
}

static void put_integer(pickler *p, int64_t value) {
    put_text(p, "\x8a\x08");
    put(p, &value, 8);
}

static void put_dims(pickler *p, tn_dims dims) {
    put_text(p, "(");
    for (int i = 0; i < dims.rank; i++) put_integer(p, dims.size[i]);
    put_text(p, "t");
}

/* The dtypes that have no storage type of their own. */
static const char *newer_dtype(tn_dtype dtype) {
    switch (dtype) {
    case TN_U16: return "uint16";
    case TN_U32: return "uint32";
    case TN_U64: return "uint64";
    case TN_F8_E4M3FN: return "float8_e4m3fn";
    case TN_F8_E4M3FNUZ: return "float8_e4m3fnuz";
    case TN_F8_E5M2: return "float8_e5m2";
    case TN_F8_E5M2FNUZ: return "float8_e5m2fnuz";
    case TN_F8_E8M0: return "float8_e8m0fnu";
    default: return NULL;
    }
}

static size_t byte_count(const tn_tensor *t) {
    return (size_t)tn_numel(t) * (size_t)(tn_dtype_bits(tn_dtype_of(t)) / 8);
}

static void put_tensor(pickler *p, const tn_tensor *t, int number) {
    const char *newer = newer_dtype(tn_dtype_of(t));
    char key[16];
    snprintf(key, sizeof key, "%d", number);
    put_text(p, newer ? "ctorch._utils\n_rebuild_tensor_v3\n(("
                      : "ctorch._utils\n_rebuild_tensor_v2\n((");
    put_string(p, "storage");
    put_text(p, newer ? "ctorch.storage\n" : "ctorch\n");
    put_text(p, newer ? "UntypedStorage" : storage_type_of(tn_dtype_of(t)));
    put_text(p, "\n");
    put_string(p, key);
    put_string(p, "cpu");
    put_integer(p, newer ? (int64_t)byte_count(t) : tn_numel(t));
    put_text(p, "tQ");
    put_integer(p, 0);
    put_dims(p, tn_shape(t));
    put_dims(p, tn_strides(t));
    put_text(p, "\x89");
    put_text(p, "ccollections\nOrderedDict\n)R");
    if (newer) {
        put_text(p, "ctorch\n");
        put_text(p, newer);
        put_text(p, "\n");
    }
    put_text(p, "tR");
}

static void put_all(pickler *p, const tn_map *tensors) {
    bool is_lone = tn_map_count(tensors) == 1 && !*tn_map_name(tensors, 0);
    put_text(p, is_lone ? "\x80\x02" : "\x80\x02}");
    for (int i = 0; i < tn_map_count(tensors); i++) {
        if (!is_lone) put_string(p, tn_map_name(tensors, i));
        put_tensor(p, tn_map_tensor(tensors, i), i);
        if (!is_lone) put_text(p, "s");
    }
    put_text(p, ".");
}

static void write_entry(tn_scope *s, FILE *file, zip_entry *entry, const char *name,
                        zip_piece content) {
    *entry = (zip_entry){.name = string_of(s, name, strlen(name)), .method = ZIP_STORED};
    if (entry->name) zip_write_entry(s, file, entry, &content, 1);
}

tn_status checkpoint_save(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    enum { OTHER_ENTRIES = 3 };
    size_t count = (size_t)tn_map_count(tensors);
    for (size_t i = 0; i < count; i++) {
        tn_dtype dtype = tn_dtype_of(tn_map_tensor(tensors, (int)i));
        if (!newer_dtype(dtype) && !storage_type_of(dtype))
            return tn_fail(s, TN_ERROR_DTYPE, "PyTorch's files cannot hold %s",
                           tn_dtype_name(dtype));
    }
    pickler p = {0};
    put_all(&p, tensors);
    p = (pickler){.bytes = tn_scope_alloc(s, p.size, 1)};
    zip_entry *entries = tn_scope_alloc(s, count + OTHER_ENTRIES, sizeof *entries);
    if (!entries) return tn_scope_status(s);
    put_all(&p, tensors);

    write_entry(s, sink->file, &entries[0], "archive/data.pkl", (zip_piece){p.bytes, p.size});
    write_entry(s, sink->file, &entries[1], "archive/byteorder", (zip_piece){"little", 6});
    write_entry(s, sink->file, &entries[2], "archive/version", (zip_piece){"3\n", 2});
    for (size_t i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        const tn_tensor *t = tn_map_tensor(tensors, (int)i);
        char name[48];
        snprintf(name, sizeof name, "archive/data/%zu", i);
        write_entry(s, sink->file, &entries[OTHER_ENTRIES + i], name,
                    (zip_piece){tn_data_ptr(t), byte_count(t)});
    }
    if (tn_scope_status(s) == TN_OK)
        zip_write_directory(sink->file, entries, count + OTHER_ENTRIES);
    return tn_scope_status(s);
}
