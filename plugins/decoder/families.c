/* The architectures, and what the readers of their settings share. */
#include "plugins/decoder/decoder.h"

#include <math.h>
#include <string.h>

static const decoder_family families[] = {
    {{"llama", "llama mistral"}, .interleaved_in_gguf = true},
    {.names = {"qwen2", "qwen2"}},
    {{"qwen3", "qwen3"}, .head_norms = true},
    {{"gemma3", "gemma3 gemma3_text"},
     .head_norms = true,
     .branch_norms = true,
     .scales_embedding = true,
     .norms_add_one = true,
     .gelu = true,
     .window_period = 6},
};

const decoder_family *decoder_family_find(tn_scope *s, decoder_source source, const char *name) {
    char known[128] = "";
    for (int i = 0; i < COUNT_OF(families); i++) {
        if (position_among(name, families[i].names[source]) >= 0) return &families[i];
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, " %s", families[i].names[source]);
    }
    tn_fail(s, TN_ERROR_UNSUPPORTED, "the architecture \"%s\" is not among those that run:%s",
            excerpt_of(name, strlen(name)).text, known);
    return NULL;
}

int64_t decoder_check_count(tn_scope *s, const char *name, double count) {
    if (count >= 1 && count <= 1 << 24 && count == floor(count)) return (int64_t)count;
    tn_fail(s, TN_ERROR_FORMAT, "%s is %g, and must be a whole number from 1 to 2^24", name, count);
    return 1;
}

bool *decoder_window_pattern(tn_scope *s, const decoder *d, int64_t period) {
    bool *flags = tn_scope_alloc(s, (size_t)d->layers, sizeof *flags);
    for (int64_t i = 0; flags && i < d->layers; i++) flags[i] = !period || (i + 1) % period;
    return flags;
}
