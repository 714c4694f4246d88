/* tenon generate: the text that follows one prompt, or a chat. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tenon/system.h>

#include "tools/cli/language.h"

typedef struct session {
    tn_scope *turn; /* of the reply in progress */
    tn_generator *generator;
    tn_request request;
    tn_chat_options chat;
    tn_message *messages;
    int message_count;
    cli_progress progress;
} session;

static volatile sig_atomic_t is_interrupted;

static void interrupt(int number) { is_interrupted = number; }

static bool show_text(void *context, const char *text, size_t length) {
    cli_progress_clear(&((session *)context)->progress);
    language_write(text, length);
    return fflush(stdout) == 0 && !is_interrupted;
}

static void show_progress(void *context, double share) {
    session *chat = context;
    cli_progress_show(&chat->progress, share);
    if (is_interrupted) tn_scope_cancel(chat->turn);
}

/* The library checks the ranges, but only once the model is loaded. */
static double real_in(tn_scope *s, cli_arguments *arguments, const char *flag, double most,
                      double otherwise) {
    double value = cli_real(s, arguments, flag, otherwise);
    if (!(value >= 0 && value <= most))
        cli_misuse(s, arguments, "%s is %g; expected a number from 0 to %g", flag, value, most);
    return value;
}

static void read_request(tn_scope *s, cli_arguments *arguments, session *chat) {
    int stop_count;
    const char **stops = cli_values(s, arguments, "--stop", &stop_count);
    chat->request = (tn_request){
        .size = sizeof chat->request,
        .max_tokens = cli_integer(s, arguments, "--max-tokens", 1, INT32_MAX, 0),
        .temperature = real_in(s, arguments, "--temperature", 1000, 0.8),
        .top_k = cli_integer(s, arguments, "--top-k", 0, INT32_MAX, 40),
        .top_p = real_in(s, arguments, "--top-p", 1, 0.95),
        .min_p = real_in(s, arguments, "--min-p", 1, 0.05),
        .repetition_penalty = real_in(s, arguments, "--repetition-penalty", 1000, 1),
        .seed = (uint64_t)cli_integer(s, arguments, "--seed", 0, INT64_MAX, tn_clock_ns()),
        .stops = stops,
        .stop_count = stop_count,
        .on_text = show_text,
        .on_progress = show_progress,
        .context = chat};
    if (chat->request.top_p == 0) chat->request.temperature = 0; /* only the best is left */
}

static const tn_completion *continue_tokens(tn_scope *s, session *chat, const tn_encoding *prompt) {
    if (!prompt) return NULL;
    chat->turn = s;
    chat->request.prompt = prompt->ids;
    chat->request.prompt_length = prompt->count;
    chat->progress = cli_progress_start("reading the prompt");
    const tn_completion *done = tn_generate(s, chat->generator, &chat->request);
    cli_progress_clear(&chat->progress);
    if (done && isatty(STDOUT_FILENO)) putchar('\n');
    if (done && done->finish == TN_FINISH_CONTEXT_FULL)
        fputs("tenon: the text ends here because the context is full\n", stderr);
    return done;
}

/* The session keeps a copy. */
static bool add_message(tn_scope *s, session *chat, const char *role, const char *text) {
    size_t bytes = strlen(text) + 1;
    tn_message *more = tn_realloc(s, chat->messages, (size_t)chat->message_count + 1, sizeof *more);
    char *copy = more ? tn_alloc(s, bytes, 1) : NULL;
    if (more) chat->messages = more;
    if (copy) more[chat->message_count++] = (tn_message){role, memcpy(copy, text, bytes)};
    return copy != NULL;
}

static void forget_messages(session *chat, int kept) {
    while (chat->message_count > kept)
        tn_free((char *)chat->messages[--chat->message_count].content);
}

/* After a failure the conversation is as it was. */
static void reply(tn_scope *s, session *chat, const char *text, size_t length) {
    int before = chat->message_count;
    if (!add_message(s, chat, "user", language_string(s, text, length, "the message"))) return;
    tn_encoding *prompt = tn_chat_encode(s, tn_generator_tokenizer(chat->generator), chat->messages,
                                         chat->message_count, &chat->chat);
    chat->request.is_reply = true;
    const tn_completion *done = continue_tokens(s, chat, prompt);
    if (!done || !add_message(s, chat, "assistant", done->text)) forget_messages(chat, before);
    chat->request.seed++;
}

/* At a terminal, an error ends only its own turn. */
static void take_turn(tn_scope *s, session *chat, const char *line, size_t length) {
    tn_scope *turn = tn_scope_new(s);
    is_interrupted = 0;
    signal(SIGINT, interrupt);
    reply(turn, chat, line, length);
    signal(SIGINT, SIG_DFL);
    tn_status status = tn_scope_status(turn);
    if (status == TN_OK && !isatty(STDOUT_FILENO)) putchar('\n');
    fflush(stdout);
    if (status != TN_OK && isatty(STDIN_FILENO))
        fprintf(stderr, "tenon: %s%s\n", cli_plain(s, tn_scope_message(turn)),
                status == TN_ERROR_SHAPE ? "; /clear starts again" : "");
    else if (status != TN_OK)
        tn_fail(s, status, "%s", tn_scope_message(turn));
    tn_scope_free(turn);
}

static void converse(tn_scope *s, session *chat) {
    int opening = chat->message_count;
    char *line = NULL;
    size_t room = 0;
    bool is_typed = isatty(STDIN_FILENO);
    if (is_typed)
        fputs("Ctrl-C ends a reply, /clear forgets the conversation, and Ctrl-D leaves.\n", stderr);
    while (tn_scope_status(s) == TN_OK && !ferror(stdout)) {
        if (is_typed) fputs("\n> ", stderr);
        ssize_t length = getline(&line, &room, stdin);
        if (length < 0) break;
        while (length && (line[length - 1] == '\n' || line[length - 1] == '\r'))
            line[--length] = '\0';
        if (strcmp(line, "/clear") == 0)
            forget_messages(chat, opening);
        else if (length)
            take_turn(s, chat, line, (size_t)length);
    }
    if (is_typed) fputc('\n', stderr);
    free(line);
}

/* The end of its last line is no part of it. */
static const char *read_prompt(tn_scope *s, size_t *length) {
    char *text = language_read(s, "-", length);
    if (text && *length && text[*length - 1] == '\n') text[--*length] = '\0';
    if (text && *length && text[*length - 1] == '\r') text[--*length] = '\0';
    return text;
}

static const char *read_template(tn_scope *s, const char *path) {
    size_t length;
    const char *text = language_read(s, path, &length);
    return language_string(s, text, length, path);
}

/* Given nothing, a model starts from its first token. */
static void continue_text(tn_scope *s, session *chat, const char *text, size_t length) {
    const tn_tokenizer *tokenizer = tn_generator_tokenizer(chat->generator);
    const int32_t *first = &tn_tokenizer_describe(tokenizer)->bos_id;
    const tn_encoding *prompt = tn_encode(s, tokenizer, text, length, NULL);
    const tn_encoding start = {.count = 1, .ids = first};
    continue_tokens(s, chat, prompt && !prompt->count && *first >= 0 ? &start : prompt);
}

int language_generate(tn_scope *s, cli_arguments *arguments) {
    const char *prompt = arguments->word_count > 1 ? arguments->words[1] : NULL;
    const char *system = cli_value(arguments, "--system"),
               *template_path = cli_value(arguments, "--template");
    session chat = {
        .chat = {.size = sizeof chat.chat, .variables = cli_value(arguments, "--variables")}};
    bool is_raw = cli_value(arguments, "--raw");
    bool is_chat = cli_value(arguments, "--chat") || (!prompt && isatty(STDIN_FILENO));
    bool needs_template = is_chat || system || template_path || chat.chat.variables;
    if (is_raw && needs_template)
        return cli_misuse(
            s, arguments,
            "--raw needs a prompt, and takes no --chat, --system, --template or --variables");
    if (prompt && is_chat)
        return cli_misuse(s, arguments, "--chat takes its messages from standard input");
    read_request(s, arguments, &chat);
    size_t length = prompt ? strlen(prompt) : 0;
    if (template_path) chat.chat.chat_template = read_template(s, template_path);
    if (!prompt && !is_chat) prompt = read_prompt(s, &length);

    chat.generator = language_load(s, arguments, true);
    const tn_tokenizer_info *info = tn_tokenizer_describe(tn_generator_tokenizer(chat.generator));
    if (!info) return cli_misuse(s, arguments, "--tokenizer is empty");
    if (!info->chat_template && !template_path) is_raw = true;
    if (is_raw && needs_template)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "the model has no chat template; give it a prompt to continue, or --template");
    else if (is_raw)
        continue_text(s, &chat, prompt, length);
    else if (!system || add_message(s, &chat, "system", system))
        is_chat ? converse(s, &chat) : reply(s, &chat, prompt, length);
    forget_messages(&chat, 0);
    tn_free(chat.messages);
    return EXIT_DONE;
}
