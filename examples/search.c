/* Semantic search: the paragraphs in a folder's .txt and .md files that are nearest to a question.
 *
 *     search MODEL.onnx FOLDER QUESTION
 *
 * The model is an encoder such as all-MiniLM-L6-v2, with its tokenizer.json. A text's embedding is
 * the mean of its first 256 tokens' vectors, and nearness is the cosine. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/text.h>

enum { SHOWN = 5 };

typedef struct searcher {
    tn_plan *plan;
    tn_tokenizer *tokenizer;
    tn_tensor *question;
    struct hit {
        double score;
        char line[256];
    } best[SHOWN + 1];
} searcher;

static tn_tensor *embed(tn_scope *s, const searcher *e, const char *text) {
    tn_encode_options options = {.size = sizeof options, .max_length = 256};
    tn_map *inputs =
        tn_encode_batch(s, e->tokenizer, &text, NULL, 1, tn_plan_graph(e->plan), &options);
    /* [1, tokens, width] */
    tn_tensor *states = tn_map_tensor(tn_plan_run_map(s, e->plan, inputs), 0);
    return tn_normalize(s, tn_mean(s, states, TN_DIMS(0, 1), false), 2, 0, 1e-12);
}

static void consider(tn_scope *s, searcher *e, const char *path, int line, char *text) {
    uint64_t mark = tn_mark(s);
    struct hit hit = {tn_item_as_double(s, tn_dot(s, embed(s, e, text), e->question)), ""};
    tn_drop_since(s, mark, NULL);
    snprintf(hit.line, sizeof hit.line, "%s:%d  %.*s", path, line, (int)strcspn(text, "\r\n"),
             text);
    for (char *c = hit.line; *c; c++) *c = (unsigned char)*c < ' ' ? ' ' : *c;
    int i = SHOWN;
    for (; i > 0 && (!*e->best[i - 1].line || e->best[i - 1].score < hit.score); i--)
        e->best[i] = e->best[i - 1];
    e->best[i] = hit;
}

static bool is_blank(const char *line) { return strchr("\n", line[strspn(line, " \t\r")]); }

static char *next_line(char *line) { return line + strcspn(line, "\n") + !!strchr(line, '\n'); }

static void search_file(tn_scope *s, searcher *e, const char *path) {
    FILE *file = fopen(path, "r");
    char *all = NULL;
    if (!file) tn_fail(s, TN_ERROR_IO, "it cannot be opened");
    char *at = file && getdelim(&all, &(size_t){0}, '\0', file) > 0 ? all : "";
    for (int line = 1, first; *at && tn_scope_status(s) == TN_OK; line++) {
        char *start = at;
        for (first = line; !is_blank(at); line++) at = next_line(at);
        char *end = at;
        at = next_line(at);
        *end = '\0';
        if (end > start) consider(s, e, path, first, start);
    }
    tn_fail_context(s, "%s", path);
    if (file) fclose(file);
    free(all);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: search MODEL.onnx FOLDER QUESTION\n", stderr);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    searcher e = {.tokenizer = tn_tokenizer_load(s, argv[1])};
    e.plan = tn_plan_new(s, tn_graph_load(s, argv[1]), NULL);
    e.question = embed(s, &e, argv[3]);

    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*.{txt,md}", argv[2]);
    glob_t found = {0};
    if (glob(pattern, GLOB_BRACE, NULL, &found)) tn_fail(s, TN_ERROR_IO, "there is no %s", pattern);
    for (size_t i = 0; i < found.gl_pathc && tn_scope_status(s) == TN_OK; i++)
        search_file(s, &e, found.gl_pathv[i]);
    globfree(&found);

    int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "search: %s\n", tn_scope_message(s));
    for (int i = 0; !failed && i < SHOWN && *e.best[i].line; i++)
        printf("%.3f  %s\n", e.best[i].score, e.best[i].line);
    tn_scope_free(s);
    return failed;
}
