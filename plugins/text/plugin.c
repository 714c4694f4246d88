/* The text plugin: tables of numbers in .txt, .csv and .tsv files. */
#include <locale.h>
#include <strings.h>

#include "plugins/common/encoding.h"
#include "plugins/text/text.h"

/* Text with a line that starts with a number, or any text whose columns are chosen. */
static tn_match probe(const tn_source *source) {
    if (!source_looks_like_text(source)) return TN_MATCH_NO;
    if (tn_attr_find(source->options, source->option_count, "columns")) return TN_MATCH_LIKELY;
    bool at_start = true;
    for (size_t i = 0; i < source->byte_count && i < 65536; i++) {
        uint8_t c = source->bytes[i];
        if (at_start && c >= '0' && c <= '9') return TN_MATCH_LIKELY;
        at_start = c == '\n' || c == '\r' || (at_start && (c >= 0x80 || strchr(" \t\"'+-.,;", c)));
    }
    return TN_MATCH_NO;
}

/* The options delimiter and decimal, where they are given. */
static tn_status read_marks(tn_scope *s, const tn_attr *options, int count, table *t) {
    const char *delimiter = string_option(options, count, "delimiter", NULL);
    const char *decimal = string_option(options, count, "decimal", NULL);
    if (delimiter && (strcmp(delimiter, "tab") == 0 || strcmp(delimiter, "\\t") == 0))
        delimiter = "\t";
    if (delimiter && strcmp(delimiter, "space") == 0) delimiter = " ";
    if (delimiter && (strlen(delimiter) != 1 || !strchr(" \t,;|:&/~!@^", *delimiter)))
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "the delimiter is '%s', and must be tab, space or one of ,;|:&/~!@^",
                       delimiter);
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the decimal mark is '%s', and must be '.' or ','",
                       decimal);
    if (delimiter) t->delimiter = *delimiter;
    if (decimal) t->decimal = *decimal;
    return TN_OK;
}

static void read_empty_rows(tn_scope *s, const char *choice, table *t) {
    if (!choice) return;
    t->empty_rows = strcmp(choice, "nan") == 0 ? EMPTY_ROWS_NAN : EMPTY_ROWS_SKIP;
    if (t->empty_rows == EMPTY_ROWS_SKIP && strcmp(choice, "skip") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "empty_rows is '%s', and must be skip or nan", choice);
}

/* Switches this thread to the C locale, and gives what leave_c_locale needs; NULL after failing. */
static locale_t enter_c_locale(tn_scope *s) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) tn_fail(s, TN_ERROR_MEMORY, "out of memory for the C locale");
    return plain ? uselocale(plain) : NULL;
}

static void leave_c_locale(locale_t previous) { freelocale(uselocale(previous)); }

static char delimiter_of_extension(const char *extension) {
    if (strcasecmp(extension, "csv") == 0) return ',';
    return strcasecmp(extension, "tsv") == 0 ? '\t' : '\0';
}

static tn_tensor *read_table(tn_scope *s, const tn_source *source, table *t, tn_dtype dtype) {
    const char *encoding = STRING_OPTION(source, "encoding", NULL);
    char *text = text_as_utf8(s, source->bytes, source->byte_count, encoding);
    if (!text) return NULL;
    make_plain(text, t->chosen != NULL);
    if (table_split_lines(s, text, t) != TN_OK || table_find_delimiter(s, t) != TN_OK ||
        table_find_rows(s, t) != TN_OK || table_find_decimal(s, t) != TN_OK)
        return NULL;
    return table_to_tensor(s, t, dtype);
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    tn_dtype dtype = dtype_option(s, source, TN_F64);
    int64_t skipped = INT_OPTION(source, "skip_rows", 0);
    const char *dot = source->path ? strrchr(source->path, '.') : NULL;
    table t = {.skip_rows = (size_t)skipped,
               .trusts_top = tn_attr_find(source->options, source->option_count, "skip_rows"),
               .skip_footer = INT_OPTION(source, "skip_footer", -1),
               .chosen = STRING_OPTION(source, "columns", NULL),
               .expected = delimiter_of_extension(dot ? dot + 1 : "")};
    if (!tn_dtype_in(dtype, TN_DTYPES_COMPUTE))
        tn_fail(s, TN_ERROR_DTYPE, "text cannot be read as %s", tn_dtype_name(dtype));
    if (skipped < 0 || INT_OPTION(source, "skip_footer", 0) < 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "skip_rows and skip_footer must not be negative");
    read_empty_rows(s, STRING_OPTION(source, "empty_rows", NULL), &t);
    read_marks(s, source->options, source->option_count, &t);

    locale_t previous = enter_c_locale(s);
    if (!previous) return NULL;
    tn_tensor *result = read_table(s, source, &t, dtype);
    leave_c_locale(previous);
    const tn_attr *shape = tn_attr_find(source->options, source->option_count, "shape");
    if (shape) result = tn_reshape(s, result, tn_dims_of((int)shape->count, shape->as.ints));
    return map_of_one(s, result);
}

static tn_status save(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    table t = {.decimal = '.'};
    tn_tensor *tensor = only_tensor(s, tensors, "a text file");
    if (!tensor || read_marks(s, sink->options, sink->option_count, &t)) return tn_scope_status(s);
    char usual = delimiter_of_extension(sink->extension);
    if (usual == t.decimal) usual = ';';
    if (!t.delimiter) t.delimiter = usual ? usual : ' ';
    if (t.delimiter == t.decimal)
        return tn_fail(s, TN_ERROR_ARGUMENT, "the delimiter and the decimal mark must differ");
    locale_t previous = enter_c_locale(s);
    if (!previous) return tn_scope_status(s);
    table_write(s, sink->file, tensor, t.delimiter, t.decimal);
    leave_c_locale(previous);
    return tn_scope_status(s);
}

static const tn_attr options[] = {
    {.name = "dtype", .kind = TN_ATTR_INT},         {.name = "shape", .kind = TN_ATTR_INTS},
    {.name = "delimiter", .kind = TN_ATTR_STRING},  {.name = "decimal", .kind = TN_ATTR_STRING},
    {.name = "skip_rows", .kind = TN_ATTR_INT},     {.name = "columns", .kind = TN_ATTR_STRING},
    {.name = "encoding", .kind = TN_ATTR_STRING},   {.name = "skip_footer", .kind = TN_ATTR_INT},
    {.name = "empty_rows", .kind = TN_ATTR_STRING},
};

static const tn_format text = {
    .size = sizeof(tn_format),
    .name = "text",
    .extensions = "txt csv tsv",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load = load,
    .save = save,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&text, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "text", "1.0.0", .formats = formats};
    return &plugin;
}
