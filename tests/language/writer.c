/* Writes GGUF files, by the format's specification. */
#include "tests/language/writer.h"

#include <stdio.h>
#include <string.h>

const block_type block_types[BLOCK_TYPES] = {
    {"q4_0", 2},   {"q4_1", 3},  {"q5_0", 6},  {"q5_1", 7},  {"q8_0", 8},  {"iq4_nl", 20},
    {"mxfp4", 39}, {"q2_k", 10}, {"q3_k", 11}, {"q4_k", 12}, {"q5_k", 13}, {"q6_k", 14}};

tn_tensor *random_blocks(tn_scope *s, const char *type, int64_t rows, int64_t columns) {
    tn_attr options[] = {tn_attr_int("blocks", 1), tn_attr_string("name", type)};
    int64_t elements = strstr(type, "_k") ? 256 : 32, known = 512 / elements;
    tn_tensor *blocks =
        tn_reshape(s, tn_load_with(s, language_file("types.gguf"), options, 2), TN_DIMS(known, -1));
    tn_tensor *drawn = tn_randint(s, 0, known, TN_I64, TN_DIMS(rows * columns / elements));
    return tn_reshape(s, tn_index_select(s, blocks, 0, drawn), TN_DIMS(rows, -1));
}

static void put(FILE *file, uint64_t number, size_t bytes) { fwrite(&number, 1, bytes, file); }

static void put_string(FILE *file, const char *text) {
    put(file, strlen(text), 8);
    fputs(text, file);
}

static uint64_t bytes_of(tn_tensor *t) {
    return (uint64_t)(tn_numel(t) * tn_dtype_bits(tn_dtype_of(t)) / 8);
}

/* Every matrix has `width` columns, and every tensor a multiple of the alignment in bytes. */
static void write_file(FILE *file, const tn_map *tensors, const uint32_t *types, int64_t width) {
    const struct {
        const char *key;
        double value;
    } keys[] = {{"llama.block_count", 2},
                {"llama.context_length", 128},
                {"llama.embedding_length", (double)width},
                {"llama.attention.head_count", 4},
                {"llama.attention.layer_norm_rms_epsilon", 1e-5}};
    fputs("GGUF", file);
    put(file, 3, 4);
    put(file, (uint64_t)tn_map_count(tensors), 8);
    put(file, 1 + sizeof keys / sizeof *keys, 8);
    put_string(file, "general.architecture");
    put(file, 8, 4);
    put_string(file, "llama");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        put_string(file, keys[i].key);
        put(file, 12, 4);
        fwrite(&keys[i].value, 8, 1, file);
    }
    uint64_t offset = 0;
    for (int i = 0; i < tn_map_count(tensors); offset += bytes_of(tn_map_tensor(tensors, i++))) {
        tn_tensor *t = tn_map_tensor(tensors, i);
        put_string(file, tn_map_name(tensors, i));
        put(file, (uint64_t)tn_ndim(t), 4);
        put(file, (uint64_t)width, 8);
        if (tn_ndim(t) == 2) put(file, (uint64_t)tn_size(t, 0), 8);
        put(file, types[i], 4);
        put(file, offset, 8);
    }
    while (ftell(file) % 32) fputc(0, file);
    for (int i = 0; i < tn_map_count(tensors); i++)
        fwrite(tn_data_ptr(tn_map_tensor(tensors, i)), 1, bytes_of(tn_map_tensor(tensors, i)),
               file);
}

tn_map *write_mixed_model(tn_scope *s, const char *path, int64_t width, int64_t words) {
    static const char *const parts[] = {"attn_q",      "attn_k",    "attn_v",
                                        "attn_output", "ffn_gate",  "ffn_up",
                                        "ffn_down",    "attn_norm", "ffn_norm"};
    enum { F32 = 0, F16 = 1, Q8_0 = 8, BF16 = 30 };
    uint32_t types[20] = {Q8_0, F32};
    tn_map *tensors = tn_map_new(s);
    tn_manual_seed(s, 1);
    tn_map_set(s, tensors, "token_embd.weight", random_blocks(s, "q8_0", words, width));
    tn_map_set(s, tensors, "output_norm.weight", tn_ones(s, TN_F32, TN_DIMS(width)));
    for (int i = 0, matrices = 0; i < 18; i++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%d.%s.weight", i / 9, parts[i % 9]);
        tn_tensor *t;
        if (i % 9 >= 7) {
            t = tn_div(s, tn_rand(s, TN_F32, TN_DIMS(width)), tn_float(s, 4));
        } else if (matrices < BLOCK_TYPES) {
            t = random_blocks(s, block_types[matrices].name, width, width);
            types[2 + i] = block_types[matrices++].number;
        } else {
            t = tn_div(s, tn_randn(s, TN_F32, TN_DIMS(width, width)), tn_float(s, 16));
            t = tn_to(s, t, i % 2 ? TN_F16 : TN_BF16, NULL);
            types[2 + i] = i % 2 ? F16 : BF16;
        }
        tn_map_set(s, tensors, name, t);
    }
    FILE *file = tn_scope_status(s) == TN_OK ? fopen(path, "wb") : NULL;
    if (file) write_file(file, tensors, types, width);
    if (!file || fclose(file)) tn_fail(s, TN_ERROR_IO, "cannot write %s", path);
    return tensors;
}
