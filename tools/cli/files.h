/* What the commands that read tensor files share: their flags, and loading under them. */
#ifndef TENON_CLI_FILES_H
#define TENON_CLI_FILES_H

#include "tools/cli/cli.h"

extern const cli_flag file_flags[]; /* --name, --slice, --dtype, --shape and the like */

/* Options for a format. The scope owns what they point to. */
typedef struct file_options {
    tn_attr *items;
    int count;
} file_options;

/* One for each NAME=VALUE given with `flag`, and room for a few more. A value is an integer, a list
 * of numbers or a string, whichever it reads as. */
file_options file_options_from(tn_scope *s, cli_arguments *arguments, const char *flag);
void file_options_add(file_options *options, tn_attr option);

/* The dtype that a flag names; TN_DTYPE_DEFAULT if it was not given. A bad one is a misuse. */
tn_dtype file_dtype_flag(tn_scope *s, cli_arguments *arguments, const char *flag);

/* The format that would read the file, or NULL. Never fails: loading says what is wrong. */
const tn_format_info *file_format(tn_scope *s, const cli_arguments *arguments, const char *path);

/* Whether the file is a model rather than tensors. One of PyTorch's is its weights to a flag that
 * looks at tensors, and a GGUF file always is. Never fails. */
bool file_is_model(tn_scope *s, const cli_arguments *arguments, const char *path);

/* The file's tensors, picked, sliced and converted as file_flags say. */
tn_map *file_load(tn_scope *s, cli_arguments *arguments, const char *path);

/* tn_to, but a value that would overflow or wrap is an error. */
tn_tensor *file_convert(tn_scope *s, tn_tensor *t, tn_dtype dtype);

/* Puts the file's path and the tensor's name before an error's message. */
void file_fail_context(tn_scope *s, const char *path, const char *name);

/* "f32 [2, 3]", owned by the scope. */
const char *file_describe(tn_scope *s, tn_tensor *t);

/* A tensor's bytes when packed, and such a number as "1.5 MB". */
double file_bytes_of(tn_tensor *t);
const char *file_size_text(tn_scope *s, double bytes);

#endif
