/* Saving: the bytes that NumPy writes, what is read back, refusals and a full disk. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "tests/formats/support.h"

static bool same_bytes(const char *path, const char *other_path) {
    size_t size, other_size;
    char *bytes = read_whole(path, &size), *other = read_whole(other_path, &other_size);
    bool same = size == other_size && memcmp(bytes, other, size) == 0;
    free(bytes);
    free(other);
    return same;
}

static void check_npy_bytes(tn_scope *s) {
    static const char *const files[][2] = {{"matrix.npy", "matrix.npy"},
                                           {"version_3.npy", "matrix.npy"},
                                           {"scalar.npy", "scalar.npy"},
                                           {"empty.npy", "empty.npy"},
                                           {"bools.npy", "bools.npy"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *path = tap_scratch_path("a.npy");
        tap_ok(tn_save(s, path, tn_load(s, fixture(files[i][0]))) == TN_OK &&
                   same_bytes(path, fixture(files[i][1])),
               "%s is saved as NumPy saves it", files[i][0]);
        tn_scope_clear_error(s);
    }
}

static void check_round_trip(tn_scope *s, const char *from, const char *to, const char *flag) {
    if (!can_test(from) || !can_test(to)) return;
    tn_attr option = tn_attr_int(flag, 1);
    tn_map *before = tn_load_map(s, fixture(from), NULL, 0);
    tn_save_map(s, tap_scratch_path(to), before, &option, flag ? 1 : 0);
    if (skipped_for_zlib(s)) return;
    tn_map *after = tn_load_map(s, tap_scratch_path(to), NULL, 0);
    bool same = tap_succeeded(s, "%s is saved as %s", from, to) &&
                tn_map_count(before) == tn_map_count(after);
    for (int i = 0; same && i < tn_map_count(before); i++) {
        char expected[1024];
        snprintf(expected, sizeof expected, "%s", summary_of(s, tn_map_tensor(before, i)));
        same = strcmp(summary_of(s, tn_map_tensor(after, i)), expected) == 0 &&
               (tn_map_count(before) == 1 ||
                strcmp(tn_map_name(before, i), tn_map_name(after, i)) == 0);
    }
    tap_ok(same, "%s comes back from %s unchanged", from, to);
}

static void check_metadata(tn_scope *s) {
    if (!can_test("dtypes.safetensors")) return;
    const char *path = tap_scratch_path("noted.safetensors");
    tn_map *tensors = tn_load_map(s, fixture("dtypes.safetensors"), NULL, 0);
    tn_map_set_metadata(s, tensors, "note", "first");
    tn_map_set_metadata(s, tensors, "note", "\"\u00e9\"\n");
    tn_save_map(s, path, tensors, NULL, 0);
    tn_map *back = tn_load_map(s, path, NULL, 0);
    tap_text(tn_map_metadata(back, "format"), "pt", "safetensors' metadata is loaded and saved");
    tap_text(tn_map_metadata(back, "note"), "\"\u00e9\"\n", "with what a program has set");
    tap_ok(!tn_map_metadata_key(back, 2), "and each key once");
    tn_map_set_metadata(s, back, "note", "\xff");
    tn_save_map(s, path, back, NULL, 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "UTF-8", "metadata that is not UTF-8 is refused");
}

static void check_large_checksum(tn_scope *s) {
    const char *path = tap_scratch_path("large.npz");
    tn_save(s, path, tn_zeros(s, TN_U8, TN_DIMS(65 << 20)));
    FILE *file = fopen(path, "r+b");
    if (file && fseek(file, 64 << 20, SEEK_SET) == 0) fputc(1, file);
    if (file) fclose(file);
    tn_load(s, path);
    tap_failed(s, TN_ERROR_FORMAT, "checksum", "one wrong bit is found in an entry of 65 MiB");
}

static void check_raw_and_jpeg(tn_scope *s) {
    tn_attr big = tn_attr_string("byte_order", "big");
    tn_save_with(s, tap_scratch_path("a.raw"),
                 tn_from_data(s, (int16_t[]){1, 515}, TN_I16, TN_DIMS(2)), &big, 1);
    write_whole(tap_scratch_path("b.raw"), "\0\1\2\3", 4);
    tap_ok(same_bytes(tap_scratch_path("a.raw"), tap_scratch_path("b.raw")),
           "raw can be big-endian");

    if (!can_test("a.jpg")) return;
    tn_tensor *colour = tn_from_data(s, (uint8_t[]){200, 100, 30}, TN_U8, TN_DIMS(3));
    tn_save(s, tap_scratch_path("a.jpg"), tn_expand(s, colour, TN_DIMS(1, 2, 3)));
    tap_tensor(s, tn_load(s, tap_scratch_path("a.jpg")), TN_DIMS(1, 2, 3),
               VALUES(200, 100, 30, 200, 100, 30), 2,
               "a JPEG keeps a colour to within its rounding");
}

static void check_refusals(tn_scope *s) {
    static const struct {
        const char *file;
        tn_dtype dtype;
        const char *shape;
        tn_status code;
        const char *words;
    } cases[] = {{"x.npy", TN_BF16, "2", TN_ERROR_DTYPE, "NumPy has no bf16"},
                 {"x.npz", TN_BF16, "2", TN_ERROR_DTYPE, "NumPy has no bf16"},
                 {"x.safetensors", TN_I4, "2", TN_ERROR_DTYPE, "cannot hold i4"},
                 {"x.csv", TN_F32, "2,2,2", TN_ERROR_SHAPE, "not [2, 2, 2]"},
                 {"x.png", TN_F32, "2,2", TN_ERROR_DTYPE, "u8 or u16, not f32"},
                 {"x.png", TN_U8, "3,8,8", TN_ERROR_SHAPE, "not [3, 8, 8]"},
                 {"x.png", TN_U8, "0,8", TN_ERROR_SHAPE, "sides of 1 to"},
                 {"x.jpg", TN_U8, "2,2,4", TN_ERROR_SHAPE, "1 or 3"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        if (!can_test(cases[i].file)) continue;
        tn_save(s, tap_scratch_path(cases[i].file),
                tn_empty(s, cases[i].dtype, parse_dims(cases[i].shape)));
        tap_failed(s, cases[i].code, cases[i].words, "%s refuses what it cannot hold",
                   cases[i].file);
    }
    tn_save_map(s, tap_scratch_path("x.npy"), tn_load_map(s, fixture("zip64.npz"), NULL, 0), NULL,
                0);
    tap_failed(s, TN_ERROR_ARGUMENT, "one tensor, not 2", "a file of one tensor refuses two");
}

/* A limit on the size of files stands in for a full disk. */
static void check_full_disk(tn_scope *s) {
    static const char *const files[] = {"f.npy", "f.npz", "f.safetensors", "f.csv",
                                        "f.raw", "f.png", "f.jpg"};
    tn_tensor *noise = tn_empty_host(s, TN_U8, TN_DIMS(300, 300));
    uint32_t state = 1;
    for (int i = 0; i < 300 * 300; i++)
        ((uint8_t *)tn_data_ptr(noise))[i] =
            (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    write_whole(tap_scratch_path("old"), "old", 3);
    for (int i = 0; i < COUNT_OF(files); i++) {
        if (!can_test(files[i])) continue;
        const char *path = tap_scratch_path(files[i]);
        write_whole(path, "old", 3);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, usual.rlim_max});
        tn_save(s, path, noise);
        setrlimit(RLIMIT_FSIZE, &usual);
        tap_failed(s, TN_ERROR_IO, "File too large", "no room for %s is an error", files[i]);
        tap_ok(same_bytes(path, tap_scratch_path("old")), "and the old %s is whole", files[i]);
    }
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check_npy_bytes(s);
    check_round_trip(s, "fortran.npy", "a.npy", NULL);
    check_round_trip(s, "fortran.npy", "a.npz", NULL);
    check_round_trip(s, "checkpoint.pt", "a.npz", NULL);
    check_round_trip(s, "dtypes.npz", "compressed.npz", "compress");
    check_round_trip(s, "dtypes.safetensors", "a.safetensors", NULL);
    check_round_trip(s, "checkpoint.pt", "a.safetensors", NULL);
    check_round_trip(s, "rgba.png", "a.png", NULL);
    check_round_trip(s, "grey_alpha.png", "a.png", NULL);
    check_round_trip(s, "rgb_16.png", "a.png", NULL);
    check_metadata(s);
    check_large_checksum(s);
    check_raw_and_jpeg(s);
    check_refusals(s);
    check_full_disk(s);
    tn_scope_free(s);
    return tap_done();
}
