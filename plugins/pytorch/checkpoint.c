/* Finding the tensors in what torch.save has pickled. */
#include "plugins/pytorch/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64, MAX_PATH = 4096 };

#define DEQUE "collections.deque"

static const struct {
    const char *name;
    tn_dtype dtype;
    int size;
} storage_types[] = {
    {"BoolStorage", TN_BOOL, 1},     {"CharStorage", TN_I8, 1},       {"ShortStorage", TN_I16, 2},
    {"IntStorage", TN_I32, 4},       {"LongStorage", TN_I64, 8},      {"ByteStorage", TN_U8, 1},
    {"HalfStorage", TN_F16, 2},      {"BFloat16Storage", TN_BF16, 2}, {"FloatStorage", TN_F32, 4},
    {"DoubleStorage", TN_F64, 8},    {"UntypedStorage", TN_U8, 1},    {"ComplexFloatStorage", 0, 8},
    {"ComplexDoubleStorage", 0, 16}, {"QInt8Storage", 0, 1},          {"QUInt8Storage", 0, 1},
    {"QInt32Storage", 0, 4}};

static const char *const dictionaries[] = {"collections.OrderedDict",
                                           "collections.defaultdict",
                                           "collections.Counter",
                                           "easydict.EasyDict",
                                           "yacs.config.CfgNode",
                                           "lightning.fabric.utilities.data.AttributeDict",
                                           "lightning_fabric.utilities.data.AttributeDict",
                                           "pytorch_lightning.utilities.parsing.AttributeDict",
                                           NULL};

/* Objects that are nothing but their attributes. */
static const char *const namespaces[] = {"argparse.Namespace", "types.SimpleNamespace",
                                         "jsonargparse._namespace.Namespace", NULL};

/* Plain values that checkpoints carry beside their tensors, and which are passed over. */
static const char *const plain_values[] = {"_codecs.encode",
                                           "datetime.date",
                                           "datetime.datetime",
                                           "datetime.time",
                                           "datetime.timedelta",
                                           "datetime.timezone",
                                           "decimal.Decimal",
                                           "fractions.Fraction",
                                           "uuid.UUID",
                                           "numpy.dtype",
                                           "numpy.core.multiarray.scalar",
                                           "numpy._core.multiarray.scalar",
                                           "torch.torch_version.TorchVersion",
                                           "torch.nn.parameter.Parameter",
                                           "torch.serialization._get_layout",
                                           "torch._tensor._rebuild_from_type_v2",
                                           NULL};
static const char *const plain_builtins[] = {"set",   "frozenset", "bytearray", "bytes", "complex",
                                             "range", "xrange",    "slice",     "list",  "dict",
                                             "int",   "long",      "float",     NULL};

static bool is_among(const char *name, const char *const *list) {
    while (*list && strcmp(name, *list) != 0) list++;
    return *list != NULL;
}

static int storage_type_index(const char *type) {
    const char *name = after(type, "torch.") ? strrchr(type, '.') + 1 : "";
    for (int i = 0; i < COUNT_OF(storage_types); i++)
        if (strcmp(name, storage_types[i].name) == 0) return i;
    return -1;
}

int storage_element_size(const char *type) {
    int index = storage_type_index(type);
    return index < 0 ? 0 : storage_types[index].size;
}

const char *storage_type_of(tn_dtype dtype) {
    for (int i = 0; i < COUNT_OF(storage_types); i++)
        if (storage_types[i].dtype == dtype) return storage_types[i].name;
    return NULL;
}

/* Python 3.13 has them in pathlib._local. */
static bool is_path(const char *name) {
    static const char *const paths[] = {"PosixPath", "WindowsPath", "PurePosixPath",
                                        "PureWindowsPath", NULL};
    return after(name, "pathlib.") && is_among(strrchr(name, '.') + 1, paths);
}

/* Anything else is a class or a function whose result only Python could tell. */
static bool is_understood(const char *name) {
    const char *builtin = after(name, after(name, "builtins.") ? "builtins." : "__builtin__.");
    const char *in_torch = after(name, "torch."); /* dtypes, Size, device, Tensor */
    return is_among(name, dictionaries) || is_among(name, namespaces) ||
           is_among(name, plain_values) || is_path(name) || strcmp(name, DEQUE) == 0 ||
           (builtin && is_among(builtin, plain_builtins)) || (in_torch && !strchr(in_torch, '.')) ||
           storage_type_index(name) >= 0 || after(name, "torch._utils._rebuild_");
}

typedef struct survey {
    checkpoint *c;
    pickled references;
} survey;

static void observe(void *context, pickled *value) {
    survey *seen = context;
    tn_scope *s = seen->c->s;
    if (value->kind == PICKLED_PERSISTENT) {
        if (strcmp(pickled_text(pickled_item(value->arguments, 0)), "storage") == 0)
            pickled_add(s, &seen->references, value->arguments);
    } else if (!seen->c->is_script && !is_understood(value->text) &&
               !INT_OPTION(seen->c->source, "skip_unsupported", 0)) {
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the file needs Python's %s, and pickled code is never run: %s",
                excerpt_of(value->text, strlen(value->text)).text,
                after(value->text, "__torch__")
                    ? "this is TorchScript, which the format torchscript reads"
                    : "save only tensors or a state_dict(), or pass over such objects with "
                      "skip_unsupported=1");
    }
}

static int by_key(const void *a, const void *b) {
    return strncmp(((const storage *)a)->key, ((const storage *)b)->key, MAX_PATH);
}

/* A reference is ("storage", type, key, device, number of elements). */
tn_status checkpoint_read(checkpoint *c, pickle_input *input) {
    survey seen = {.c = c};
    pickle_input watched = {input->next, input->left, observe, &seen};
    c->root = pickle_read(c->s, &watched);
    c->pickle_size = input->left - watched.left;
    input->next = watched.next;
    input->left = watched.left;

    size_t count = seen.references.count;
    c->storages = tn_scope_alloc(c->s, count + 1, sizeof *c->storages);
    if (!c->storages) return tn_scope_status(c->s);
    for (size_t i = 0; i < count; i++) {
        c->storages[i].type = pickled_text(pickled_item(seen.references.items[i], 1));
        c->storages[i].key = pickled_text(pickled_item(seen.references.items[i], 2));
    }
    qsort(c->storages, count, sizeof *c->storages, by_key);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || by_key(&c->storages[i], &c->storages[c->storage_count - 1]) != 0)
            c->storages[c->storage_count++] = c->storages[i];
    return TN_OK;
}

tn_status checkpoint_open(checkpoint *c, archive *a, const char *name) {
    tn_tensor *pickle = archive_read(a, name, ".pkl");
    if (pickle == TN_NONE)
        return tn_fail(c->s, TN_ERROR_FORMAT, "the archive has no %s.pkl, as torch.save's have",
                       name);
    c->is_big_endian = a->is_big_endian;
    pickle_input input = {.next = tn_data_ptr(pickle), .left = (size_t)tn_numel(pickle)};
    checkpoint_read(c, &input);
    char folder[32];
    snprintf(folder, sizeof folder, "%s/", name);
    for (size_t i = 0; i < c->storage_count && tn_scope_status(c->s) == TN_OK; i++) {
        tn_tensor *bytes = archive_read(a, folder, c->storages[i].key);
        if (bytes != TN_NONE) c->storages[i].bytes = bytes;
    }
    return tn_scope_status(c->s);
}

storage *checkpoint_storage(const checkpoint *c, const char *key) {
    return bsearch(&(storage){.key = key}, c->storages, c->storage_count, sizeof(storage), by_key);
}

static bool read_dims(tn_scope *s, const pickled *list, tn_dims *dims) {
    if (list && list->kind == PICKLED_CALL)
        list = pickled_item(list->arguments, 0); /* torch.Size */
    if (!list || list->kind != PICKLED_LIST) return false;
    if (list->count > TN_MAX_RANK) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the tensor has over %d dimensions", TN_MAX_RANK);
        return false;
    }
    dims->rank = (int)list->count;
    for (int i = 0; i < dims->rank; i++)
        if ((dims->size[i] = pickled_int(list->items[i])) < 0) return false;
    return true;
}

/* Newer dtypes have no storage type of their own, and are named apart. */
static tn_dtype tensor_dtype(tn_scope *s, const storage *data, const pickled *named) {
    const char *name = named ? pickled_text(named) : data->type, *in_torch = after(name, "torch.");
    int index = storage_type_index(name);
    tn_dtype dtype =
        index >= 0 ? storage_types[index].dtype : tn_dtype_from_name(in_torch ? in_torch : "");
    if (tn_dtype_bits(dtype) >= 8) return dtype;
    tn_fail(s, TN_ERROR_UNSUPPORTED, "tenon has no dtype for %s",
            excerpt_of(name, strlen(name)).text);
    return TN_DTYPE_DEFAULT;
}

static const pickled *reference_in(const pickled *call) {
    const pickled *first = pickled_item(call->arguments, 0);
    return first && first->kind == PICKLED_PERSISTENT ? first->arguments : NULL;
}

static storage *storage_in(const checkpoint *c, const pickled *call) {
    return checkpoint_storage(c, pickled_text(pickled_item(reference_in(call), 2)));
}

static bool names_dtype(const pickled *call) {
    return ends_with(pickled_text(call->callee), "_v3");
}

/* The arguments are (storage, offset, size, stride, requires_grad, hooks), then in version 3 a
 * dtype, then perhaps flags for a lazy negation or conjugation. */
tn_dtype checkpoint_describe(checkpoint *c, const pickled *call, tn_dims *shape) {
    const storage *data = storage_in(c, call);
    if (data && read_dims(c->s, pickled_item(call->arguments, 2), shape))
        return tensor_dtype(c->s, data,
                            names_dtype(call) ? pickled_item(call->arguments, 6) : NULL);
    tn_fail(c->s, TN_ERROR_FORMAT, "the tensor's description is damaged");
    return TN_DTYPE_DEFAULT;
}

static tn_tensor *rebuild(checkpoint *c, const pickled *call) {
    tn_scope *s = c->s;
    const pickled *reference = reference_in(call), *arguments = call->arguments;
    const pickled *flags = pickled_item(arguments, names_dtype(call) ? 7 : 6);
    storage *data = storage_in(c, call);
    int64_t offset = pickled_int(pickled_item(arguments, 1));
    tn_dims shape, strides;
    tn_dtype dtype = checkpoint_describe(c, call, &shape);
    if (!dtype) return NULL;
    if (offset < 0 || !read_dims(s, pickled_item(arguments, 3), &strides) ||
        shape.rank != strides.rank)
        tn_fail(s, TN_ERROR_FORMAT, "the tensor's description is damaged");
    else if (!data->bytes)
        tn_fail(s, TN_ERROR_FORMAT, "the file lacks the tensor's data");
    else if (flags && flags->count)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the tensor is lazily negated: save its resolve_neg()");
    if (tn_scope_status(s) != TN_OK) return NULL;

    /* Before PyTorch 0.4 a storage could be a part of another: (key, offset, size). */
    int64_t size = tn_dtype_bits(dtype) / 8, count = tn_numel(data->bytes) / size;
    int64_t part = pickled_int(pickled_item(pickled_item(reference, 5), 1));
    if (!data->elements)
        data->elements =
            elements_from_bytes(s, data->bytes, 0, dtype, TN_DIMS(count), c->is_big_endian);
    if (elements_byte_count(s, dtype, &shape) <= 0) return tn_empty_host(s, dtype, shape);
    if (offset > count || part > count || tn_dtype_of(data->elements) != dtype) {
        tn_fail(s, TN_ERROR_FORMAT, "the tensor does not fit its storage");
        return NULL;
    }
    if (part > 0) offset += part;
    return tn_from_bytes(s, data->elements, (uint64_t)(offset * size), dtype, shape, strides.size);
}

tn_tensor *checkpoint_tensor(checkpoint *c, const pickled *call) {
    const char *version = after(pickled_text(call->callee), "torch._utils._rebuild_");
    if (!version) return TN_NONE;
    if (is_among(version, (const char *[]){"tensor", "tensor_v2", "tensor_v3", NULL}))
        return rebuild(c, call);
    tn_fail(c->s, TN_ERROR_UNSUPPORTED,
            "only dense, unquantised tensors are read, and this is a %s",
            excerpt_of(version, strlen(version)).text);
    return NULL;
}

typedef struct walk {
    checkpoint *c;
    tn_map *tensors;
    char path[MAX_PATH];
    size_t steps_left; /* a pickle may hold one container any number of times, or itself */
} walk;

static void visit(walk *w, const pickled *value, int depth);

static void visit_under(walk *w, const pickled *key, const pickled *value, int depth) {
    size_t length = strlen(w->path), room = sizeof w->path - length;
    const char *dot = length ? "." : "";
    int added = key->kind == PICKLED_INT
                    ? snprintf(w->path + length, room, "%s%" PRId64, dot, key->integer)
                    : snprintf(w->path + length, room, "%s%.*s", dot, MAX_PATH,
                               key->text ? key->text : "?");
    if ((size_t)added >= room)
        tn_fail(w->c->s, TN_ERROR_FORMAT, "a name is over %d bytes long", MAX_PATH);
    visit(w, value, depth + 1);
    w->path[length] = '\0';
}

static void visit_pairs(walk *w, const pickled *dictionary, int depth) {
    for (size_t i = 0; i + 1 < dictionary->count && tn_scope_status(w->c->s) == TN_OK; i += 2)
        visit_under(w, dictionary->items[i], dictionary->items[i + 1], depth);
}

static void add_tensor(walk *w, const pickled *call) {
    tn_scope *s = w->c->s;
    tn_tensor *t = NULL;
    if (tn_map_find(w->tensors, w->path) >= 0)
        tn_fail(s, TN_ERROR_FORMAT, "two tensors have this name once their keys are joined");
    else
        t = checkpoint_tensor(w->c, call);
    add_or_explain(s, w->c->source, w->tensors, w->path, t);
}

static void visit_call(walk *w, const pickled *call, int depth) {
    const char *name = pickled_text(call->callee), *rebuilt = after(name, "torch._utils._rebuild_");
    pickled *first = pickled_item(call->arguments, 0);
    if (is_among(name, dictionaries)) {
        /* Python 2 passes the pairs as an argument. */
        for (size_t i = 0; pickled_item(pickled_item(first, i), 1) && !tn_scope_status(w->c->s);
             i++)
            visit_under(w, first->items[i]->items[0], first->items[i]->items[1], depth);
        visit_pairs(w, call, depth);
    } else if (is_among(name, namespaces)) {
        visit(w, call->state, depth + 1);
    } else if (strcmp(name, DEQUE) == 0) {
        visit(w, &(pickled){PICKLED_LIST, .items = call->items, .count = call->count}, depth + 1);
    } else if (strcmp(name, "torch._tensor._rebuild_from_type_v2") == 0) {
        pickled plain = {PICKLED_CALL, .callee = first,
                         .arguments = pickled_item(call->arguments, 2)};
        visit(w, &plain, depth + 1);
    } else if (rebuilt && after(rebuilt, "parameter")) {
        visit(w, first, depth + 1);
    } else if (rebuilt) {
        add_tensor(w, call);
    }
}

static void visit(walk *w, const pickled *value, int depth) {
    tn_scope *s = w->c->s;
    if (depth > MAX_DEPTH || w->steps_left-- == 0)
        tn_fail(s, TN_ERROR_FORMAT, "the pickle contains itself, or is nested too deeply");
    if (!value || tn_scope_status(s) != TN_OK) return;
    if (value->kind == PICKLED_CALL) visit_call(w, value, depth);
    if (value->kind == PICKLED_DICT) visit_pairs(w, value, depth);
    for (size_t i = 0; pickled_item(value, i) && tn_scope_status(s) == TN_OK; i++)
        visit_under(w, &(pickled){PICKLED_INT, .integer = (int64_t)i}, value->items[i], depth);
}

tn_map *checkpoint_tensors(checkpoint *c) {
    walk w = {.c = c, .tensors = tn_map_new(c->s), .steps_left = 4 * c->pickle_size + 10000};
    visit(&w, c->root, 0);
    if (tn_map_count(w.tensors) == 0) tn_fail(c->s, TN_ERROR_FORMAT, "the file holds no tensor");
    return w.tensors;
}
