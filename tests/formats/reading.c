/* Files that NumPy, PyTorch, safetensors and Pillow wrote, against what each reads from them, as
 * recorded by tools/peers/record_files.py. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/formats/support.h"

/* The lines of one file with one option follow each other, and name all of its tensors. */
static int lines_alike(const char *line) {
    size_t length = (size_t)(strchr(strchr(line, '|') + 1, '|') - line) + 1;
    int count = 0;
    for (const char *next = line; strncmp(next, line, length) == 0; next = strchr(next, '\n') + 1)
        count++;
    return count;
}

static void check_file(tn_scope *s, char **rest) {
    char *lines[64] = {0}, *start = *rest, label[128];
    int count = lines_alike(start);
    for (int i = 0; i < count; i++) lines[i] = strchr(strchr(strsep(rest, "\n"), '|') + 1, '|') + 1;
    lines[0][-1] = '\0';
    snprintf(label, sizeof label, "%s", start);
    const char *file = strsep(&start, "|");
    if (!can_test(file)) return;

    int option_count = *start ? 1 : 0;
    tn_attr option = *start ? parse_option(start) : tn_attr_int("", 0);
    tn_map *tensors = tn_load_map(s, fixture(file), &option, option_count);
    if (skipped_for_zlib(s)) return;
    if (lines[0][0] == '!') {
        tap_failed(s, strstr(file, "cycle") ? TN_ERROR_FORMAT : TN_ERROR_UNSUPPORTED, lines[0] + 1,
                   "%s is refused with the reason", file);
        return;
    }
    if (!tap_succeeded(s, "%s is read", label)) return;
    tap_int(tn_map_count(tensors), count, "%s has no other tensors", label);
    for (int i = 0; i < count; i++) {
        const char *name = strsep(&lines[i], "|");
        tap_text(summary_of(s, tn_map_get(s, tensors, name)), recorded_summary(lines[i]),
                 "%s '%s' has the peer's elements", label, name);
    }
}

static void check_known_by_content(tn_scope *s) {
    static const char *const files[][2] = {{"matrix.npy", "npy"},
                                           {"zip64.npz", "npz"},
                                           {"rgb.png", "png"},
                                           {"rgb.jpg", "jpeg"},
                                           {"checkpoint.pt", "pytorch"},
                                           {"stream.pth", "pytorch"},
                                           {"dtypes.safetensors", "safetensors"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        if (!can_test(files[i][0])) continue;
        size_t size;
        char *bytes = read_whole(fixture(files[i][0]), &size);
        write_whole(tap_scratch_path("misnamed.csv"), bytes, size);
        free(bytes);
        const tn_format_info *format = tn_format_of(s, tap_scratch_path("misnamed.csv"));
        tap_text(format ? format->name : NULL, files[i][1], "%s is known under any name",
                 files[i][0]);
        tn_scope_clear_error(s);
    }
}

static void check_views(tn_scope *s) {
    tn_map *tensors = tn_load_map(s, fixture("checkpoint.pt"), NULL, 0);
    const float *base = tn_data_ptr(tn_map_get(s, tensors, "views.0"));
    tap_ok(base && tn_data_ptr(tn_map_get(s, tensors, "views.2")) == base + 6,
           "views that torch.save wrote still share their memory");
    tn_attr name = tn_attr_string("name", "a");
    tap_int(tn_numel(tn_load_with(s, fixture("labels.npz"), &name, 1)), 3,
            "an array picked by name is read whatever the others hold");
}

static void check_raw(tn_scope *s) {
    const char *path = tap_scratch_path("values.i16");
    write_whole(path, "xyz\0\1\0\2\1\0\xff\xff", 11);
    tn_attr options[] = {tn_attr_int("dtype", TN_I16), tn_attr_ints("shape", (int64_t[]){2, -1}, 2),
                         tn_attr_int("offset", 3), tn_attr_string("byte_order", "big")};
    tap_tensor(s, tn_load_with(s, path, options, 4), TN_DIMS(2, 2), VALUES(1, 2, 256, -1), 0,
               "raw big-endian elements are read from an odd offset");
    tap_tensor(s, tn_load_with(s, path, options, 3), TN_DIMS(2, 2), VALUES(256, 512, 1, -1), 0,
               "raw elements are little-endian by default");
    tn_load_with(s, path, options, 2);
    tap_failed(s, TN_ERROR_SHAPE, "multiple of 4 bytes, but the file has 11",
               "-1 must divide evenly");
    options[1] = tn_attr_ints("shape", (int64_t[]){2, 3}, 2);
    tn_load_with(s, path, options, 2);
    tap_failed(s, TN_ERROR_SHAPE, "takes 12 bytes, but the file has 11",
               "a mismatch states both sizes");
    options[1] = tn_attr_ints("shape", (int64_t[]){INT64_MAX, 4}, 2);
    tn_load_with(s, path, options, 2);
    tap_failed(s, TN_ERROR_FORMAT, "no tensor can have", "a shape that overflows is refused");
    options[2] = tn_attr_int("offset", 12);
    tn_load_with(s, path, options, 3);
    tap_failed(s, TN_ERROR_ARGUMENT, "offset is 12", "an offset past the end is refused");
    write_whole(tap_scratch_path("values.raw"), "\0\1", 2);
    tn_load(s, tap_scratch_path("values.raw"));
    tap_failed(s, TN_ERROR_ARGUMENT, "give a dtype and a shape", "a raw file needs describing");
    options[0] = tn_attr_int("dtype", TN_BOOL);
    const uint8_t *bools = tn_data_ptr(tn_load_with(s, path, options, 1));
    tap_ok(bools && bools[0] == 1 && bools[3] == 0 && bools[10] == 1,
           "any byte but 0 is the bool 1");
}

/* The file is one hole, so it takes no room, and reading it all would take minutes. */
static void check_mapping(tn_scope *s) {
    char header[129];
    snprintf(header, sizeof header, "\x93NUMPY\1%cv%c%-117s\n", 0, 0,
             "{'descr': '<f4', 'fortran_order': False, 'shape': (50000, 50000), }");
    const char *path = tap_scratch_path("large.npy");
    write_whole(path, header, 128);
    if (sizeof(size_t) < 8 || truncate(path, 128 + INT64_C(10000000000)) != 0) {
        tap_skip("a 10 GB file is mapped", "the scratch folder cannot hold it");
        return;
    }
    tn_tensor *row =
        tn_select(s, tn_load_with(s, path, (tn_attr[]){tn_attr_int("map", 1)}, 1), 0, -1);
    tap_tensor(s, tn_slice(s, row, 0, -2, INT64_MAX, 1), TN_DIMS(2), VALUES(0, 0), 0,
               "the end of a 10 GB file is read in place");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    char *all = read_whole(tap_source_path("tests/formats/files.txt"), NULL);
    for (char *rest = all; *rest; tn_scope_reset(s)) check_file(s, &rest);
    free(all);
    check_known_by_content(s);
    check_views(s);
    check_raw(s);
    check_mapping(s);
    tn_scope_free(s);
    return tap_done();
}
