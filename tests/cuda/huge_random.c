/* Tensors made from nothing may have more than 2^32 elements. The emulator only counts them. */
#include "backends/gpu/gpu.h"
#include "tests/cuda/emulated.h"

int main(void) {
    static const char *const names[] = {"rand covers 5 billion elements", "so does randn",
                                        "and randint"};
    const tn_dims shape = TN_DIMS(INT64_C(5000000000));
    tn_scope *s = scope_on("cuda");
    tn_synchronize(s);
    for (int i = 0; i < 3; i++) {
        const long before = COUNTED(groups);
        if (i == 0) tn_rand(s, TN_F16, shape);
        if (i == 1) tn_randn(s, TN_F16, shape);
        if (i == 2) tn_randint(s, 0, 100, TN_U8, shape);
        tn_synchronize(s);
        const int64_t covered = (COUNTED(groups) - before) * GROUP_SIZE * GENERATE_ITEMS;
        conclude(s, covered >= shape.size[0], names[i]);
    }
    tn_scope_free(s);
    return tap_done();
}
