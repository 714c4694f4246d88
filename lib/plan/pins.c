/* Pins: nodes that run on another device than their plan's. */
#include <string.h>

#include "core/os/file.h"
#include "lib/plan/plan.h"

typedef struct pin {
    char pattern[256];
    word device;
} pin;

/* The next entry of the list. False at its end, or with the scope failed. */
static bool next_pin(tn_scope *s, const char **list, pin *next) {
    word entry, pattern;
    if (!word_next(list, ',', &entry)) return false;
    if (!word_split(entry, '=', &pattern, &next->device) ||
        (size_t)pattern.length >= sizeof next->pattern) {
        tn_fail(s, TN_ERROR_ARGUMENT, "the pin \"%.*s\" is not of the form pattern=device",
                entry.length, entry.text);
        return false;
    }
    memcpy(next->pattern, pattern.text, (size_t)pattern.length);
    next->pattern[pattern.length] = '\0';
    return true;
}

static bool matches_a_node(const tn_graph *graph, const char *pattern) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = &graph->nodes.at[i];
        if (os_glob_matches(pattern, node->label)) return true;
        for (int j = 0; j < node->attr_count; j++)
            if (node->attrs[j].kind == TN_ATTR_GRAPH &&
                matches_a_node(node->attrs[j].as.graph, pattern))
                return true;
    }
    return false;
}

bool pins_check(tn_scope *s, const tn_graph *graph, const char *pins) {
    for (pin each; scope_ok(s) && next_pin(s, &pins, &each);)
        if (device_find(s, each.device) && !matches_a_node(graph, each.pattern))
            tn_fail(s, TN_ERROR_ARGUMENT, "no node has a label like \"%s\"", each.pattern);
    return s->status == TN_OK;
}

device *pins_device(tn_scope *s, const tn_plan *plan, const tn_node *node) {
    const char *pins = plan->pins;
    for (pin each; next_pin(s, &pins, &each);)
        if (os_glob_matches(each.pattern, node->label)) return device_find(s, each.device);
    return *node->device ? device_find(s, word_of(node->device)) : NULL;
}
