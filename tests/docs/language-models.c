/* The samples of docs/language-models.md. */
#include "tests/docs/sample.h"

/* Rounding leaves a row of ones as it is, so the product sums each row of the weight. */
void the_product(tn_scope *s) {
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(256));
#include "the_product.sample"
    tn_tensor *values =
        tn_load_with(s, "types.gguf", (tn_attr[]){tn_attr_string("name", "q4_k")}, 1);
    tn_tensor *error = tn_abs(s, tn_sub(s, y, tn_matmul(s, values, x)));
    EXPECT(tn_item_as_double(s, tn_amax(s, error, TN_DIMS(), false)) < 1e-4);
}
