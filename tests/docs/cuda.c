/* The samples of docs/cuda.md. */
#include "tests/docs/sample.h"

/* Another scope plays the program, so that the test needs no CUDA headers. */
void beside_your_own_cuda_code(tn_scope *s) {
    tn_scope *program = tn_scope_new(s);
    tn_scope_set_device(program, "cuda:0");
    static float pixels[3 * 224 * 224] = {[224 * 224] = 7};
    tn_tensor *own = tn_from_data(program, pixels, TN_F32, TN_DIMS(3, 224, 224));
    size_t offset;
    void *stream, *pointer = tn_device_buffer(program, own, &offset);
    tn_scope_stream(program, &stream);
#include "beside_your_own_cuda_code.sample"
    EXPECT(HOLDS(s, tn_index(s, x, "0, 1, 0, :2"), 7, 0));
}
