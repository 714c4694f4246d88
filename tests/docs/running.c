/* The samples of docs/running.md. */
#include "tests/docs/sample.h"

void from_c(tn_scope *s) {
    need_format(s, "onnx");
    need_format(s, "npy");
    const char *paths[] = {"missing.npy", "x.npy"};
    int count = 2;
    tn_tensor *x = tn_rand(s, TN_F32, TN_DIMS(1, 1, 28, 28));
    tn_save(s, "x.npy", x);
#include "from_c.sample"
    const char *scores = tn_tensor_text(s, run(s, plan, x), NULL);
    EXPECT(printed("missing.npy") && scores && printed(scores));
}
