/* Fourier transforms of the lengths at which their methods change, against the defining sum. */
#include <math.h>

#include "tests/tap.h"

enum { PROBES = 12 };

/* The largest error of some elements of the last signal's transform, in epsilons of its size. */
static double error_of(tn_scope *s, tn_tensor *x, tn_tensor *y) {
    const int64_t n = tn_size(x, -2), bins = tn_size(y, -2);
    const double *in =
        tn_data(s, tn_contiguous(s, tn_to(s, tn_select(s, x, 0, -1), TN_F64, NULL)), TN_F64);
    const double *out =
        tn_data(s, tn_contiguous(s, tn_to(s, tn_select(s, y, 0, -1), TN_F64, NULL)), TN_F64);
    double largest = in && out ? 0 : INFINITY;
    for (int64_t probe = 0; in && out && probe < PROBES; probe++) {
        const int64_t k = probe == 1 ? bins - 1 : probe * 7919 % bins;
        long double sum[2] = {0, 0};
        for (int64_t j = 0; j < n; j++) {
            const double angle = -2 * M_PI * (double)(j * k % n) / (double)n;
            sum[0] += in[2 * j] * cos(angle) - in[2 * j + 1] * sin(angle);
            sum[1] += in[2 * j] * sin(angle) + in[2 * j + 1] * cos(angle);
        }
        const double error = hypot(out[2 * k] - (double)sum[0], out[2 * k + 1] - (double)sum[1]);
        if (!(error <= largest)) largest = error;
    }
    return largest / sqrt((double)n) / tn_finfo(s, tn_dtype_of(x)).eps;
}

static void test_length(tn_scope *parent, tn_dtype dtype, int64_t rows, int64_t n) {
    tn_scope *s = tn_scope_new(parent);
    const double allowed = 64 * tn_finfo(s, dtype).eps;
    tn_tensor *z = tn_randn(s, dtype, TN_DIMS(rows, n, 2)), *x = tn_select(s, z, -1, 0);
    tn_tensor *whole = tn_fft(s, z, 0, -1, NULL), *half = tn_rfft(s, x, 0, -1, NULL);
    const double errors[] = {error_of(s, z, whole), error_of(s, tn_complex(s, x, TN_NONE), half)};
    const bool returns = tn_allclose(s, tn_ifft(s, whole, 0, -1, NULL), z, 0, allowed, false) &&
                         tn_allclose(s, tn_irfft(s, half, n, -1, NULL), x, 0, allowed, false);
    if (!tap_ok(errors[0] < 32 && errors[1] < 32 && returns,
                "%d signals of %d in %s are transformed, and back", (int)rows, (int)n,
                tn_dtype_name(dtype)))
        tap_note("errors of %g and %g epsilons; %s", errors[0], errors[1], tn_scope_message(s));
    tn_scope_free(s);
}

static void test_round_trip(tn_scope *s) {
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(2, 16000)),
              *window = tn_hann_window(s, 400, true, TN_F32);
    tn_tensor *spectra = tn_stft(s, x, 512, 160, 400, window, true, NULL, true, true);
    const tn_dims shape = tn_shape(spectra), expected = TN_DIMS(2, 257, 101, 2);
    tap_ok(tn_dims_equal(&shape, &expected), "a second of sound has 101 frames of 257 bins");
    tn_tensor *back = tn_istft(s, spectra, 512, 160, 400, window, true, true, true, 16000);
    tap_ok(tn_allclose(s, back, x, 0, 1e-5, false), "and istft gives it back");
}

int main(void) {
    static const int64_t sizes[][2] = {
        {19, 1},   {19, 2},    {35, 96},  {17, 343}, {9, 122},  {3, 127},   {3, 257},   {1, 130},
        {1, 1024}, {17, 2048}, {5, 4410}, {2, 2205}, {1, 8198}, {1, 10007}, {1, 19683}, {1, 80000}};
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 1);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (tn_dtype dtype = TN_F32; dtype <= TN_F64; dtype++)
            test_length(s, dtype, sizes[i][0], sizes[i][1]);
    test_round_trip(s);
    tn_scope_free(s);
    return tap_done();
}
