/* What the commands that use libtenon-text share. Without that library, each says so and fails. */
#ifndef TENON_CLI_LANGUAGE_H
#define TENON_CLI_LANGUAGE_H

#include <tenon/text.h>

#include "tools/cli/cli.h"

/* The language model that the first word names, under the flags of model.h and --context. With
 * `needs_text` it has a tokenizer. */
tn_generator *language_load(tn_scope *s, cli_arguments *arguments, bool needs_text);

/* The graph's inputs for the texts of --text, by name. */
tn_map *language_inputs(tn_scope *s, const tn_graph *graph, cli_arguments *arguments);

/* All of a file or, for "-", of standard input, without a byte-order mark. The scope owns it. */
char *language_read(tn_scope *s, const char *path, size_t *length);

/* Gives text that was read as `length` bytes, and fails unless it is whole as a C string. */
const char *language_string(tn_scope *s, const char *text, size_t length, const char *what);

/* A model's text, to standard output. On a terminal, control characters are spelt out. */
void language_write(const char *text, size_t length);

int language_generate(tn_scope *s, cli_arguments *arguments);
int language_tokenize(tn_scope *s, cli_arguments *arguments);
int language_bench(tn_scope *s, cli_arguments *arguments);

#endif
