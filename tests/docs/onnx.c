/* The samples of docs/onnx.md. */
#include "tests/docs/sample.h"

void onnx(tn_scope *s) {
    need_format(s, "onnx");
#include "onnx.sample"
    EXPECT(tn_numel(run(s, plan, tn_zeros(s, TN_F32, TN_DIMS(2, 1, 28, 28)))) == 20);
}
