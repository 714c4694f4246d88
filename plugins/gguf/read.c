/* Reads GGUF's header: the keys, and then each tensor's name, shape, type and place. */
#include "plugins/gguf/gguf.h"

#include <inttypes.h>
#include <string.h>

enum { VALUE_STRING = 8, VALUE_ARRAY = 9, MAX_RANK = 4, MAX_ENTRIES = 1 << 20, MAX_PARTS = 9999 };

static const tn_dtype value_dtypes[] = {TN_U8,  TN_I8,   TN_U16,        TN_I16, TN_U32, TN_I32,
                                        TN_F32, TN_BOOL, [10] = TN_U64, TN_I64, TN_F64};

static const gguf_type types[] = {
    [0] = {"f32", TN_F32, 1, 4},      [1] = {"f16", TN_F16, 1, 2},
    [2] = {"q4_0", TN_U8, 32, 18},    [3] = {"q4_1", TN_U8, 32, 20},
    [6] = {"q5_0", TN_U8, 32, 22},    [7] = {"q5_1", TN_U8, 32, 24},
    [8] = {"q8_0", TN_U8, 32, 34},    [9] = {.name = "Q8_1"},
    [10] = {"q2_k", TN_U8, 256, 84},  [11] = {"q3_k", TN_U8, 256, 110},
    [12] = {"q4_k", TN_U8, 256, 144}, [13] = {"q5_k", TN_U8, 256, 176},
    [14] = {"q6_k", TN_U8, 256, 210}, [15] = {.name = "Q8_K"},
    [16] = {.name = "IQ2_XXS"},       [17] = {.name = "IQ2_XS"},
    [18] = {.name = "IQ3_XXS"},       [19] = {.name = "IQ1_S"},
    [20] = {"iq4_nl", TN_U8, 32, 18}, [21] = {.name = "IQ3_S"},
    [22] = {.name = "IQ2_S"},         [23] = {.name = "IQ4_XS"},
    [24] = {"i8", TN_I8, 1, 1},       [25] = {"i16", TN_I16, 1, 2},
    [26] = {"i32", TN_I32, 1, 4},     [27] = {"i64", TN_I64, 1, 8},
    [28] = {"f64", TN_F64, 1, 8},     [29] = {.name = "IQ1_M"},
    [30] = {"bf16", TN_BF16, 1, 2},   [31] = {.name = "Q4_0_4_4"},
    [32] = {.name = "Q4_0_4_8"},      [33] = {.name = "Q4_0_8_8"},
    [34] = {.name = "TQ1_0"},         [35] = {.name = "TQ2_0"},
    [39] = {"mxfp4", TN_U8, 32, 17},  [40] = {.name = "NVFP4"},
    [41] = {.name = "Q1_0"},          [42] = {.name = "Q2_0"}};

typedef struct reader {
    import_arena arena;
    const uint8_t *start;
    size_t at, end;
    bool has_failed;
} reader;

static bool is_ok(reader *r) { return !(r->has_failed = tn_scope_status(r->arena.s) != TN_OK); }

/* No bytes, once the reader has failed. */
static pb_bytes take(reader *r, uint64_t count) {
    if (!r->has_failed && count > r->end - r->at) {
        r->has_failed = true;
        tn_fail(r->arena.s, TN_ERROR_FORMAT,
                "the file is cut off or damaged: its header needs %" PRIu64
                " bytes after byte %zu of %zu",
                count, r->at, r->end);
    }
    if (r->has_failed) return (pb_bytes){r->start, 0};
    r->at += count;
    return (pb_bytes){r->start + r->at - count, count};
}

static uint64_t take_number(reader *r, int bytes) {
    pb_bytes taken = take(r, (uint64_t)bytes);
    uint64_t number = 0;
    if (!r->has_failed) memcpy(&number, taken.data, (size_t)bytes);
    return number;
}

static const char *take_name(reader *r) {
    pb_bytes name = take(r, take_number(r, 8));
    if (memchr(name.data, 0, name.size) || name.size > UINT16_MAX)
        tn_fail(r->arena.s, TN_ERROR_FORMAT, "the name \"%s\" is damaged",
                excerpt_of(name.data, name.size).text);
    return is_ok(r) ? arena_text(&r->arena, name) : "";
}

/* A count of things that each take at least `bytes` of the file. */
static uint64_t take_count(reader *r, uint64_t bytes, uint64_t limit, const char *what) {
    uint64_t count = take_number(r, 8);
    if (count > (r->end - r->at) / bytes)
        tn_fail(r->arena.s, TN_ERROR_FORMAT,
                "the file is cut off or damaged: its %zu bytes cannot hold %" PRIu64 " %s", r->end,
                count, what);
    else if (count > limit)
        tn_fail(r->arena.s, TN_ERROR_UNSUPPORTED, "it has over %" PRIu64 " %s", limit, what);
    return is_ok(r) ? count : 0;
}

static gguf_value take_value(reader *r) {
    uint64_t type = take_number(r, 4);
    gguf_value value = {.is_array = type == VALUE_ARRAY, .count = 1};
    if (value.is_array) type = take_number(r, 4);
    if (type == VALUE_ARRAY)
        tn_fail(r->arena.s, TN_ERROR_UNSUPPORTED, "it is an array of arrays");
    else if (type >= (uint64_t)COUNT_OF(value_dtypes))
        tn_fail(r->arena.s, TN_ERROR_FORMAT, "GGUF has no type of value %" PRIu64, type);
    if (!is_ok(r)) return value;
    value.dtype = value_dtypes[type];
    uint64_t bytes = type == VALUE_STRING ? 8 : (uint64_t)tn_dtype_bits(value.dtype) / 8;
    if (value.is_array) value.count = take_count(r, bytes, UINT64_MAX, "elements");
    size_t start = r->at;
    if (type != VALUE_STRING) take(r, value.count * bytes);
    for (uint64_t i = 0; type == VALUE_STRING && i < value.count && !r->has_failed; i++)
        take(r, take_number(r, 8));
    value.bytes = (pb_bytes){r->start + start, r->at - start};
    return value;
}

static void name_in_error(reader *r, const char *kind, const char *name) {
    if (!is_ok(r) && *name)
        tn_fail_context(r->arena.s, "%s %s", kind, excerpt_of(name, strlen(name)).text);
}

static void take_keys(reader *r, gguf_file *file, int count) {
    file->values = arena_allocate(&r->arena, (size_t)count, sizeof *file->values);
    names_init(&r->arena, &file->keys, (size_t)count);
    for (int i = 0; i < count && is_ok(r); i++) {
        const char *key = take_name(r);
        file->values[i] = take_value(r);
        if (is_ok(r) && names_add(&file->keys, key) != i)
            tn_fail(r->arena.s, TN_ERROR_FORMAT, "it comes twice");
        name_in_error(r, "key", key);
    }
}

static void take_tensor(reader *r, gguf_tensor *t) {
    tn_scope *s = r->arena.s;
    t->name = take_name(r);
    uint64_t rank = take_number(r, 4);
    if (rank > MAX_RANK)
        tn_fail(s, TN_ERROR_FORMAT, "it has %" PRIu64 " dimensions, and GGUF allows 4", rank);
    t->shape.rank = is_ok(r) ? (int)rank : 0;
    for (int i = t->shape.rank; i-- > 0;) t->shape.size[i] = (int64_t)take_number(r, 8);
    uint64_t type = take_number(r, 4);
    t->offset = take_number(r, 8);
    if (type < (uint64_t)COUNT_OF(types) && types[type].name)
        t->type = &types[type];
    else
        tn_fail(s, TN_ERROR_UNSUPPORTED, "its type, number %" PRIu64 ", is unknown", type);
    name_in_error(r, "tensor", t->name);
}

/* The shape in the units of the type's dtype. */
static tn_dims stored_shape(tn_scope *s, const gguf_tensor *t) {
    tn_dims shape = t->shape;
    if (!gguf_is_quantized(t)) return shape;
    int64_t row = shape.rank ? shape.size[shape.rank - 1] : 1;
    if (row < 0 || row > INT64_MAX / 2 || row % t->type->block_elements)
        tn_fail(s, TN_ERROR_FORMAT,
                "a row of %" PRId64 " elements is no whole number of %s's blocks of %d", row,
                t->type->name, t->type->block_elements);
    else
        shape.size[shape.rank - 1] = row / t->type->block_elements * t->type->block_bytes;
    return shape;
}

/* Makes the offsets count from the start of the file. Tensors may not overlap so far that together
 * they are larger than it. */
static void place_tensors(reader *r, gguf_file *file) {
    tn_scope *s = r->arena.s;
    double wanted = gguf_number(s, file, "general.alignment", 32);
    uint64_t alignment = wanted >= 1 && wanted <= 1 << 30 ? (uint64_t)wanted : 3;
    if (alignment & (alignment - 1))
        tn_fail(s, TN_ERROR_FORMAT, "general.alignment is %g, no power of two", wanted);
    uint64_t start = (r->at + alignment - 1) / alignment * alignment;
    uint64_t room = start < r->end ? r->end - start : 0, unclaimed = room;
    for (int i = 0; i < file->tensor_count && is_ok(r); i++) {
        gguf_tensor *t = &file->tensors[i];
        tn_dims shape = stored_shape(s, t);
        uint64_t bytes =
            t->type->dtype ? (uint64_t)elements_byte_count(s, t->type->dtype, &shape) : 0;
        if (t->offset > room || bytes > room - t->offset)
            tn_fail(s, TN_ERROR_FORMAT,
                    "the file is cut off: the tensor needs %" PRIu64 " bytes from byte %" PRIu64
                    " of data that has %" PRIu64,
                    bytes, t->offset, room);
        else if (t->offset % alignment || bytes > unclaimed)
            tn_fail(s, TN_ERROR_FORMAT,
                    "its offset is not aligned, or its bytes overlap another tensor's");
        unclaimed -= bytes;
        t->offset = bytes ? start + t->offset : 0;
        t->content = file->content;
        name_in_error(r, "tensor", t->name);
    }
}

static void read_part(tn_scope *s, tn_tensor *content, gguf_file *file) {
    *file = (gguf_file){.content = content};
    reader r = {{s, NULL, 0},
                content ? tn_data_ptr(content) : NULL,
                0,
                content ? (size_t)tn_numel(content) : 0,
                false};
    if (is_ok(&r) && (r.end < 4 || memcmp(r.start, "GGUF", 4) != 0))
        tn_fail(s, TN_ERROR_FORMAT, "this is not a GGUF file: it starts with \"%s\"",
                r.end ? excerpt_of(r.start, r.end < 32 ? r.end : 32).text : "");
    if (!is_ok(&r)) return;
    take(&r, 4);
    uint64_t version = take_number(&r, 4);
    if (version && version % (1 << 24) == 0)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "it is big-endian; gguf-convert-endian converts it");
    else if (version != 2 && version != 3)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "it has version %" PRIu64 " of GGUF, and 2 and 3 can be read", version);
    int tensor_count = (int)take_count(&r, 24, MAX_ENTRIES, "tensors");
    take_keys(&r, file, (int)take_count(&r, 13, MAX_ENTRIES, "keys"));
    file->tensors = tn_scope_alloc(s, (size_t)tensor_count, sizeof *file->tensors);
    while (file->tensor_count < tensor_count && is_ok(&r))
        take_tensor(&r, &file->tensors[file->tensor_count++]);
    if (is_ok(&r)) place_tensors(&r, file);
}

/* The parts of a split model are called NAME-00001-of-00003.gguf and so on. */
static void join_parts(tn_scope *s, const tn_source *source, gguf_file *file, double count) {
    const char *slash = source->path ? strrchr(source->path, '/') : NULL;
    const char *own = slash ? slash + 1 : source->path ? source->path : "";
    char ending[32], name[512];
    int parts = count <= MAX_PARTS ? (int)count : 0;
    int stem = (int)strlen(own) - snprintf(ending, sizeof ending, "-00001-of-%05d.gguf", parts);
    if (stem < 0 || strcmp(own + stem, ending) != 0)
        tn_fail(s, TN_ERROR_FORMAT,
                "it is one of %g parts; open the first, whose name must end in %s", count, ending);
    double total = gguf_number(s, file, "split.tensors.count", 0);
    gguf_tensor *all = total >= file->tensor_count && total <= MAX_ENTRIES
                           ? tn_scope_alloc(s, (size_t)total, sizeof *all)
                           : NULL;
    gguf_file part = *file;
    int found = 0;
    for (int i = 1; all && tn_scope_status(s) == TN_OK && found + part.tensor_count <= total; i++) {
        memcpy(all + found, part.tensors, (size_t)part.tensor_count * sizeof *all);
        found += part.tensor_count;
        if (i == parts) break;
        snprintf(name, sizeof name, "%.*s-%05d-of-%05d.gguf", stem, own, i + 1, parts);
        tn_tensor *content = tn_source_open(s, source, name);
        read_part(s, content, &part);
        if (content) tn_fail_context(s, "%s", name);
    }
    if (!all || found != total)
        tn_fail(s, TN_ERROR_FORMAT, "its parts do not hold the %g tensors of split.tensors.count",
                total);
    file->tensors = all;
    file->tensor_count = found;
}

bool gguf_read(tn_scope *s, const tn_source *source, bool joins, gguf_file *file) {
    read_part(s, source->content, file);
    if (tn_scope_status(s) != TN_OK) return false;
    double parts = gguf_number(s, file, "split.count", 1);
    if (joins && parts > 1) join_parts(s, source, file, parts);
    name_table names;
    names_init(&(import_arena){s, NULL, 0}, &names, (size_t)file->tensor_count);
    for (int i = 0; i < file->tensor_count && tn_scope_status(s) == TN_OK; i++) {
        const char *name = file->tensors[i].name;
        if (names_add(&names, name) != i)
            tn_fail(s, TN_ERROR_FORMAT, "two tensors are called %s",
                    excerpt_of(name, strlen(name)).text);
    }
    return tn_scope_status(s) == TN_OK;
}

tn_tensor *gguf_view(tn_scope *s, const gguf_tensor *t) {
    if (t->type->dtype)
        return tn_from_bytes(s, t->content, t->offset, t->type->dtype, stored_shape(s, t), NULL);
    tn_fail(
        s, TN_ERROR_UNSUPPORTED,
        "its type is %s; the quantised types that run are Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, IQ4_NL, "
        "MXFP4 and Q2_K to Q6_K",
        t->type->name);
    return NULL;
}
