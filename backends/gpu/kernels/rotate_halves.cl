/* x * cos + cat(-x[half:], x[:half]) * sin along the last dimension, for one tensor or two. A
 * work-item takes WIDTH elements of each half. */
#include "packs.cl"
#include "rotate_arguments.h"

FUNCTION void rotate_pack(ARGUMENT const rotation *r, uint32_t n, memory output, memory input,
                          memory cosines, memory sines) {
    if (n >= r->count) return;
    int at[ROTATE_OPERANDS] = {0, 0, 0, 0};
    for (int d = 0; d < r->walk.rank; d++) {
        const int index = divmod(&n, r->walk.dims[d].extent);
        UNROLL for (int i = 0; i < ROTATE_OPERANDS; i++) at[i] += index * r->walk.dims[d].strides[i];
    }
    float x[2][WIDTH], c[2][WIDTH], s[2][WIDTH], y[WIDTH];
    UNROLL for (int h = 0; h < 2; h++) {
        load_numbers(input, at[ROTATE_INPUT] + h * r->second_half[ROTATE_INPUT], WIDTH, x[h]);
        load_numbers(cosines, at[ROTATE_COS] + h * r->second_half[ROTATE_COS], WIDTH, c[h]);
        load_numbers(sines, at[ROTATE_SIN] + h * r->second_half[ROTATE_SIN], WIDTH, s[h]);
    }
    UNROLL for (int h = 0; h < 2; h++) {
        UNROLL for (int i = 0; i < WIDTH; i++) {
            const float turned = h ? x[0][i] : -x[1][i];
            y[i] = as_stored(DTYPE, x[h][i] * c[h][i]) + as_stored(DTYPE, turned * s[h][i]);
        }
        store_numbers(output, at[ROTATE_OUTPUT] + h * r->second_half[ROTATE_OUTPUT], WIDTH, y);
    }
}

KERNEL(rotate_halves, rotate_arguments) {
    if (GROUP_ID < a.of[0].groups)
        rotate_pack(&a.of[0], ITEM_ID, BUFFER(0), BUFFER(1), BUFFER(2), BUFFER(3));
    else
        rotate_pack(&a.of[1], ITEM_ID - a.of[0].groups * GROUP_SIZE, BUFFER(4), BUFFER(5), BUFFER(2),
                    BUFFER(3));
}
