/* The samples of docs/printing.md. */
#include "tests/docs/sample.h"

void options(tn_scope *s) {
    tn_tensor *t = FLOATS(s, TN_DIMS(1), 0.00390625f);
#include "options.sample"
    EXPECT(printed("tensor([0.00390625])"));
}
