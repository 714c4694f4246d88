/* From the command line to a language model and its text. */
#include "tools/cli/language.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tools/cli/model.h"

tn_generator *language_load(tn_scope *s, cli_arguments *arguments, bool needs_text) {
    file_options reading = model_load_options(s, arguments);
    tn_plan_options planning = model_plan_options(s, arguments);
    tn_generator_options options = {
        .size = sizeof options,
        .context_length = cli_integer(s, arguments, "--context", 1, INT32_MAX, 0),
        .tokenizer_path = needs_text ? cli_value(arguments, "--tokenizer") : "",
        .load_options = reading.items,
        .load_option_count = reading.count,
        .plan_options = &planning};
    cli_activity *loading = cli_activity_start("loading");
    tn_generator *generator = tn_generator_load(s, arguments->words[0], &options);
    cli_activity_stop(loading);
    return generator;
}

tn_map *language_inputs(tn_scope *s, const tn_graph *graph, cli_arguments *arguments) {
    int count, pair_count;
    const char **texts = cli_values(s, arguments, "--text", &count);
    const char **pairs = cli_values(s, arguments, "--pair", &pair_count);
    if (pair_count && pair_count != count) cli_misuse(s, arguments, "each --text needs one --pair");
    const char *path = cli_value(arguments, "--tokenizer");
    tn_encode_options options = {.size = sizeof options,
                                 .max_length =
                                     cli_integer(s, arguments, "--max-length", 1, INT32_MAX, 0)};
    tn_tokenizer *tokenizer = tn_tokenizer_load(s, path ? path : arguments->words[0]);
    return tn_encode_batch(s, tokenizer, texts, pair_count ? pairs : NULL, count, graph, &options);
}

char *language_read(tn_scope *s, const char *path, size_t *length) {
    bool is_input = strcmp(path, "-") == 0;
    *length = 0;
    if (tn_scope_status(s) != TN_OK) return NULL;
    FILE *file = is_input ? stdin : fopen(path, "rb");
    char *text = NULL;
    for (size_t room = 1 << 16; file && !feof(file) && !ferror(file); room *= 2) {
        if (*length > INT32_MAX) tn_fail(s, TN_ERROR_ARGUMENT, "it is 2 GiB or longer");
        char *larger = tn_scope_alloc(s, room + 1, 1);
        if (!larger) break;
        if (text) memcpy(larger, text, *length);
        tn_drop(s, text);
        text = larger;
        *length += fread(text + *length, 1, room - *length, file);
    }
    if (!file || ferror(file)) tn_fail(s, TN_ERROR_IO, "%s", strerror(errno));
    if (file && !is_input) fclose(file);
    if (tn_fail_context(s, "%s", is_input ? "standard input" : path) != TN_OK || !text) return NULL;
    size_t mark = strncmp(text, "\ufeff", 3) == 0 ? 3 : 0;
    *length -= mark;
    return text + mark;
}

void language_write(const char *text, size_t length) {
    if (!isatty(STDOUT_FILENO)) {
        fwrite(text, 1, length, stdout);
        return;
    }
    for (const char *end = text + length; text < end;) {
        char character[5] = {*text++};
        for (int i = 1; i < 4 && text < end && (*text & 0xc0) == 0x80; i++) character[i] = *text++;
        if (*character == '\n' || *character == '\t')
            putchar(*character);
        else
            cli_write_plain(stdout, character);
    }
}

const char *language_string(tn_scope *s, const char *text, size_t length, const char *what) {
    if (text && strlen(text) < length)
        tn_fail(s, TN_ERROR_FORMAT, "%s has a zero byte, so it is not text in UTF-8", what);
    return text;
}
