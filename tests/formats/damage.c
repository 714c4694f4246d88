/* Every reader on cut-off and mutated files: an error or a readable tensor, and never a crash. A
 * number on the command line asks for that many mutations of each file. */
#include <stdlib.h>
#include <string.h>

#include "tests/formats/support.h"

static uint32_t random_below(size_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)((state >> 33) % limit);
}

/* Whether the bytes were accepted. What is accepted must be printable, from edge to edge. */
static bool try_bytes(tn_scope *s, const char *format, const void *bytes, size_t size,
                      bool *sound) {
    tn_attr options[] = {tn_attr_string("format", format), tn_attr_string("name", "views.2")};
    bool named = memmem(bytes, size, "views", 5) != NULL;
    tn_tensor *t = tn_load_memory(s, bytes, size, options, 1 + named);
    tn_print_options few = {.size = sizeof few, .threshold = 1, .edge_items = 1};
    if (t ? !tn_tensor_text(s, t, &few)
          : !*tn_scope_message(s) || strchr(tn_scope_message(s), '\x1b')) {
        tap_note("%s", tn_scope_message(s));
        *sound = false;
    }
    tn_scope_reset(s);
    return t != NULL;
}

static void mutate(uint8_t *bytes, size_t size) {
    static const uint8_t telling[] = {0, 1, 0x7f, 0x80, 0xff, '9', ',', '(', '"', '\n'};
    for (uint32_t count = 1 + random_below(3); count > 0; count--) {
        size_t at = random_below(size), run = 1 + random_below(8);
        if (run > size - at) run = size - at;
        switch (random_below(4)) {
        case 0: bytes[at] ^= 1 << random_below(8); break;
        case 1: bytes[at] = telling[random_below(sizeof telling)]; break;
        case 2: memset(bytes + at, telling[random_below(sizeof telling)], run); break;
        default: memmove(bytes + at, bytes + random_below(size - run + 1), run);
        }
    }
}

/* Without its checksums, damage to an archive reaches the parsers inside. */
static void clear_zip_checksums(char *bytes, size_t size) {
    for (size_t i = 0; i + 20 < size; i++)
        if (memcmp(bytes + i, "PK\1\2", 4) == 0) memset(bytes + i + 16, 0, 4);
}

static void check_mutations(tn_scope *s, const char *name, const char *format, const char *bytes,
                            size_t size, long rounds) {
    uint8_t *copy = malloc(size);
    bool sound = true;
    for (long i = 0; i < rounds; i++) {
        memcpy(copy, bytes, size);
        mutate(copy, size);
        try_bytes(s, format, copy, size, &sound);
    }
    free(copy);
    tap_ok(sound, "each mutation of %s gives a tensor or a plain message", name);
}

static void check_file(tn_scope *s, const char *name, const char *format, long rounds) {
    if (!can_test(name)) return;
    size_t size, accepted = 0;
    char *bytes = read_whole(fixture(name), &size);
    bool sound = true;
    for (size_t length = 0; length < size; length += 1 + size / 500) {
        write_whole(tap_scratch_path(name), bytes, length);
        accepted += tn_load_map(s, tap_scratch_path(name), NULL, 0) != NULL;
        sound = sound && (length < 32 || strstr(tn_scope_message(s), "cut off"));
        tn_scope_reset(s);
    }
    tap_ok(accepted == 0 && sound, "%s is refused as cut off, wherever it ends", name);
    clear_zip_checksums(bytes, size);
    check_mutations(s, name, format, bytes, size, rounds);
    free(bytes);
}

static void check_checksum(tn_scope *s) {
    size_t size;
    char *bytes = read_whole(fixture("zip64.npz"), &size);
    ((char *)memmem(bytes, size, "NUMPY", 5))[130] ^= 1;
    tn_load_memory(s, bytes, size, NULL, 0);
    tap_failed(s, TN_ERROR_FORMAT, "checksum", "one wrong bit in an archive is noticed");
    free(bytes);
}

int main(int argc, char **argv) {
    static const char *const files[][2] = {{"fortran.npy", "npy"},
                                           {"version_2.npy", "npy"},
                                           {"zip64.npz", "npz"},
                                           {"compressed.npz", "npz"},
                                           {"tensor.pt", "pytorch"},
                                           {"checkpoint.pt", "pytorch"},
                                           {"protocol_5.pt", "pytorch"},
                                           {"dtypes.pt", "pytorch"},
                                           {"stream.pth", "pytorch"},
                                           {"palette_alpha.png", "png"},
                                           {"interlaced.png", "png"},
                                           {"orientation_6.jpg", "jpeg"},
                                           {"cmyk.jpg", "jpeg"},
                                           {"progressive.jpg", "jpeg"},
                                           {"dtypes.safetensors", "safetensors"}};
    static const char *const tables[] = {
        "Title\nx,y,z\n1.5,\"-2\",3e1 # note\r\n4,\"1,234.5\",nan\n",
        "\ufeff;1,5;\u22122;\n;1\u202f000;'4';\n", "1\t2,5\n3\t4\n"};
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    for (int i = 0; i < COUNT_OF(files); i++) check_file(s, files[i][0], files[i][1], rounds);
    for (int i = 0; i < COUNT_OF(tables); i++)
        check_mutations(s, "a table", "text", tables[i], strlen(tables[i]), 4 * rounds);
    check_checksum(s);
    tn_scope_free(s);
    return tap_done();
}
