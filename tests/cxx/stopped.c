/* Tensors for a debugger to look at. It prints what the debugger should, and then stops. */
#include <math.h>
#include <stdio.h>

#include <tenon/tenon.h>

enum { MOST = 100 };
static tn_tensor *tensors[MOST];
static int count;

__attribute__((noinline)) static void stop_here(void) { fflush(stdout); }

static void add(tn_scope *s, tn_tensor *t) {
    tensors[count++] = t;
    const tn_dims shape = tn_shape(t), strides = tn_strides(t);
    printf("%s %s on cpu", tn_dtype_name(tn_dtype_of(t)), tn_dims_text(&shape).text);
    if (!tn_is_contiguous(t)) printf(", strides %s", tn_dims_text(&strides).text);
    printf("\n");
    tn_print(s, t);
}

static void add_described(tn_tensor *t, const char *text) {
    tensors[count++] = t;
    puts(text);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(40, 3, 30));
    add(s, x);
    add(s, tn_index(s, x, "1:3, 2, 5::2"));
    add(s, tn_permute(s, tn_index(s, x, ":2, :, :2"), TN_DIMS(2, 0, 1)));
    add(s, tn_expand(s, tn_index(s, x, "0, 0, :2"), TN_DIMS(1000000, 2)));
    add(s, tn_index(s, x, "3, 2, 1"));
    add(s, tn_index(s, x, ":0"));
    add(s, tn_zeros(s, TN_I64, TN_DIMS(0)));
    add(s, tn_from_data(s, (double[]){1e-7, 3, NAN, -INFINITY, 0}, TN_F64, TN_DIMS(5)));
    add(s, tn_from_data(s, (float[]){-2, 30, NAN, INFINITY, -0.0F}, TN_F32, TN_DIMS(5)));

    unsigned char bytes[256];
    for (int i = 0; i < 256; i++) bytes[i] = (unsigned char)(i * 37);
    add(s, tn_gt(s, tn_index(s, x, "0, 0"), tn_int(s, 0)));
    for (tn_dtype dtype = TN_I8; dtype <= TN_U2; dtype++)
        add(s, tn_from_data(s, bytes, dtype, TN_DIMS(256 * 8 / tn_dtype_bits(dtype))));

    tn_tensor *w = tn_require_grad(s, tn_ones(s, TN_F64, TN_DIMS(14)));
    add(s, w);
    add(s, tn_mul(s, w, w));
    add(s, tn_leaky_relu(s, w, 0.1));
    add(s, tn_index(s, w, "2:5"));

    add_described(NULL, "NULL");
    add_described(TN_NONE, "None");
    add_described(tn_input(tn_record(s), "x", TN_F32, TN_DIMS(TN_UNKNOWN, 3), 0),
                  "f32 [?, 3], symbolic");
    add_described(tn_sequence(s, TN_I64, (tn_tensor *[]){tn_int(s, 7)}, 1),
                  "a sequence of 1\n[0] i64 [] on cpu\ntensor(7)");
#ifdef DEVICE
    add_described(tn_to(s, x, TN_DTYPE_DEFAULT, DEVICE), "f32 [40, 3, 30] on " DEVICE);
#endif
    stop_here();
    const int failed = tn_scope_status(s) != TN_OK;
    tn_scope_free(s);
    return failed;
}
