/* A chat with a language model, a line at a time.
 *
 *     chat MODEL
 *
 * The model is a GGUF file or a Hugging Face folder. Each turn gives the generator the whole
 * conversation, and it runs only what its cache does not hold yet. */
#include <stdio.h>
#include <string.h>
#include <tenon/text.h>
#include <time.h>

enum { MOST_MESSAGES = 256 };

/* Without control characters, which a terminal would obey. */
static bool show(void *context, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] >= ' ' || text[i] == '\n' || text[i] == '\t')
            fputc(text[i], context);
    return fflush(context) == 0;
}

static const char *reply(tn_scope *s, tn_generator *generator, const tn_message *messages,
                         int count) {
    tn_encoding *prompt =
        tn_chat_encode(s, tn_generator_tokenizer(generator), messages, count, NULL);
    if (!prompt) return NULL;
    tn_request request = {.size = sizeof request,
                          .prompt = prompt->ids,
                          .prompt_length = prompt->count,
                          .max_tokens = 512,
                          .temperature = 0.7,
                          .min_p = 0.05,
                          .seed = (uint64_t)time(NULL),
                          .is_reply = true,
                          .on_text = show,
                          .context = stdout};
    tn_completion *answer = tn_generate(s, generator, &request);
    tn_drop(s, prompt);
    putchar('\n');
    return answer ? answer->text : NULL;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: chat MODEL\n", stderr);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    tn_generator *generator = tn_generator_load(s, argv[1], NULL);
    static char lines[MOST_MESSAGES / 2][4096];
    tn_message messages[MOST_MESSAGES];
    for (int count = 0; count < MOST_MESSAGES && tn_scope_status(s) == TN_OK; count += 2) {
        char *line = lines[count / 2];
        fputs("> ", stderr);
        if (!fgets(line, sizeof *lines, stdin)) break;
        line[strcspn(line, "\r\n")] = '\0';
        messages[count] = (tn_message){"user", line};
        messages[count + 1] = (tn_message){"assistant", reply(s, generator, messages, count + 1)};
    }
    int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "chat: %s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
