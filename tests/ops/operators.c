/* What the general operators do beyond PyTorch's functions, and how their wrappers refuse. */
#include <math.h>
#include <tenon/plugin.h>

#include "tests/tap.h"

static tn_tensor *longs(tn_scope *s, tn_dims values) {
    return tn_ints(s, values.size, values.rank);
}

static tn_tensor *apply(tn_scope *s, const char *op, tn_tensor *a, tn_tensor *b, tn_attr attr) {
    return tn_apply(s, op, (tn_tensor *[]){a, b}, b ? 2 : 1, &attr, 1);
}

static void primitives(void) {
    int count = 0;
    for (int i = 0; tn_op_at(i); i++)
        count += !!(tn_op_definition(tn_op_at(i))->flags & TN_OP_PRIMITIVE);
    tap_ok(count > 0 && count <= 30, "there are at most 30 primitives (%d)", count);
}

static void integer_extremes(tn_scope *s) {
    tn_tensor *lowest = longs(s, TN_DIMS(INT64_MIN)), *minus_one = tn_int(s, -1);
    tap_int(tn_item_as_int64(s, tn_trunc_divide(s, lowest, minus_one)), INT64_MIN,
            "the lowest integer over -1 wraps round");
    tap_int(tn_item_as_int64(s, tn_remainder(s, lowest, minus_one)), 0, "and leaves no remainder");

    tn_tensor *large = tn_from_data(s, (uint64_t[]){UINT64_MAX, 3}, TN_U64, TN_DIMS(2));
    uint64_t value = 0;
    tn_item(s, tn_max(s, tn_floor_divide(s, large, tn_int(s, 2))), &value, TN_U64);
    tap_ok(value == UINT64_MAX / 2, "a u64 with its top bit set divides as unsigned");
    tn_item(s, tn_max(s, tn_bitwise_right_shift(s, large, tn_int(s, 63))), &value, TN_U64);
    tap_ok(value == 1, "and shifts as unsigned");
    tap_tensor(s, tn_argsort(s, large, 0, false), TN_DIMS(2), VALUES(1, 0), 0, "and sorts so");
}

static void for_models(tn_scope *s) {
    tn_tensor *x = longs(s, TN_DIMS(5, 7, 7, 2)), *none = tn_zeros(s, TN_F32, TN_DIMS(0));
    tap_tensor(s, apply(s, "amax", none, NULL, tn_attr_int("keepdim", 1)), TN_DIMS(1),
               VALUES(-INFINITY), 0, "the operator amax gives -inf for no elements");
    tap_tensor(s, apply(s, "argmax", x, NULL, tn_attr_int("last", 1)), TN_DIMS(), VALUES(2), 0,
               "argmax can give the last of a tie");
    tn_tensor *index = tn_reshape(s, longs(s, TN_DIMS(-1, 0)), TN_DIMS(2, 1));
    tap_tensor(s, apply(s, "index_select", x, index, tn_attr_int("wrap", 1)), TN_DIMS(2, 1),
               VALUES(2, 5), 0, "index_select takes negative indices of any rank with wrap");
    apply(s, "gather", x, longs(s, TN_DIMS(-5)), tn_attr_int("wrap", 1));
    tap_failed(s, TN_ERROR_INDEX, "index -5 is out of range", "but they wrap only once");
    tap_tensor(s, tn_pad(s, tn_index(s, x, "::3"), TN_DIMS(3, 0), "reflect", 0), TN_DIMS(5),
               VALUES(2, 5, 2, 5, 2), 0, "a reflection longer than the tensor goes on reflecting");

    tn_tensor *rows = tn_reshape(s, longs(s, TN_DIMS(3, 1, 0, 2, 3, 1)), TN_DIMS(3, 2)), *found[4];
    tn_attr unsorted = tn_attr_int("sorted", 0);
    tn_call(s, tn_op_find("unique"), &rows, 1, &unsorted, 1, found, 4);
    tap_tensor(s, found[0], TN_DIMS(2, 2), VALUES(3, 1, 0, 2), 0, "unique finds rows as they come");
    tap_tensor(s, tn_cat(s, found + 1, 3, 0), TN_DIMS(7), VALUES(0, 1, 0, 1, 0, 2, 1), 0,
               "with first places, inverse and counts");

    tn_dims deep = TN_DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1, 4);
    tn_tensor *padded = tn_pad(s, tn_reshape(s, x, deep), TN_DIMS(1, -2), NULL, 9);
    tap_tensor(s, tn_flatten(s, padded, 0, -1), TN_DIMS(3), VALUES(9, 5, 7), 0,
               "a tensor of over 8 dimensions can be padded");
}

static void subscripts(tn_scope *s) {
    tn_tensor *x = tn_reshape(s, tn_arange(s, 0, 6, 1, TN_F32), TN_DIMS(2, 3));
    tap_tensor(s, tn_index(s, x, " [ -1 , 0 : 99999999999999999999 : +2 ] "), TN_DIMS(2),
               VALUES(3, 5), 0, "a subscript may have brackets, spaces and huge bounds");
    static const char *const wrong[] = {"1.5", "a",        ",",   "1 2",  "1:2:3:4",   "[1",
                                        "1]",  "..., ...", "--1", "0,,1", "[0, 1], 2", "::-1"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        tn_index(s, x, wrong[i]);
        tap_failed(s, TN_ERROR_ARGUMENT, wrong[i], "the subscript \"%s\" is refused", wrong[i]);
    }
    tn_index(s, x, "0, 3");
    tap_failed(s, TN_ERROR_INDEX, "dimension 1", "an error counts dimensions as the caller does");
}

static void huge_sizes(tn_scope *s) {
    tn_tensor *x = tn_ones(s, TN_F32, TN_DIMS(4));
    tn_repeat(s, x, TN_DIMS(INT64_MAX / 2));
    tap_failed(s, TN_ERROR_SHAPE, "too large", "repeat notices an overflow");
    tn_pad(s, x, TN_DIMS(INT64_MAX, 1), NULL, 0);
    tap_failed(s, TN_ERROR_SHAPE, "too large", "so does pad");
    tn_pad(s, x, TN_DIMS(INT64_MIN, 0), NULL, 0);
    tap_failed(s, TN_ERROR_SHAPE, "cuts more", "even with the lowest pad");
    tn_repeat_interleave(s, x, longs(s, TN_DIMS(INT64_MAX, 1, 1, 1)), 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "cannot repeat", "so does repeat_interleave");
    tn_arange(s, 0, 1e300, 1, TN_F32);
    tap_failed(s, TN_ERROR_ARGUMENT, "too many", "so does arange");
    tn_narrow(s, x, 0, 1, INT64_MAX);
    tap_failed(s, TN_ERROR_INDEX, "narrow", "so does narrow");
    tap_int(tn_split(s, x, INT64_MAX, 0).count, 1, "split takes the largest size");
    tap_tensor(s, tn_roll(s, x, TN_DIMS(INT64_MIN), TN_DIMS(0)), TN_DIMS(4), VALUES(1, 1, 1, 1), 0,
               "roll takes the lowest shift");
}

enum { READERS = 26 };

/* Wrappers that look at a tensor themselves. Gives whether the call gave anything. */
static bool read_with(tn_scope *s, int reader, tn_tensor *x) {
    tn_tensor *extra = TN_NONE;
    switch (reader) {
    case 0: return tn_index(s, x, "0");
    case 1: return tn_narrow(s, x, 0, 0, 1);
    case 2: return tn_split(s, x, 1, 0).items[0];
    case 3: return tn_unbind(s, x, 0).items[0];
    case 4: return tn_meshgrid(s, &x, 1, "ij").items[0];
    case 5: return tn_stack(s, &x, 1, 0);
    case 6: return tn_roll(s, x, TN_DIMS(1), TN_DIMS(0));
    case 7: return tn_pad(s, x, TN_DIMS(1, 1), NULL, 0);
    case 8: return tn_index_select(s, x, 0, x);
    case 9: return tn_scatter(s, x, 0, x, x);
    case 10: return tn_masked_select(s, x, x);
    case 11: return tn_repeat_interleave(s, x, x, 0);
    case 12: return tn_one_hot(s, x, 2);
    case 13: return tn_max_dim(s, x, 0, false, &extra) || extra;
    case 14: return tn_topk(s, x, 1, 0, true, true, &extra) || extra;
    case 15: return tn_unique(s, x, &extra, NULL) || extra;
    case 16: return tn_allclose(s, x, x, 0, 0, false);
    case 17: return tn_prelu(s, x, x);
    case 18: return tn_empty_like(s, x, TN_F32, NULL);
    case 19: return tn_multinomial(s, x, 1, true);
    case 20: return tn_uniform_(s, x, 0, 1);
    case 21: return tn_squeeze_(s, x, TN_DIMS());
    case 22: return tn_arange_tensors(s, x, x, x);
    case 23: return tn_std(s, x, TN_DIMS(), 1, false);
    case 24: return tn_hardtanh(s, x, 0, 1);
    default: return tn_get_as_int64(s, x, TN_DIMS(0));
    }
}

static void bad_handles(tn_scope *s) {
    tn_tensor *real = tn_ones(s, TN_F32, TN_DIMS(2));
    tn_tensor *handles[] = {NULL, TN_NONE, tn_sequence(s, TN_F32, &real, 1)};
    for (int reader = 0; reader < READERS; reader++) {
        bool refused = true;
        for (int i = 0; i < 3; i++) {
            refused &= !read_with(s, reader, handles[i]) && tn_scope_status(s) != TN_OK;
            tn_scope_clear_error(s);
        }
        tap_ok(refused, "wrapper %d refuses NULL, TN_NONE and a sequence", reader);
        tn_fail(s, TN_ERROR_IO, "earlier");
        const char *outcome = read_with(s, reader, real) ? "a result" : tn_scope_message(s);
        tap_text(outcome, "earlier", "it does nothing after an error");
        tn_scope_clear_error(s);
    }
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    primitives();
    integer_extremes(s);
    for_models(s);
    subscripts(s);
    huge_sizes(s);
    bad_handles(s);
    tn_scope_free(s);
    return tap_done();
}
