/* From the command line to a file's tensors. */
#include "tools/cli/files.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SPARE_OPTIONS = 8 };

const cli_flag file_flags[] = {
    {"--name", "NAME", "only this tensor of a file of several", NULL},
    {"--slice", "INDEX", "only this part, in NumPy's notation: 127:130,::2,-1", NULL},
    {"--dtype", "DTYPE", "what a raw or text file holds, or what any other is converted to", NULL},
    {"--shape", "SIZES", "of a raw or text file: 256,256; one size may be -1", NULL},
    {"--columns", "LIST", "of a text file: by name or from 0, such as height,weight or 1:", NULL},
    {"--offset", "BYTES", "where the elements of a raw file start", NULL},
    {"--byte-order", "ORDER", "of a raw file: little or big", NULL},
    {"--format", "NAME", "read this format, whatever the content and the extension", NULL},
    {"--read", "NAME=VALUE", "an option of the format, such as decimal=, or mode=rgb; may repeat",
     NULL},
    {0}};

/* Numbers parted by commas or x, perhaps in brackets. Gives how many, or -1 for other text. */
static int parse_numbers(const char *text, int64_t *integers, double *reals, bool *whole) {
    int count = 0;
    *whole = true;
    for (text += strspn(text, "[( "); text[strspn(text, "]) ")]; count++) {
        char *end, *real_end;
        if (count == TN_MAX_RANK) return -1;
        errno = 0;
        integers[count] = strtoll(text, &end, 10);
        reals[count] = (double)integers[count];
        if (errno || !strchr(",x]) ", *end)) {
            reals[count] = strtod(text, &real_end);
            end = real_end;
            *whole = false;
        }
        if (end == text || !strchr(",x]) ", *end)) return -1;
        text = end + (*end == ',' || *end == 'x');
    }
    return count;
}

static tn_attr option_from(tn_scope *s, const char *name, const char *value) {
    int64_t *integers = tn_scope_alloc(s, TN_MAX_RANK, sizeof *integers);
    double *reals = tn_scope_alloc(s, TN_MAX_RANK, sizeof *reals);
    bool whole = false;
    int count = reals ? parse_numbers(value, integers, reals, &whole) : -1;
    if (strcmp(name, "dtype") == 0 && tn_dtype_from_name(value))
        return tn_attr_int(name, tn_dtype_from_name(value));
    if (strcmp(name, "shape") == 0 && count >= 0 && whole)
        return tn_attr_ints(name, integers, count);
    if (strcmp(name, "columns") == 0 || strcmp(name, "name") == 0)
        return tn_attr_string(name, value);
    if (count == 1) return whole ? tn_attr_int(name, integers[0]) : tn_attr_float(name, reals[0]);
    return count > 1 ? tn_attr_floats(name, reals, count) : tn_attr_string(name, value);
}

void file_options_add(file_options *options, tn_attr option) {
    if (!options->items) return;
    const tn_attr *same = tn_attr_find(options->items, options->count, option.name);
    options->items[same ? same - options->items : options->count++] = option;
}

file_options file_options_from(tn_scope *s, cli_arguments *arguments, const char *flag) {
    file_options options = {
        tn_scope_alloc(s, (size_t)arguments->setting_count + SPARE_OPTIONS, sizeof(tn_attr)), 0};
    for (int i = 0; i < arguments->setting_count; i++) {
        if (strcmp(arguments->settings[i].name, flag) != 0) continue;
        const char *text = arguments->settings[i].value;
        size_t length = strcspn(text, "=");
        if (!text[length]) cli_misuse(s, arguments, "%s takes NAME=VALUE, not \"%s\"", flag, text);
        char *name = tn_scope_alloc(s, length + 1, 1);
        if (!name) break;
        memcpy(name, text, length);
        file_options_add(&options, option_from(s, name, text + length + 1));
    }
    return options;
}

tn_dtype file_dtype_flag(tn_scope *s, cli_arguments *arguments, const char *flag) {
    const char *name = cli_value(arguments, flag);
    tn_dtype dtype = name ? tn_dtype_from_name(name) : TN_DTYPE_DEFAULT;
    if (name && !dtype)
        cli_misuse(
            s, arguments,
            "%s is \"%s\", and must be a dtype: bool, i8 to i64, u8 to u64, f16, bf16, f32, f64",
            flag, name);
    return dtype;
}

/* NULL, with no error, if the file is of no known format. */
const tn_format_info *file_format(tn_scope *s, const cli_arguments *arguments, const char *path) {
    const char *name = cli_value(arguments, "--format");
    if (cli_value(arguments, "--shape") || cli_value(arguments, "--offset") ||
        cli_value(arguments, "--byte-order"))
        name = name ? name : "raw";
    for (int i = 0; name && tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return tn_format_at(i);
    struct stat status; /* a pipe can be read only once */
    if (name || stat(path, &status) != 0 || S_ISFIFO(status.st_mode)) return NULL;
    tn_scope *trial = tn_scope_new(s);
    const tn_format_info *format = tn_format_of(trial, path);
    tn_scope_free(trial);
    return format;
}

bool file_is_model(tn_scope *s, const cli_arguments *arguments, const char *path) {
    const tn_format_info *format = file_format(s, arguments, path);
    if (!format || !format->loads_tensors) return format && format->loads_graphs;
    bool wants_tensors = cli_value(arguments, "--name") || cli_value(arguments, "--stats");
    return format->loads_graphs && !wants_tensors;
}

static file_options reading_options(tn_scope *s, cli_arguments *arguments) {
    static const char *const strings[][2] = {
        {"--format", "format"}, {"--byte-order", "byte_order"}, {"--columns", "columns"}};
    file_options options = file_options_from(s, arguments, "--read");
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        if (cli_value(arguments, strings[i][0]))
            file_options_add(&options,
                             tn_attr_string(strings[i][1], cli_value(arguments, strings[i][0])));
    if (cli_value(arguments, "--offset"))
        file_options_add(&options, tn_attr_int("offset", cli_integer(s, arguments, "--offset", 0,
                                                                     INT64_MAX, 0)));
    const char *sizes = cli_value(arguments, "--shape");
    if (sizes) {
        tn_attr shape = option_from(s, "shape", sizes);
        if (shape.kind != TN_ATTR_INTS)
            cli_misuse(s, arguments, "--shape is \"%s\", and must be sizes such as 256,256", sizes);
        file_options_add(&options, shape);
    }
    return options;
}

/* A safetensors file is loaded whole, so that its metadata stays with the tensor. */
static tn_map *load_named(tn_scope *s, cli_arguments *arguments, const char *path, const char *name,
                          file_options options) {
    const tn_format_info *format = file_format(s, arguments, path);
    bool has_metadata = format && strcmp(format->name, "safetensors") == 0;
    tn_map *whole = has_metadata ? tn_load_map(s, path, options.items, options.count) : NULL;
    tn_map *one = tn_map_new(s);
    file_options_add(&options, tn_attr_string("name", name));
    tn_map_set(s, one, name,
               whole ? tn_map_get(s, whole, name)
                     : tn_load_with(s, path, options.items, options.count));
    const char *key;
    for (int i = 0; (key = tn_map_metadata_key(whole, i)); i++)
        tn_map_set_metadata(s, one, key, tn_map_metadata(whole, key));
    return one;
}

void file_fail_context(tn_scope *s, const char *path, const char *name) {
    tn_fail_context(s, "%s%s%s", path, *name ? ": " : "", name);
}

tn_map *file_load(tn_scope *s, cli_arguments *arguments, const char *path) {
    file_options options = reading_options(s, arguments);
    tn_dtype dtype = file_dtype_flag(s, arguments, "--dtype");
    const tn_format_info *format = dtype ? file_format(s, arguments, path) : NULL;
    if (dtype && (!format || strcmp(format->name, "raw") == 0 || strcmp(format->name, "text") == 0))
        file_options_add(&options, tn_attr_int("dtype", dtype));

    const char *name = cli_value(arguments, "--name"), *slice = cli_value(arguments, "--slice");
    tn_map *tensors = name ? load_named(s, arguments, path, name, options)
                           : tn_load_map(s, path, options.items, options.count);
    for (int i = 0; i < tn_map_count(tensors) && (slice || dtype) && !tn_scope_status(s); i++) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        name = tn_map_name(tensors, i);
        if (slice) t = tn_index(s, t, slice);
        if (tn_map_set(s, tensors, name, file_convert(s, t, dtype)) != TN_OK)
            file_fail_context(s, path, name);
    }
    return tn_scope_status(s) == TN_OK ? tensors : NULL;
}

const char *file_describe(tn_scope *s, tn_tensor *t) {
    enum { CAPACITY = sizeof(tn_dims_string) + 32 };
    char *text = tn_scope_alloc(s, CAPACITY, 1);
    const char *dtype = tn_dtype_name(tn_dtype_of(t));
    tn_dims shape = tn_shape(t);
    if (!text || t == TN_NONE) return text ? "none" : "";
    if (tn_is_sequence(t))
        snprintf(text, CAPACITY, "sequence of %" PRId64 " %s", tn_sequence_length(t), dtype);
    else
        snprintf(text, CAPACITY, "%s %s", dtype, tn_dims_text(&shape).text);
    return text;
}

double file_bytes_of(tn_tensor *t) {
    return ceil(fmax((double)tn_numel(t), 0) * tn_dtype_bits(tn_dtype_of(t)) / 8);
}

const char *file_size_text(tn_scope *s, double bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    char *text = tn_scope_alloc(s, 64, 1);
    int unit = 0;
    for (; bytes >= 1000 && unit < 4; unit++) bytes /= 1000;
    if (text) snprintf(text, 64, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
    return text ? text : "";
}
