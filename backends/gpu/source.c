/* Writing a program's source: its defines, the dialect's prelude, and the files that it includes.
 */
#include "backends/gpu/source.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The names and texts of the files in kernels/, and then NULLs. */
extern const char *const gpu_files[][2];

enum { MAX_FILES = 256, FIRST_CAPACITY = 32 << 10 };

/* Sets of variants. Only the kernels that models spend their time in have one for each dtype. */
enum {
    BITS = 1 << VARIANT_INTEGER,
    SINGLES = 1 << VARIANT_F32 | 1 << VARIANT_MIXED,
    GENERAL_FLOATS = 1 << VARIANT_MIXED | 1 << VARIANT_F64,
    CASTS = GENERAL_FLOATS,
    GENERAL = GENERAL_FLOATS | BITS,
    FLOATS = SINGLES | GENERAL_FLOATS,
    ALL = FLOATS | BITS,
    HALVES = 1 << VARIANT_F16 | 1 << VARIANT_BF16,
    FIXED = 1 << VARIANT_F32 | HALVES,
    FIXED_FLOATS = FIXED | 1 << VARIANT_F64
};

const gpu_program_entry gpu_programs[PROGRAM_COUNT] = {
#define PROGRAM(identifier, function, set, ...)                                                    \
    {.name = #identifier, .kernel = (function), .variants = (set), .file = __VA_ARGS__},
#include "backends/gpu/programs.def"
#undef PROGRAM
};

static bool has_variant(gpu_program program, int variant) {
    return gpu_programs[program].variants >> variant & 1;
}

int gpu_variant_for(gpu_program program, int variant) {
    const bool is_fixed = FIXED >> variant & 1;
    return is_fixed && !has_variant(program, variant) ? VARIANT_MIXED : variant;
}

/* Makes room for `bytes` more and a terminator. */
static bool reserve(gpu_text *text, size_t bytes) {
    if (tn_scope_status(text->scope) != TN_OK) return false;
    if (text->length + bytes < text->capacity) return true;
    const size_t capacity = 2 * (text->length + bytes) + FIRST_CAPACITY;
    char *grown = tn_realloc(text->scope, text->bytes, capacity, 1);
    if (!grown) return false;
    text->bytes = grown;
    text->capacity = capacity;
    return true;
}

static void append(gpu_text *text, const char *bytes, size_t count) {
    if (!reserve(text, count)) return;
    memcpy(text->bytes + text->length, bytes, count);
    text->length += count;
    text->bytes[text->length] = '\0';
}

void gpu_print(gpu_text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const size_t count = (size_t)vsnprintf(NULL, 0, format, values);
    va_end(values);
    if (!reserve(text, count)) return;
    va_start(values, format);
    vsnprintf(text->bytes + text->length, count + 1, format, values);
    va_end(values);
    text->length += count;
}

typedef struct writer {
    gpu_text text;
    const gpu_work *work;
    const gpu_traits *traits;
    bool included[MAX_FILES];
} writer;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static void include(writer *w, const char *path, size_t length);

static void copy_lines(writer *w, const char *line) {
    static const char directive[] = "#include \"";
    for (size_t length; *line; line += length) {
        length = strcspn(line, "\n") + 1;
        if (starts_with(line, directive)) {
            const char *path = line + strlen(directive);
            include(w, path, strcspn(path, "\""));
            continue;
        }
        if (starts_with(line, "#include <")) continue; /* for the host alone */
        if (w->traits->arguments_in_buffer && starts_with(line, "KERNEL("))
            gpu_print(&w->text, "#define a (*a)\n");
        append(&w->text, line, length);
    }
}

/* A file goes in once. Its folder does not count, since the host includes some of them too. */
static void include(writer *w, const char *path, size_t length) {
    const char *name = path + length;
    while (name > path && name[-1] != '/') name--;
    length -= (size_t)(name - path);
    if (starts_with(name, "generated\"")) {
        gpu_programs[w->work->program].generate(&w->text, w->work->key);
        return;
    }
    for (int i = 0; i < MAX_FILES && gpu_files[i][0]; i++) {
        if (strlen(gpu_files[i][0]) != length || !starts_with(name, gpu_files[i][0])) continue;
        if (w->included[i]) return;
        w->included[i] = true;
        copy_lines(w, gpu_files[i][1]);
        return;
    }
    tn_fail(w->text.scope, TN_ERROR_DEVICE, "there is no kernel file %.*s", (int)length, name);
}

#define DEFINE(dtype) gpu_print(text, "#define " #dtype " %d\n", dtype)

static void define_dtypes(gpu_text *text) {
    DEFINE(TN_BOOL), DEFINE(TN_I8), DEFINE(TN_I16), DEFINE(TN_I32), DEFINE(TN_I64);
    DEFINE(TN_U8), DEFINE(TN_U16), DEFINE(TN_U32), DEFINE(TN_U64);
    DEFINE(TN_F16), DEFINE(TN_BF16), DEFINE(TN_F32), DEFINE(TN_F64);
    DEFINE(TN_F8_E4M3FN), DEFINE(TN_F8_E4M3FNUZ), DEFINE(TN_F8_E5M2), DEFINE(TN_F8_E5M2FNUZ);
    DEFINE(TN_F8_E8M0), DEFINE(TN_F4_E2M1), DEFINE(TN_I4), DEFINE(TN_U4), DEFINE(TN_I2),
        DEFINE(TN_U2);
}

static const char *const variant_names[VARIANT_COUNT] = {
    [VARIANT_F32] = "F32",         [VARIANT_MIXED] = "MIXED", [VARIANT_F64] = "F64",
    [VARIANT_INTEGER] = "INTEGER", [VARIANT_F16] = "F16",     [VARIANT_BF16] = "BF16"};

/* Such as "attention_f16 head=64 causal=1". */
static void write_label(const gpu_work *work, int variant, char label[GPU_LABEL_BYTES]) {
    int length = snprintf(label, GPU_LABEL_BYTES, "%s_%s", gpu_programs[work->program].name,
                          variant_names[variant]);
    for (int i = 0; i < GPU_DEFINES && work->defines[i].name && length < GPU_LABEL_BYTES; i++)
        length += snprintf(label + length, (size_t)(GPU_LABEL_BYTES - length), " %s=%d",
                           work->defines[i].name, work->defines[i].value);
    for (char *c = label; *c; c++)
        if (*c >= 'A' && *c <= 'Z') *c += 'a' - 'A';
}

bool gpu_has_barriers(tn_scope *s, const gpu_work *work) {
    writer w = {.text.scope = s, .work = work, .traits = &(gpu_traits){0}};
    include(&w, gpu_programs[work->program].file, strlen(gpu_programs[work->program].file));
    const char *text = w.text.bytes;
    const bool found = !text || strstr(text, "BARRIER(") || strstr(text, "team_reduce(");
    tn_free(w.text.bytes);
    return found;
}

char *gpu_source_of(tn_scope *s, const gpu_work *work, const gpu_traits *traits,
                    char label[GPU_LABEL_BYTES]) {
    const int variant = gpu_variant_for(work->program, work->variant);
    write_label(work, variant, label);
    writer w = {.text.scope = s, .work = work, .traits = traits};
    gpu_print(&w.text, "#define VARIANT VARIANT_%s\n", variant_names[variant]);
    if (work->group_size) gpu_print(&w.text, "#define GROUP_SIZE %d\n", work->group_size);
    if (traits->arguments_in_buffer) gpu_print(&w.text, "#define ARGUMENTS_IN_BUFFER\n");
    for (int i = 0; i < GPU_DEFINES && work->defines[i].name; i++)
        gpu_print(&w.text, "#define %s %d\n", work->defines[i].name, work->defines[i].value);
    gpu_print(&w.text, "#define MORE_PARAMETERS");
    for (int i = 0; i < work->more_buffer_count; i++)
        gpu_print(&w.text, " , GLOBAL uint8_t *more%d, const uint64_t more_offset%d", i, i);
    gpu_print(&w.text, "\n");
    define_dtypes(&w.text);
    if (traits->divides_groups) gpu_print(&w.text, "#define DIVIDED_GROUPS\n");
    const char *files[] = {gpu_driver.prelude, "launch.h", "arguments.h", "common.cl",
                           gpu_programs[work->program].file};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        include(&w, files[i], strlen(files[i]));
    if (tn_scope_status(s) == TN_OK) return w.text.bytes;
    tn_free(w.text.bytes);
    return NULL;
}

enum { NAME_BYTES = 32 };

/* Gives a work the defines of a program's sample `index`, or false if there is no such. If
 * the sample is for another variant, the work's becomes -1. */
static bool read_defines(const char *samples, int index, char names[GPU_DEFINES][NAME_BYTES],
                         gpu_work *work) {
    if (!samples) return index == 0;
    for (; index > 0; index--, samples++)
        if (!(samples = strchr(samples, ','))) return false;
    samples += strspn(samples, " ");
    const size_t word = strcspn(samples, ":=");
    if (samples[word] == ':') {
        const char *own = variant_names[work->variant];
        if (strlen(own) != word || strncmp(samples, own, word) != 0) work->variant = -1;
        samples += word + 1;
    }
    for (int i = 0; i < GPU_DEFINES && *(samples += strspn(samples, " ")) && *samples != ','; i++) {
        const int length = (int)strcspn(samples, "=");
        char *end;
        snprintf(names[i], NAME_BYTES, "%.*s", length, samples);
        work->defines[i] = (gpu_define){names[i], (int)strtol(samples + length + 1, &end, 10)};
        samples = end;
    }
    return true;
}

/* A generated program's samples are its keys, each with the first set of defines. */
static bool read_sample(const gpu_program_entry *entry, int index,
                        char names[GPU_DEFINES][NAME_BYTES], gpu_work *work) {
    work->more_buffer_count = entry->more_buffer_count;
    if (entry->sample_key && !(work->key = entry->sample_key(index))) return false;
    return read_defines(entry->samples, entry->sample_key ? 0 : index, names, work);
}

char *gpu_program_source(tn_scope *s, int index, const gpu_traits *traits,
                         char label[GPU_LABEL_BYTES]) {
    char names[GPU_DEFINES][NAME_BYTES];
    for (int pair = 0; pair < PROGRAM_COUNT * VARIANT_COUNT; pair++) {
        const gpu_program program = (gpu_program)(pair / VARIANT_COUNT);
        const int variant = pair % VARIANT_COUNT;
        if (!has_variant(program, variant) || gpu_programs[program].capability > traits->capability)
            continue;
        for (int sample = 0;; sample++) {
            gpu_work work = {.program = program, .variant = variant};
            if (!read_sample(&gpu_programs[program], sample, names, &work)) break;
            if (work.variant == variant && index-- == 0)
                return gpu_source_of(s, &work, traits, label);
        }
    }
    return NULL;
}
