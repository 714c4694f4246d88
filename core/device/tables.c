/* Checking the tables that a plugin gives, and copying them into this release's layout. */
#include <string.h>

#include "core/device/loader.h"

enum { MAX_ATTRIBUTES = 32 };

/* Copies a NULL-terminated list of sized structs into an array whose entries are `stride` apart
 * and start with the struct. Each must reach at least to `least` bytes. */
static void *copy_list(tn_scope *s, plugin *p, const void *list, const char *what, size_t least,
                       size_t size, size_t stride, int *count) {
    const void *const *entries = list;
    *count = 0;
    while (entries && entries[*count]) ++*count;
    char *copies = bump_alloc(s, &p->memory, (size_t)*count, stride);
    for (int i = 0; copies && i < *count; i++) {
        if (*(const size_t *)entries[i] < least)
            tn_fail(s, TN_ERROR_PLUGIN, "%s %d gives its size as %zu; set it to sizeof its struct",
                    what, i, *(const size_t *)entries[i]);
        memory_copy_sized(copies + (size_t)i * stride, size, entries[i]);
    }
    if (!scope_ok(s)) *count = 0;
    return copies;
}

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)0)->field))

/* Names appear in TENON_BACKEND and TENON_OPTIONS, which have separators of their own. */
static bool check_name(tn_scope *s, const char *what, const char *name) {
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (!name || !*name)
        tn_fail(s, TN_ERROR_PLUGIN, "a %s has no name", what);
    else if (name[strspn(name, letters)] || strlen(name) > 40)
        tn_fail(s, TN_ERROR_PLUGIN, "the %s name \"%s\" is not up to 40 letters, digits, _ and -",
                what, name);
    return scope_ok(s);
}

static void check_device_ops(tn_scope *s, const backend *b) {
    const tn_device_ops *ops = &b->device_ops;
    bool streams = ops->stream_new || ops->stream_wait || ops->stream_free;
    bool replays = ops->replay_begin || ops->replay_end || ops->replay_run || ops->replay_free;
    const char *missing = !ops->count                     ? "count"
                          : !ops->allocate                ? "allocate"
                          : !ops->free                    ? "free"
                          : !ops->upload                  ? "upload"
                          : !ops->download                ? "download"
                          : streams && !ops->stream_new   ? "stream_new"
                          : streams && !ops->stream_wait  ? "stream_wait"
                          : streams && !ops->stream_free  ? "stream_free"
                          : replays && !ops->replay_begin ? "replay_begin"
                          : replays && !ops->replay_end   ? "replay_end"
                          : replays && !ops->replay_run   ? "replay_run"
                          : replays && !ops->replay_free  ? "replay_free"
                                                          : NULL;
    const char *kind = b->table.device_kind;
    if (missing) tn_fail(s, TN_ERROR_PLUGIN, "its device table lacks the function %s", missing);
    if (strcmp(kind, "cpu") == 0 || strcmp(kind, "auto") == 0)
        tn_fail(s, TN_ERROR_PLUGIN, "it brings devices, so it needs a device_kind other than %s",
                kind);
}

static void accept_arithmetic(tn_scope *s, tn_backend *table) {
    tn_dtype *const dtypes[] = {&table->storage_dtype, &table->accumulator_dtype};
    for (int i = 0; i < 2; i++) {
        if (*dtypes[i] == TN_F32) *dtypes[i] = TN_DTYPE_DEFAULT;
        const int bits = *dtypes[i] == TN_F16 ? 11 : *dtypes[i] == TN_BF16 ? 8 : 0;
        if (*dtypes[i] && !bits)
            tn_fail(s, TN_ERROR_PLUGIN, "it stores or sums in neither f16, bf16 nor f32");
        if (bits && (!table->fast_precision_bits || bits < table->fast_precision_bits))
            table->fast_precision_bits = bits;
    }
}

static void accept_backend(tn_scope *s, plugin *p, backend *b) {
    tn_backend *table = &b->table;
    if (!table->device_kind) table->device_kind = "cpu";
    if (!check_name(s, "backend", table->name) || !check_name(s, "device kind", table->device_kind))
        return;
    if (table->devices) {
        memory_copy_sized(&b->device_ops, sizeof b->device_ops, table->devices);
        table->devices = &b->device_ops;
        check_device_ops(s, b);
    }
    if (table->compiler) {
        memory_copy_sized(&b->compiler, sizeof b->compiler, table->compiler);
        table->compiler = &b->compiler;
        if (!b->compiler.load || !b->compiler.run || !table->claim)
            tn_fail(s, TN_ERROR_PLUGIN, "a compiler needs the functions load, run and claim");
    }
    accept_arithmetic(s, table);
    b->plugin = &p->info;
    b->kernels = copy_list(s, p, table->kernels, "kernel", END_OF(tn_kernel, op), sizeof(tn_kernel),
                           sizeof(tn_kernel), &b->kernel_count);
    for (int i = 0; i < b->kernel_count; i++) {
        const tn_kernel *kernel = &b->kernels[i];
        if (!kernel->op)
            tn_fail(s, TN_ERROR_PLUGIN, "kernel %d names no operator", i);
        else if (!kernel->run)
            tn_fail(s, TN_ERROR_PLUGIN, "its kernel for %s lacks the function run", kernel->op);
        else if (strcmp(kernel->op, "copy") == 0 && !(kernel->flags & TN_KERNEL_STRIDED))
            tn_fail(s, TN_ERROR_PLUGIN, "its kernel for copy must have TN_KERNEL_STRIDED");
    }
    if (tn_fail_context(s, "backend %s", table->name) != TN_OK) return;
    b->info =
        (tn_backend_info){.size = sizeof b->info,
                          .name = table->name,
                          .plugin = p->info.name,
                          .device_kind = table->device_kind,
                          .priority = table->priority,
                          .precision_bits = table->precision_bits ? table->precision_bits : 24,
                          .description = "",
                          .table = table};
    lock_init(&b->lock);
}

static void accept_format(tn_scope *s, format *f) {
    tn_format *table = &f->table;
    if (!check_name(s, "format", table->name)) return;
    if (!table->extensions) table->extensions = "";
    f->info = (tn_format_info){.size = sizeof f->info,
                               .name = table->name,
                               .extensions = table->extensions,
                               .loads_tensors = table->load != NULL,
                               .saves_tensors = table->save != NULL,
                               .loads_graphs = table->load_graph != NULL,
                               .saves_graphs = table->save_graph != NULL};
}

static void accept_transport(tn_scope *s, const tn_transport *table) {
    if (check_name(s, "transport", table->name) &&
        !(table->join && table->all_reduce && table->broadcast && table->all_gather))
        tn_fail(s, TN_ERROR_PLUGIN,
                "transport %s lacks one of join, all_reduce, broadcast and all_gather",
                table->name);
}

/* The dot keeps a plugin's operators apart from built-in ones, of this release or a later one. */
static void accept_op(tn_scope *s, const tn_op_def *op) {
    if (!op->name || !strchr(op->name, '.')) {
        tn_fail(s, TN_ERROR_PLUGIN, "the operator name \"%s\" is not of the form domain.Name",
                op->name ? op->name : "");
        return;
    }
    int inputs = 0;
    const char *names = op->inputs;
    for (word name; word_next(&names, ' ', &name);) inputs++;
    if (inputs > 32 || op->attr_count < 0 || op->attr_count > MAX_ATTRIBUTES)
        tn_fail(s, TN_ERROR_PLUGIN, "operator %s has over 32 inputs or attributes", op->name);
    else if (op->flags & TN_OP_EVALUATED && !op->decompose)
        tn_fail(s, TN_ERROR_PLUGIN, "operator %s lacks the function decompose", op->name);
}

static void refuse_twin(tn_scope *s, const char *what, const char *name, const char *other_name,
                        const plugin *other) {
    if (strcmp(name, other_name) == 0)
        tn_fail(s, TN_ERROR_PLUGIN, "duplicate name: the %s %s already comes from %s", what, name,
                other->info.path);
}

/* Against itself, each entry is compared with those before it. */
static void check_twins(tn_scope *s, const plugin *p, const plugin *other) {
    bool self = p == other;
    if (!self) refuse_twin(s, "plugin", p->info.name, other->info.name, other);
    for (int i = 0; i < p->backend_count; i++)
        for (int j = 0; j < (self ? i : other->backend_count); j++) {
            const tn_backend *a = &p->backends[i].table, *b = &other->backends[j].table;
            refuse_twin(s, "backend", a->name, b->name, other);
            if (a->devices && b->devices)
                refuse_twin(s, "device kind", a->device_kind, b->device_kind, other);
        }
    for (int i = 0; i < p->format_count; i++)
        for (int j = 0; j < (self ? i : other->format_count); j++)
            refuse_twin(s, "format", p->formats[i].table.name, other->formats[j].table.name, other);
    for (int i = 0; i < p->op_count; i++)
        for (int j = 0; j < (self ? i : other->op_count); j++)
            refuse_twin(s, "operator", p->ops[i].name, other->ops[j].name, other);
    for (int i = 0; i < p->group_count; i++)
        for (int j = 0; j < (self ? i : other->group_count); j++)
            refuse_twin(s, "transport", p->groups[i].table.name, other->groups[j].table.name,
                        other);
}

static bool check_version(tn_scope *s, const tn_plugin *table) {
    if (table->size < END_OF(tn_plugin, name)) {
        tn_fail(s, TN_ERROR_PLUGIN, "its table gives its size as %zu; start it with TN_PLUGIN_HEAD",
                table->size);
        return false;
    }
    int major = table->target_version / 1000, minor = table->target_version % 1000;
    if (major != TN_VERSION_MAJOR || minor > TN_VERSION_MINOR)
        tn_fail(s, TN_ERROR_PLUGIN, "it was built for tenon %d.%d, and this is tenon %d.%d (%s)",
                major, minor, TN_VERSION_MAJOR, TN_VERSION_MINOR,
                major != TN_VERSION_MAJOR
                    ? "another major version"
                    : "upgrade, or rebuild it with a lower TN_TARGET_VERSION");
    return scope_ok(s);
}

tn_status plugin_accept(tn_scope *s, plugin *p, const tn_plugin *given, const plugin *others) {
    if (!check_version(s, given)) return s->status;
    tn_plugin table;
    memory_copy_sized(&table, sizeof table, given);
    if (!check_name(s, "plugin", table.name)) return s->status;
    p->info.name = table.name;
    p->info.version = table.version ? table.version : "";
    p->backends = copy_list(s, p, table.backends, "backend", END_OF(tn_backend, name),
                            sizeof(tn_backend), sizeof(backend), &p->backend_count);
    p->formats = copy_list(s, p, table.formats, "format", END_OF(tn_format, name),
                           sizeof(tn_format), sizeof(format), &p->format_count);
    p->ops = copy_list(s, p, table.ops, "operator", END_OF(tn_op_def, name), sizeof(tn_op_def),
                       sizeof(tn_op_def), &p->op_count);
    p->groups = copy_list(s, p, table.transports, "transport", END_OF(tn_transport, name),
                          sizeof(tn_transport), sizeof(tn_group), &p->group_count);
    for (int i = 0; i < p->group_count; i++) accept_transport(s, &p->groups[i].table);
    for (int i = 0; i < p->backend_count && scope_ok(s); i++) accept_backend(s, p, &p->backends[i]);
    for (int i = 0; i < p->format_count; i++) accept_format(s, &p->formats[i]);
    for (int i = 0; i < p->op_count; i++) accept_op(s, &p->ops[i]);
    if (scope_ok(s)) check_twins(s, p, p);
    for (const plugin *other = others; other && scope_ok(s); other = other->next)
        check_twins(s, p, other);
    if (scope_ok(s)) return TN_OK;
    bump_free(&p->memory);
    *p = (plugin){.info = {sizeof p->info, p->info.path, "", "", NULL}, .handle = p->handle};
    return s->status;
}
