/* tenon's side of benchmark_tensors.py: prints the least time of a tiny call, in ns. */
#include <stdio.h>
#include <tenon/system.h>
#include <tenon/tenon.h>

enum { CALLS = 20000, ROUNDS = 7 };

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *a = tn_randn(s, TN_F32, TN_DIMS(4)), *b = tn_randn(s, TN_F32, TN_DIMS(4));
    int64_t least = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t start = tn_clock_ns();
        for (int i = 0; i < CALLS; i++) tn_drop(s, tn_add(s, a, b));
        const int64_t spent = tn_clock_ns() - start;
        if (spent < least) least = spent;
    }
    printf("%.1f\n", (double)least / CALLS);
    const int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
