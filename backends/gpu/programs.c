/* The programs: their source, and each device's kernels, compiled when first needed. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include <tenon/system.h>

#include "backends/gpu/gpu.h"

extern const char gpu_text_launch[], gpu_text_arguments[], gpu_text_common[];
#define PROGRAM(identifier, kernel, variants, shared, own)                                         \
    extern const char gpu_text_##shared[], gpu_text_##own[];
#include "backends/gpu/programs.def"
#undef PROGRAM
const char gpu_text_none[] = "";

/* Sets of variants. Only the kernels that models spend their time in have one for f32 alone. */
enum {
    BITS = 1 << VARIANT_INTEGER,
    MOVES = 1 << VARIANT_F32 | BITS,
    SINGLES = 1 << VARIANT_F32 | 1 << VARIANT_MIXED,
    GENERAL_FLOATS = 1 << VARIANT_MIXED | 1 << VARIANT_F64,
    CASTS = GENERAL_FLOATS,
    GENERAL = GENERAL_FLOATS | BITS,
    FLOATS = SINGLES | GENERAL_FLOATS,
    ALL = FLOATS | BITS
};

static const struct {
    const char *name, *kernel;
    int variants;
    const char *shared, *own;
} programs[PROGRAM_COUNT] = {
#define PROGRAM(identifier, kernel, variants, shared, own)                                         \
    {#identifier, kernel, variants, gpu_text_##shared, gpu_text_##own},
#include "backends/gpu/programs.def"
#undef PROGRAM
};

typedef struct device_state {
    gpu_traits traits;
    tn_mutex compiling;
    _Atomic(void *) kernels[PROGRAM_COUNT][VARIANT_COUNT];
} device_state;

/* They last as long as the process. */
static device_state *devices;

tn_status gpu_start(tn_scope *s) {
    int count = gpu_driver.devices->count();
    devices = tn_alloc(s, (size_t)count, sizeof *devices);
    for (int i = 0; devices && i < count; i++) {
        gpu_driver.traits(i, &devices[i].traits);
        devices[i].compiling = (tn_mutex){0};
    }
    return tn_scope_status(s);
}

const gpu_traits *gpu_traits_of(int device) { return &devices[device].traits; }

bool gpu_make_room(tn_scope *s, int device) {
    char name[32];
    snprintf(name, sizeof name, "%s:%d", gpu_driver.name, device);
    return tn_device_trim(s, name) == TN_OK;
}

#define DEFINE(dtype) length += snprintf(to + length, 32, "#define " #dtype " %d\n", dtype)

static void define_dtypes(char *to) {
    int length = 0;
    DEFINE(TN_BOOL), DEFINE(TN_I8), DEFINE(TN_I16), DEFINE(TN_I32), DEFINE(TN_I64);
    DEFINE(TN_U8), DEFINE(TN_U16), DEFINE(TN_U32), DEFINE(TN_U64);
    DEFINE(TN_F16), DEFINE(TN_BF16), DEFINE(TN_F32), DEFINE(TN_F64);
    DEFINE(TN_F8_E4M3FN), DEFINE(TN_F8_E4M3FNUZ), DEFINE(TN_F8_E5M2), DEFINE(TN_F8_E5M2FNUZ);
    DEFINE(TN_F8_E8M0), DEFINE(TN_F4_E2M1), DEFINE(TN_I4), DEFINE(TN_U4), DEFINE(TN_I2);
}

static char *source_of(tn_scope *s, int program, int variant, const char *prelude,
                       char label[GPU_LABEL_BYTES]) {
    static const char *const variant_names[VARIANT_COUNT] = {"F32", "MIXED", "F64", "INTEGER"};
    snprintf(label, GPU_LABEL_BYTES, "%s_%s", programs[program].name, variant_names[variant]);
    for (char *c = label; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c += 'a' - 'A';

    char definitions[48], dtypes[32 * TN_U2];
    snprintf(definitions, sizeof definitions, "#define VARIANT VARIANT_%s\n",
             variant_names[variant]);
    define_dtypes(dtypes);
    const char *parts[] = {prelude,
                           definitions,
                           dtypes,
                           gpu_text_launch,
                           gpu_text_arguments,
                           gpu_text_common,
                           programs[program].shared,
                           programs[program].own};
    size_t count = sizeof parts / sizeof *parts, bytes = 1;
    for (size_t i = 0; i < count; i++) bytes += strlen(parts[i]);
    char *source = tn_alloc(s, bytes, 1), *end = source;
    for (size_t i = 0; source && i < count; i++) end = stpcpy(end, parts[i]);
    return source;
}

char *gpu_program_source(tn_scope *s, int index, const char *prelude, char label[GPU_LABEL_BYTES]) {
    for (int program = 0; program < PROGRAM_COUNT; program++)
        for (int variant = 0; variant < VARIANT_COUNT; variant++)
            if (programs[program].variants >> variant & 1 && index-- == 0)
                return source_of(s, program, variant, prelude, label);
    return NULL;
}

static tn_status load_or_compile(tn_scope *s, int device, const char *label, const char *source,
                                 void **program) {
    const char *identity = devices[device].traits.identity;
    size_t bytes = 0;
    void *binary = gpu_cache_read(identity, source, &bytes);
    bool loaded = binary && gpu_driver.load(device, binary, bytes, program);
    tn_free(binary);
    tn_log_message(s, TN_LOG_INFO, "%s:%d %s %s", gpu_driver.name, device,
                   loaded ? "has in the disk cache" : "compiles", label);
    if (loaded) return TN_OK;
    binary = NULL;
    tn_status status = gpu_driver.compile(s, device, label, source, program, &binary, &bytes);
    if (status == TN_OK && binary) gpu_cache_write(identity, source, binary, bytes);
    tn_free(binary);
    return status;
}

static void *build(tn_scope *s, int device, gpu_program program, int variant) {
    char label[GPU_LABEL_BYTES],
        *source = source_of(s, program, variant, gpu_driver.prelude, label);
    void *built = NULL, *kernel = NULL;
    bool found =
        source && load_or_compile(s, device, label, source, &built) == TN_OK &&
        gpu_driver.find_kernel(s, device, built, programs[program].kernel, &kernel) == TN_OK;
    tn_free(source);
    return found ? kernel : NULL;
}

tn_status gpu_find_kernel(tn_scope *s, int device, gpu_program program, int variant,
                          void **kernel) {
    device_state *state = &devices[device];
    if (variant == VARIANT_F32 && !(programs[program].variants >> variant & 1))
        variant = VARIANT_MIXED;
    _Atomic(void *) *known = &state->kernels[program][variant];
    if ((*kernel = atomic_load_explicit(known, memory_order_acquire))) return TN_OK;
    tn_mutex_lock(&state->compiling);
    if (!*known) *known = build(s, device, program, variant);
    tn_mutex_unlock(&state->compiling);
    *kernel = *known;
    return tn_scope_status(s);
}
