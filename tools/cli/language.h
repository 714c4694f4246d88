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

/* tn_chat_encode, where the last message was read as `length` bytes. */
tn_encoding *language_chat_tokens(tn_scope *s, const tn_tokenizer *tokenizer,
                                  const tn_message *messages, int count, size_t length,
                                  const tn_chat_options *options);

/* A model's text, to standard output. On a terminal, control characters are spelt out. */
void language_write(const char *text, size_t length);

int language_generate(tn_scope *s, cli_arguments *arguments);
int language_tokenize(tn_scope *s, cli_arguments *arguments);
int language_bench(tn_scope *s, cli_arguments *arguments);

#endif
