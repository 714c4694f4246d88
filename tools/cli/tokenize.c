/* tenon tokenize: text to ids, and back. */
#include <stdlib.h>
#include <string.h>

#include "tools/cli/language.h"

/* Python's lists will do as well. */
static void decode(tn_scope *s, const tn_tokenizer *tokenizer, const char *text, size_t length) {
    static const char separators[] = " \t\r\n,[]";
    int32_t *ids = tn_scope_alloc(s, length / 2 + 1, sizeof *ids);
    int64_t count = 0;
    for (const char *at = text; ids && (at += strspn(at, separators)) < text + length;) {
        char *end;
        long long id = strtoll(at, &end, 10);
        if (end == at || end != at + strcspn(at, separators) || id != (int32_t)id) {
            tn_fail(s, TN_ERROR_ARGUMENT, "\"%.*s\" is no token's id", (int)strcspn(at, separators),
                    at);
            return;
        }
        ids[count++] = (int32_t)id;
        at = end;
    }
    text = tn_decode(s, tokenizer, ids, count, true, &length);
    if (!text) return;
    language_write(text, length);
    putchar('\n');
}

static void print_tokens(const tn_tokenizer *tokenizer, const tn_encoding *tokens) {
    for (int64_t i = 0; i < tokens->count; i++) {
        const char *spelling = tn_token_text(tokenizer, tokens->ids[i], NULL);
        printf("%d\t", tokens->ids[i]);
        if (tokens->offsets && tokens->sources[i] >= 0)
            printf("%u:%u", tokens->offsets[i].start, tokens->offsets[i].end);
        putchar('\t');
        cli_write_plain(stdout, spelling ? spelling : "");
        putchar('\n');
    }
}

/* By hand, since printf would take longer than the tokenizer. */
static void print_ids(const tn_encoding *tokens) {
    for (int64_t i = 0; i < tokens->count; i++) {
        char digits[16], *end = digits + sizeof digits, *at = end;
        int32_t id = tokens->ids[i];
        do *--at = (char)('0' + id % 10);
        while (id /= 10);
        if (i) *--at = ' ';
        while (at < end) putchar_unlocked(*at++);
    }
    putchar('\n');
}

int language_tokenize(tn_scope *s, cli_arguments *arguments) {
    const char *path = cli_value(arguments, "--file");
    const char *text = arguments->word_count > 1 ? arguments->words[1] : NULL;
    if (path && text) return cli_misuse(s, arguments, "give either a text or --file");
    tn_tokenizer *tokenizer = tn_tokenizer_load(s, arguments->words[0]);
    size_t length = text ? strlen(text) : 0;
    if (!text) text = language_read(s, path ? path : "-", &length);
    if (tn_scope_status(s) != TN_OK) return EXIT_FAILED;
    if (cli_value(arguments, "--decode")) {
        decode(s, tokenizer, text, length);
        return EXIT_DONE;
    }

    tn_encode_options options = {.size = sizeof options,
                                 .bare = cli_value(arguments, "--bare"),
                                 .plain_text = cli_value(arguments, "--plain"),
                                 .offsets = cli_value(arguments, "--tokens")};
    tn_encoding *tokens;
    if (cli_value(arguments, "--chat")) {
        tn_message message = {"user", language_string(s, text, length, "the message")};
        tokens = tn_chat_encode(s, tokenizer, &message, 1, NULL);
    } else {
        tokens = tn_encode(s, tokenizer, text, length, &options);
    }
    if (path) tn_fail_context(s, "%s", path);
    if (tokens && options.offsets) print_tokens(tokenizer, tokens);
    if (tokens && !options.offsets) print_ids(tokens);
    return EXIT_DONE;
}
