/* The samples of docs/tensors.md. */
#include "tests/docs/sample.h"

void scopes_and_errors(tn_scope *unused) {
    (void)unused;
#include "scopes_and_errors.sample"
    EXPECT(printed("tensor(["));
}

void views_and_copies(tn_scope *s) {
    tn_tensor *image = tn_view(s, tn_arange(s, 0, 1600, 1, TN_F32), TN_DIMS(200, 4, 2));
    tn_tensor *x = tn_arange(s, 0, 3, 1, TN_I64);
#include "views_and_copies.sample"
    EXPECT(HOLDS(s, patch, 1017, 1021, 1025, 1029, 1033, 1037) && tn_shares_storage(patch, image));
    EXPECT(printed("tensor([0, 1])\ntensor([2])\n"));
}

void indexing_by_tensors(tn_scope *s) {
    tn_tensor *x = FLOATS(s, TN_DIMS(2, 4), 0, 1, 0.25, 2, 3, 0.5, 4, 0.125);
#include "indexing_by_tensors.sample"
    EXPECT(HOLDS(s, picked, 3, 0.5, 0.125, 0, 1, 2));
    EXPECT(HOLDS(s, x, 0, 0, 0.25, 0, 0, 0.5, 0, 0.125));
}

void in_place(tn_scope *s) {
    tn_tensor *x = FLOATS(s, TN_DIMS(3, 2), 0, 10, 0, 20, 0, 30);
#include "in_place.sample"
    EXPECT(HOLDS(s, x, 1, 10, 2, 30, 2, 50));
}

void linear_algebra(tn_scope *s) {
    tn_tensor *a = FLOATS(s, TN_DIMS(2, 2), 2, 1, 1, 2), *b = FLOATS(s, TN_DIMS(2), 4, 5);
#include "linear_algebra.sample"
    EXPECT(HOLDS(s, x, 1, 2) && HOLDS(s, values, 1, 3) && tn_numel(vectors) == 4);
}

void signals(tn_scope *s) {
    tn_tensor *sound = tn_randn(s, TN_F32, TN_DIMS(1600));
#include "signals.sample"
    EXPECT(tn_size(mels, 0) == 80 && tn_size(mels, 1) == 11);
}
