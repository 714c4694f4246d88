/* Single elements, the limits of dtypes, and what in-place calls promise. */
#include <float.h>
#include <math.h>

#include "tests/tap.h"

static void typed_access(tn_scope *s) {
    tn_tensor *x = tn_reshape(s, tn_arange(s, 0, 6, 1, TN_I32), TN_DIMS(2, 3));
    tn_tensor *transposed = tn_transpose(s, x, 0, 1);
    int32_t value = 0;
    tn_get(s, transposed, TN_DIMS(-1, 0), &value, TN_I32);
    tap_int(value, 2, "get follows a view's strides");
    tn_set(s, transposed, TN_DIMS(0, 1), &(int32_t){-9}, TN_I32);
    tap_tensor(s, x, TN_DIMS(2, 3), VALUES(0, 1, 2, -9, 4, 5), 0, "set writes through a view");
    tn_item(s, tn_index(s, x, "1:, 2:"), &value, TN_I32);
    tap_int(value, 5, "item reads one element of any rank");

    float real;
    tn_get(s, x, TN_DIMS(0, 0), &real, TN_F32);
    tap_failed(s, TN_ERROR_DTYPE, "is i32, not f32", "typed access never converts");
    tn_get(s, x, TN_DIMS(0, 3), &value, TN_I32);
    tap_failed(s, TN_ERROR_INDEX, "index 3 is out of range for dimension 1 of [2, 3]",
               "an index is checked");
    tn_get(s, x, TN_DIMS(0), &value, TN_I32);
    tap_failed(s, TN_ERROR_INDEX, "needs 2 indices", "so is their number");
    tn_item(s, x, &value, TN_I32);
    tap_failed(s, TN_ERROR_SHAPE, "[2, 3]", "item refuses several elements");
    tn_get(s, x, TN_DIMS(0, 0), NULL, TN_I32);
    tap_failed(s, TN_ERROR_ARGUMENT, "NULL", "a missing place for the value is refused");
}

static void converting_access(tn_scope *s) {
    tn_tensor *x = tn_zeros(s, TN_I64, TN_DIMS(1));
    tn_set_from_int64(s, x, TN_DIMS(0), INT64_MAX - 1);
    tap_int(tn_item_as_int64(s, x), INT64_MAX - 1, "an i64 goes in and out exactly");
    tn_set_from_double(s, x, TN_DIMS(0), NAN);
    tap_failed(s, TN_ERROR_ARGUMENT, "does not fit in i64", "NaN is no integer");
    tn_set_from_int64(s, tn_zeros(s, TN_U8, TN_DIMS()), TN_DIMS(), -1);
    tap_failed(s, TN_ERROR_ARGUMENT, "does not fit in u8", "a value out of range is refused");
    tn_item_as_int64(s, tn_from_data(s, &(uint64_t){UINT64_MAX}, TN_U64, TN_DIMS()));
    tap_failed(s, TN_ERROR_ARGUMENT, "18446744073709551615", "a large u64 is not read as negative");
    tap_int(tn_item_as_int64(s, tn_scalar(s, -2.75, TN_F16)), -2, "a fraction is cut off");

    tn_tensor *packed = tn_to(s, tn_arange(s, -2, 2, 1, TN_I8), TN_I4, NULL);
    tap_int(tn_get_as_int64(s, packed, TN_DIMS(1)), -1, "an element of half a byte can be read");
    tap_tensor(s, tn_full_like(s, tn_zeros(s, TN_U4, TN_DIMS(3)), 9, TN_DTYPE_DEFAULT, NULL),
               TN_DIMS(3), VALUES(9, 9, 9), 0, "and a tensor of them can be made");

    tn_scope *recording = tn_record(s);
    tn_item_as_double(recording, tn_input(recording, "x", TN_F32, TN_DIMS(), 0));
    tap_failed(recording, TN_ERROR_STATE, "symbolic", "a symbolic tensor has no value to read");
}

static void limits(tn_scope *s) {
    tn_float_info half = tn_finfo(s, TN_F16), brain = tn_finfo(s, TN_BF16);
    tap_ok(half.bits == 16 && half.max == tn_f16_to_float(0x7bff) && half.min == -half.max &&
               half.smallest_normal == tn_f16_to_float(0x0400) &&
               1 + half.eps == tn_f16_to_float(0x3c01),
           "finfo of f16 agrees with its bit patterns");
    tap_ok(brain.max == tn_bf16_to_float(0x7f7f) && 1 + brain.eps == tn_bf16_to_float(0x3f81) &&
               brain.smallest_normal == tn_bf16_to_float(0x0080),
           "finfo of bf16 agrees with its bit patterns");
    tap_ok(tn_finfo(s, TN_F32).eps == FLT_EPSILON && tn_finfo(s, TN_F64).max == DBL_MAX,
           "finfo of f32 and f64 agrees with C");
    tap_ok(tn_iinfo(s, TN_I8).min == -128 && tn_iinfo(s, TN_I64).min == INT64_MIN &&
               tn_iinfo(s, TN_I32).max == INT32_MAX && tn_iinfo(s, TN_U64).max == UINT64_MAX,
           "iinfo agrees with C");
    tn_finfo(s, TN_I32);
    tap_failed(s, TN_ERROR_DTYPE, "i32", "finfo refuses integers");
    tn_iinfo(s, TN_BOOL);
    tap_failed(s, TN_ERROR_DTYPE, "bool", "iinfo refuses bool");
}

enum { WRITERS = 9 };

static bool write_with(tn_scope *s, int writer, tn_tensor *x) {
    tn_tensor *one = tn_int(s, 1), *index = tn_zeros(s, TN_I64, TN_DIMS(1, 1));
    switch (writer) {
    case 0: return tn_add_(s, x, one) == x;
    case 1: return tn_exp_(s, x) == x;
    case 2: return tn_fill_(s, x, 2) == x;
    case 3: return tn_copy_(s, x, one) == x;
    case 4: return tn_scatter_(s, x, 0, index, one) == x;
    case 5: return tn_masked_fill_(s, x, tn_bool(s, true), one) == x;
    case 6: return tn_tril_(s, x, 0) == x;
    case 7: return tn_normal_(s, x, 0, 1) == x;
    default: return tn_set_from_double(s, x, TN_DIMS(0, 0), 1) == TN_OK;
    }
}

static void in_place(tn_scope *s) {
    float constants[4] = {0};
    tn_blob_options options = {.size = sizeof options, .read_only = true};
    tn_tensor *read_only = tn_from_blob(s, constants, TN_F32, TN_DIMS(2, 2), &options);
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(2, 2));
    tn_tensor *expanded = tn_expand(s, tn_ones(s, TN_F32, TN_DIMS(2)), TN_DIMS(2, 2));
    void *address = tn_data_ptr(x);
    for (int writer = 0; writer < WRITERS; writer++) {
        uint64_t version = tn_storage_version(x);
        tap_ok(write_with(s, writer, x) && tn_data_ptr(x) == address &&
                   tn_storage_version(x) == version + 1,
               "in-place call %d keeps the address and raises the version", writer);
        write_with(s, writer, read_only);
        tap_failed(s, TN_ERROR_ARGUMENT, "read-only", "it refuses a read-only tensor");
        write_with(s, writer, expanded);
        tap_failed(s, TN_ERROR_ARGUMENT, "expanded", "it refuses an expanded tensor");
    }

    x = tn_arange(s, 1, 4, 1, TN_I32);
    tn_floor_divide_(s, x, tn_from_data(s, (int32_t[]){1, 0, 1}, TN_I32, TN_DIMS(3)));
    tap_failed(s, TN_ERROR_ARGUMENT, "divided by zero", "an integer over 0 is an error");
    x = tn_from_data(s, (int64_t[]){1, 2, 0}, TN_I64, TN_DIMS(3));
    tap_tensor(s, tn_scatter_(s, x, 0, x, x), TN_DIMS(3), VALUES(0, 1, 2), 0,
               "scatter_ reads its index and source before it writes over them");
}

/* From its second time on, a small elementwise call takes a shorter way through the core. */
static void repeated_calls(tn_scope *s) {
    tn_tensor *bytes = tn_arange(s, 100, 104, 1, TN_U8), *row = tn_arange(s, 0, 2, 1, TN_F32);
    tn_tensor *square = tn_view(s, tn_arange(s, 1, 5, 1, TN_F32), TN_DIMS(2, 2));
    const struct {
        const char *what;
        tn_tensor *a, *b;
        tn_dtype dtype;
        double products[4];
    } cases[] = {
        {"an integer number", bytes, tn_int(s, 3), TN_U8, {44, 47, 50, 53}},
        {"a real number", bytes, tn_float(s, 0.5), TN_F32, {50, 50.5, 51, 51.5}},
        {"an f64 of rank 0", bytes, tn_scalar(s, 0.5, TN_F64), TN_F64, {50, 50.5, 51, 51.5}},
        {"a number on the left", tn_int(s, -2), square, TN_F32, {-2, -4, -6, -8}},
        {"a weaker f64", square, tn_scalar(s, 2, TN_F64), TN_F32, {2, 4, 6, 8}},
        {"an f64 vector", square, tn_full(s, 2, TN_F64, TN_DIMS(1)), TN_F64, {2, 4, 6, 8}},
        {"a row", square, row, TN_F32, {0, 2, 0, 4}},
        {"a column", square, tn_unsqueeze(s, row, 1), TN_F32, {0, 0, 3, 4}},
        {"a row by a column",
         tn_unsqueeze(s, row, 0),
         tn_unsqueeze(s, row, 1),
         TN_F32,
         {0, 0, 0, 1}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tn_mul(s, cases[i].a, cases[i].b);
        tn_tensor *again = tn_mul(s, cases[i].a, cases[i].b);
        tap_tensor(s, tn_dtype_of(again) == cases[i].dtype ? again : NULL,
                   cases[i].a == bytes ? TN_DIMS(4) : TN_DIMS(2, 2), cases[i].products, 0,
                   "a repeated product with %s has its dtype and values", cases[i].what);
    }
    tn_mul(s, square, tn_ones(s, TN_F32, TN_DIMS(3)));
    tap_failed(s, TN_ERROR_SHAPE, "mul", "and shapes that do not broadcast are still refused");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    typed_access(s);
    repeated_calls(s);
    converting_access(s);
    limits(s);
    in_place(s);
    tn_scope_free(s);
    return tap_done();
}
