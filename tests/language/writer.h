/* Writes GGUF files, by the format's specification. */
#ifndef TENON_TESTS_LANGUAGE_WRITER_H
#define TENON_TESTS_LANGUAGE_WRITER_H

#include "tests/language/support.h"

/* The quantised types, with their numbers in a file. */
typedef struct block_type {
    const char *name;
    uint32_t number;
} block_type;
enum { BLOCK_TYPES = 12 };
extern const block_type block_types[BLOCK_TYPES];

/* [rows, columns] of that type, as u8: blocks drawn from those of types.gguf. */
tn_tensor *random_blocks(tn_scope *s, const char *type, int64_t rows, int64_t columns);

/* A llama of two layers and this width, a multiple of 256, with a weight of every type, and an
 * embedding of `words`, an even number, that gives its logits too. Gives the file's tensors. */
tn_map *write_mixed_model(tn_scope *s, const char *path, int64_t width, int64_t words);

#endif
