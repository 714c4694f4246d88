/* The simd backend: its options, its choice of instruction set, and its list of kernels. */
#include "backends/simd/quant/block_layer.h"

#include <stdio.h>

enum { MAX_KERNELS = 384 };

settings simd;

static const char *option(const tn_startup *startup, const char *name) {
    const tn_attr *found = tn_attr_find(startup->options, startup->option_count, name);
    return found ? found->as.string : NULL;
}

static bool read_switch(tn_scope *s, const tn_startup *startup, const char *name, bool preset) {
    const char *text = option(startup, name);
    if (!text) return preset;
    if (strcmp(text, "0") != 0 && strcmp(text, "1") != 0) {
        tn_fail(s, TN_ERROR_ARGUMENT, "simd.%s must be 0 or 1, not \"%s\"", name, text);
    }
    return text[0] == '1';
}

static tn_status choose_level(tn_scope *s, const char *wanted) {
    isa levels[MAX_LEVELS];
    char names[64] = "";
    for (int i = 0, count = cpu_levels(levels); i < count; i++) {
        if (!wanted || strcmp(wanted, levels[i].name) == 0) {
            simd.isa = levels[i];
            return TN_OK;
        }
        const size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", levels[i].name);
    }
    const bool known =
        !strcmp(wanted, "avx2") || !strcmp(wanted, "avx512") || !strcmp(wanted, "neon");
    return tn_fail(s, known ? TN_ERROR_UNSUPPORTED : TN_ERROR_ARGUMENT,
                   "simd.isa=%s: %s; the levels here are %s", wanted,
                   known ? "this CPU or this build lacks that level" : "there is no such level",
                   names);
}

static tn_status start(tn_scope *s, tn_startup *startup) {
    static char description[128];
    simd.l1_bytes = cpu_cache_bytes(1);
    simd.l2_bytes = cpu_cache_bytes(2);
    simd.winograd = read_switch(s, startup, "winograd", true);
    simd.pairs = read_switch(s, startup, "pairs", simd.winograd && cpu_has_separate_adders());
    simd.bf16 = read_switch(s, startup, "bf16", false);
    simd.balance = read_switch(s, startup, "balance", false);
    simd.flushes = read_switch(s, startup, "flush_subnormals", false);
    simd.lifts =
        read_switch(s, startup, "lift_subnormals", cpu_is_slow_on_subnormals()) && !simd.flushes;
    if (tn_scope_status(s) || choose_level(s, option(startup, "isa"))) return tn_scope_status(s);
    if (simd.bf16 && !simd.isa.gemm[GEMM_BF16]) {
        simd.bf16 = false;
        startup->warning = "simd.bf16=1 has no effect without AVX-512 BF16";
    }
    if (simd.bf16) startup->precision_bits = 8;
    snprintf(description, sizeof description, "%s%s%s, L1 %d KiB, L2 %d KiB", simd.isa.name,
             simd.isa.gemm[GEMM_U8S8_VNNI] ? " VNNI" : "", simd.isa.gemm[GEMM_BF16] ? " BF16" : "",
             (int)(simd.l1_bytes >> 10), (int)(simd.l2_bytes >> 10));
    startup->description = description;
    return TN_OK;
}

static tn_status claim(tn_scope *s, tn_offer *offer) {
    claim_block_layers(s, offer);
    claim_layers(s, offer);
    return claim_chains(s, offer);
}

#define FAMILY_ENTRY(name) name##_kernels,

const tn_plugin *tn_plugin_entry(void) {
    static const tn_kernel *const *const families[] = {KERNEL_FAMILIES(FAMILY_ENTRY) NULL};
    static const tn_kernel *kernels[MAX_KERNELS + 1];
    static const tn_backend backend = {
        .size = sizeof backend,
        .name = "simd",
        .priority = 100,
        .options = "isa winograd pairs bf16 balance flush_subnormals lift_subnormals",
        .kernels = kernels,
        .start = start,
        .claim = claim,
        .fast_precision_bits = 8};
    static const tn_backend *const backends[] = {&backend, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, .name = "simd", .version = "1.0",
                                     .backends = backends};
    int count = 0;
    for (const tn_kernel *const *const *family = families; *family; family++) {
        for (const tn_kernel *const *kernel = *family; *kernel && count < MAX_KERNELS; kernel++) {
            kernels[count++] = *kernel;
        }
    }
    return &plugin;
}
