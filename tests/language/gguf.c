/* GGUF's metadata, and files that are cut, damaged or beyond what runs. */
#include <stdlib.h>
#include <string.h>

#include "tests/formats/support.h"
#include "tests/language/support.h"

static void reads_metadata(tn_scope *s) {
    const char *path = language_file("types.gguf");
    const tn_map *keys = tn_load_map(s, path, (tn_attr[]){tn_attr_int("metadata", 1)}, 1);
    const char words[] = "onethr\u00e9e";
    tap_ok(
        have_same_bits(s, tn_map_get(s, keys, "words"), tn_from_data(s, words, TN_U8, TN_DIMS(9))),
        "an array of strings is their bytes");
    tap_tensor(s, tn_map_get(s, keys, "words.ends"), TN_DIMS(3), VALUES(3, 3, 9), 0,
               "and their ends");
    tap_tensor(s, tn_map_get(s, keys, "numbers"), TN_DIMS(2), VALUES(0.5, -2), 0,
               "an array of numbers is a vector");
    tap_tensor(s, tn_map_get(s, keys, "flag"), TN_DIMS(), VALUES(1), 0, "a bool is a scalar");
    const tn_map *blocks = tn_load_map(s, path, (tn_attr[]){tn_attr_int("blocks", 1)}, 1);
    tap_text(tn_map_metadata(blocks, "large"), "-1099511627776",
             "short values are the tensors' metadata");
    tap_text(tn_map_metadata(blocks, "q6_k"), "q6_k", "and so are the formats of blocks");
    tn_graph_load(s, path);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "\"none\" is not among those that run: llama",
               "an unknown architecture is refused by name");
}

static tn_graph *load(tn_scope *s, const char *bytes, size_t size) {
    return tn_graph_load_memory(s, bytes, size, (tn_attr[]){tn_attr_string("format", "gguf")}, 1);
}

/* Writes `value` so many bytes after the first `name` in the file, or after its start. */
static const struct damage {
    const char *name;
    int after, bytes;
    uint64_t value;
    tn_status status;
    const char *words;
} damages[] = {
    {"", 0, 1, 'X', TN_ERROR_FORMAT, "not a GGUF file"},
    {"", 4, 4, 1, TN_ERROR_UNSUPPORTED, "version 1"},
    {"", 4, 4, 3 << 24, TN_ERROR_UNSUPPORTED, "big-endian"},
    {"", 8, 8, UINT64_MAX, TN_ERROR_FORMAT, "cannot hold 18446744073709551615 tensors"},
    {"", 16, 8, 1 << 19, TN_ERROR_FORMAT, "cannot hold 524288 keys"},
    {"", 24, 8, UINT64_MAX, TN_ERROR_FORMAT, "cut off or damaged"},
    {"llama.block_count", 0, 4, 13, TN_ERROR_FORMAT,
     "llama.block_count: GGUF has no type of value 13"},
    {"llama.block_count", 4, 4, 0, TN_ERROR_FORMAT, "llama.block_count is 0"},
    {"llama.block_count", 4, 4, 1, TN_ERROR_UNSUPPORTED, "has no place"},
    {"llama.block_count", 4, 4, 3, TN_ERROR_FORMAT, "blk.2.attn_norm.weight is missing"},
    {"llama.block_count", 4, 4, 1 << 24, TN_ERROR_FORMAT, "16777216 layers"},
    {"llama.block_count", -1, 1, 'x', TN_ERROR_FORMAT, "llama.block_count is missing"},
    {"llama.attention.head_count_kv", 4, 4, 3, TN_ERROR_FORMAT, "4 heads cannot share 3"},
    {"llama.attention.head_count_kv", 4, 4, 4, TN_ERROR_FORMAT, "blk.0.attn_k.weight has 16 rows"},
    {"llama.rope.freq_base", 4, 4, 0, TN_ERROR_FORMAT, "RoPE"},
    {"token_embd.weight", 0, 4, 5, TN_ERROR_FORMAT, "token_embd.weight: it has 5 dimensions"},
    {"token_embd.weight", 4, 8, UINT64_C(1) << 62, TN_ERROR_FORMAT, "token_embd.weight"},
    {"token_embd.weight", 20, 4, 23, TN_ERROR_UNSUPPORTED, "token_embd.weight: its type is IQ4_XS"},
    {"token_embd.weight", 20, 4, 99, TN_ERROR_UNSUPPORTED, "number 99"},
    {"token_embd.weight", 20, 4, 2, TN_ERROR_FORMAT, "q4_0's blocks of 32"},
    {"token_embd.weight", 24, 8, UINT64_MAX - 31, TN_ERROR_FORMAT, "cut off"},
    {"token_embd.weight", 24, 8, 1, TN_ERROR_FORMAT, "not aligned"},
    {"blk.0.attn_q.weight", -8, 1, 'k', TN_ERROR_FORMAT,
     "two tensors are called blk.0.attn_k.weight"},
};

static void refuses_damage(tn_scope *s) {
    size_t size;
    char *bytes = read_whole(language_file("llama.gguf"), &size);
    for (int i = 0; i < COUNT_OF(damages); i++) {
        const struct damage *d = &damages[i];
        char *at =
                 (char *)memmem(bytes, size, d->name, strlen(d->name)) + strlen(d->name) + d->after,
             saved[8];
        memcpy(saved, at, sizeof saved);
        memcpy(at, &d->value, (size_t)d->bytes);
        load(s, bytes, size);
        tap_failed(s, d->status, d->words, "damage is reported as: %s", d->words);
        memcpy(at, saved, sizeof saved);
    }
    size_t unclear = 0;
    for (size_t length = 4; length < size; length += length < 2500 ? 1 : 97) {
        load(s, bytes, length);
        unclear += tn_scope_status(s) != TN_ERROR_FORMAT || !strstr(tn_scope_message(s), "cut off");
        tn_scope_clear_error(s);
    }
    tap_int((int64_t)unclear, 0, "a file that ends early anywhere is said to be cut off");
    free(bytes);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    reads_metadata(s);
    refuses_damage(s);
    tn_graph_load(s, language_file("qwen2-00002-of-00002.gguf"));
    tap_failed(s, TN_ERROR_FORMAT, "open the first",
               "a later part of a split model points to the first");
    tn_scope_free(s);
    return tap_done();
}
