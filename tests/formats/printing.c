/* Printing, against text recorded from PyTorch by tools/peers/record_printing.py. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/support.h"

static int64_t really(int64_t value) { return value ? value : TN_PRINT_ZERO; }

static void check_case(tn_scope *s, char *line, const char *expected) {
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)(strrchr(line, ' ') - line), line);
    tn_dtype dtype = tn_dtype_from_name(strsep(&line, " "));
    tn_dims shape = parse_dims(strsep(&line, " ")), strides = parse_dims(strsep(&line, " "));
    int64_t offset = parse_dims(strsep(&line, " ")).size[0], count = offset + 1;
    tn_dims given = parse_dims(strsep(&line, " "));
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i]) count += (shape.size[i] - 1) * strides.size[i];

    size_t width = (size_t)tn_dtype_bits(dtype) / 8, period = strlen(line) / 2;
    uint8_t *storage = malloc(count * width);
    for (size_t i = 0; i < count * width; i++)
        storage[i] = i < period ? strtol((char[]){line[2 * i], line[2 * i + 1], 0}, NULL, 16)
                                : storage[i - period];
    tn_blob_options blob = {sizeof blob, strides.size, free, storage, true};
    tn_tensor *t = tn_from_blob(s, storage + offset * width, dtype, shape, &blob);
    tn_print_options options = {.size = sizeof options,
                                .precision = (int32_t)really(given.size[0]),
                                .threshold = really(given.size[1]),
                                .edge_items = (int32_t)really(given.size[2]),
                                .line_width = (int32_t)given.size[3],
                                .notation = (tn_notation)given.size[4]};
    t = tn_to(s, t, TN_DTYPE_DEFAULT, tn_scope_device(s));
    tap_text(tn_tensor_text(s, t, &options), expected, "%s prints as in PyTorch", name);
    tn_scope_reset(s);
}

static void check_recorded(tn_scope *s) {
    char *all = read_whole(tap_source_path("tests/formats/printing.txt"), NULL);
    for (char *rest = all, *end; (end = strstr(rest, "\n.\n")); rest = end + 3) {
        *end = '\0';
        char *line = strsep(&rest, "\n");
        check_case(s, line, rest);
    }
    free(all);
}

static tn_tensor *matrix(tn_scope *s) {
    return tn_from_data(s, (float[]){1, 2.5f, 3, 4, 5, 6.5f}, TN_F32, TN_DIMS(2, 3));
}

static void check_unusual_values(tn_scope *s) {
    tap_text(tn_tensor_text(s, TN_NONE, NULL), "None", "an absent tensor is None");
    tn_tensor *items[] = {tn_scalar(s, 1, TN_F32),
                          tn_from_data(s, (float[]){2, 3}, TN_F32, TN_DIMS(2))};
    tap_text(tn_tensor_text(s, tn_sequence(s, TN_F32, items, 2), NULL),
             "[tensor(1.), tensor([2., 3.])]", "a sequence is a list");
    tn_scope *recording = tn_record(s);
    tn_tensor *input = tn_input(recording, "x", TN_I64, TN_DIMS(TN_UNKNOWN, 3), 0);
    tap_text(tn_tensor_text(recording, input, NULL), "tensor(..., size=(?, 3), dtype=torch.int64)",
             "a symbolic tensor shows its size");
    tap_text(tn_tensor_text(recording, items[1], NULL), "tensor([2., 3.])",
             "a real tensor shows its values while recording");
    tn_statistics_text(recording, input);
    tap_failed(recording, TN_ERROR_STATE, "symbolic", "a symbolic tensor has no statistics");
    tap_text(tn_tensor_text(s, tn_from_data(s, (uint8_t[]){0xf1, 0x07}, TN_I4, TN_DIMS(3)), NULL),
             "tensor([ 1, -1,  7], dtype=torch.int4)", "sub-byte elements are unpacked");

    tn_tensor *huge = tn_expand(s, items[0], TN_DIMS(1 << 20, 1 << 20, 1 << 10));
    tn_print_options narrow = {.size = sizeof narrow, .edge_items = 1};
    const char *text = tn_tensor_text(s, huge, &narrow);
    tap_ok(text && strstr(text, "tensor([[[1.,  ..., 1.],\n"), "a summary reads only the edges");
    narrow.edge_items = 2;
    text = tn_tensor_text(s, tn_expand(s, items[0], TN_DIMS(5, 5, 5, 5, 5, 1, 1, 1, 1, 1, 1, 1, 1)),
                          &narrow);
    int ones = 0;
    while (text && *text) ones += *text++ == '1';
    tap_int(ones, 1024, "a summary of many dimensions shows four items of each");
}

static void check_streams_and_options(tn_scope *s) {
    enum { COUNT = 50000 };
    tn_print_options full = {.size = sizeof full, .full = true};
    tn_tensor *many = tn_expand(s, tn_scalar(s, 7, TN_I64), TN_DIMS(COUNT));
    char *written = NULL;
    size_t length = 0, sevens = 0;
    FILE *file = open_memstream(&written, &length);
    tn_fprint(s, file, many, &full);
    fclose(file);
    for (size_t i = 0; i < length; i++) sevens += written[i] == '7';
    tap_int((int64_t)sevens, COUNT, "full output has every element");
    const char *text = tn_tensor_text(s, many, &full);
    tap_ok(text && strlen(text) + 1 == length && strncmp(text, written, length - 1) == 0 &&
               written[length - 1] == '\n',
           "a stream gets the string and a newline");
    free(written);

    file = fopen(fixture("matrix.npy"), "r");
    tn_fprint(s, file, many, NULL);
    fclose(file);
    tap_failed(s, TN_ERROR_IO, "cannot write", "a stream that fails is an error");
    tn_tensor_text(s, many, &(tn_print_options){.size = sizeof full, .precision = 101});
    tap_failed(s, TN_ERROR_ARGUMENT, "0 to 100", "a precision out of range is refused");
    tn_tensor_text(s, many, &(tn_print_options){.precision = 2});
    tap_failed(s, TN_ERROR_ARGUMENT, "size", "options without their size are refused");
    tn_print(s, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "NULL", "NULL is refused");
}

static void check_one_line_forms(tn_scope *s) {
    tn_tensor *t = tn_transpose(s, tn_to(s, matrix(s), TN_F32, "cpu"), 0, 1);
    char expected[256];
    snprintf(expected, sizeof expected,
             "w: f32 [3, 2] strides [1, 3] on cpu at %p: 1, 4, 2.5, 5, 3, 6.5", tn_data_ptr(t));
    tap_text(tn_debug_text(s, "w", t), expected, "the debug line has layout, address and values");

    double odd[] = {1, NAN, 2, INFINITY, 6, -INFINITY};
    tap_text(tn_statistics_text(s, tn_from_data(s, odd, TN_F64, TN_DIMS(6))),
             "min 1, max 6, mean 3, std 2.64575, 1 NaN, 2 infinite",
             "statistics are of finite values");
    tap_text(tn_statistics_text(s, tn_empty(s, TN_F32, TN_DIMS(0, 2))),
             "min nan, max nan, mean nan, std nan, 0 NaN, 0 infinite", "an empty tensor has none");

    /* 0 to n - 1 have the variance n (n + 1) / 12, however far they are shifted. */
    const int64_t n = 210000;
    t = tn_empty_host(s, TN_F64, TN_DIMS(700, 300));
    for (int64_t i = 0; i < n; i++) ((double *)tn_data_ptr(t))[i] = 1e12 + (double)i;
    tn_statistics found = {.size = sizeof found};
    tn_get_statistics(s, tn_transpose(s, t, 0, 1), &found);
    tap_ok(found.count == n && found.min == 1e12 && found.max == 1e12 + n - 1 &&
               fabs(found.mean - 1e12 - (n - 1) / 2.0) < 1e-3 &&
               fabs(found.std / sqrt(n * (n + 1) / 12.0) - 1) < 1e-9,
           "statistics of a large view far from zero are accurate");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check_recorded(s);
    check_unusual_values(s);
    check_streams_and_options(s);
    check_one_line_forms(s);
    if (use_comma_locale())
        tap_text(tn_tensor_text(s, matrix(s), NULL),
                 "tensor([[1.0000, 2.5000, 3.0000],\n        [4.0000, 5.0000, 6.5000]])",
                 "the locale changes nothing");
    tn_scope_free(s);
    return tap_done();
}
