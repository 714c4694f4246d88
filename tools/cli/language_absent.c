/* The commands of text in a build without libtenon-text. */
#include "tools/cli/language.h"

static int refuse(tn_scope *s) {
    tn_fail(s, TN_ERROR_UNSUPPORTED,
            "this tenon was built without libtenon-text, which needs PCRE2, utf8proc and Jansson");
    return EXIT_FAILED;
}

tn_map *language_inputs(tn_scope *s, const tn_graph *graph, cli_arguments *arguments) {
    (void)graph;
    (void)arguments;
    refuse(s);
    return NULL;
}

int language_generate(tn_scope *s, cli_arguments *arguments) {
    (void)arguments;
    return refuse(s);
}

int language_tokenize(tn_scope *s, cli_arguments *arguments) {
    return language_generate(s, arguments);
}
int language_bench(tn_scope *s, cli_arguments *arguments) {
    return language_generate(s, arguments);
}
