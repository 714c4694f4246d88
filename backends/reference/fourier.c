/* The discrete Fourier transform, by mixed-radix Cooley-Tukey: one prime factor at a time. */
#include "backends/reference/reals.h"

#include <math.h>

typedef struct complex_number {
    double real, imaginary;
} complex_number;

/* Transforms x[0], x[step], ... into y[0..n), where roots[i * step] is the i-th power of the n-th
 * root of unity. `scratch` has room for n numbers. */
static void transform(const tn_job *job, const double *x, int64_t step, int64_t n,
                      const complex_number *twiddles, complex_number *y, complex_number *scratch) {
    if (n == 1) {
        *y = (complex_number){x[0], x[1]};
        return;
    }
    if (tn_job_cancelled(job)) return;
    int64_t factor = 2;
    while (n % factor != 0) factor = factor * factor > n ? n : factor + 1;
    int64_t part = n / factor;
    for (int64_t r = 0; r < factor; r++)
        transform(job, x + 2 * r * step, step * factor, part, twiddles, scratch + r * part, y);
    for (int64_t k = 0; k < n && !tn_job_cancelled(job); k++) {
        y[k] = scratch[k % part];
        for (int64_t r = 1; r < factor; r++) {
            complex_number a = scratch[r * part + k % part], w = twiddles[r * k % n * step];
            y[k].real += a.real * w.real - a.imaginary * w.imaginary;
            y[k].imaginary += a.real * w.imaginary + a.imaginary * w.real;
        }
    }
}

static void fft(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t n = shape->size[shape->rank - 2];
    bool inverse = tn_job_int(job, "inverse") != 0;
    complex_number *twiddles = tn_scope_alloc(job->scope, (size_t)n, 3 * sizeof *twiddles);
    if (!twiddles) return;
    complex_number *y = twiddles + n, *scratch = y + n;
    for (int64_t i = 0; i < n && goes_on(job, i); i++) {
        double angle = 2 * M_PI * (double)i / (double)n;
        twiddles[i] = (complex_number){cos(angle), inverse ? sin(angle) : -sin(angle)};
    }
    for (int64_t row = 0; row < size_between(shape, 0, shape->rank - 2) && !tn_job_cancelled(job);
         row++) {
        transform(job, in[0] + 2 * row * n, 1, n, twiddles, y, scratch);
        for (int64_t k = 0; k < n; k++) {
            out[0][2 * (row * n + k)] = y[k].real / (inverse ? (double)n : 1);
            out[0][2 * (row * n + k) + 1] = y[k].imaginary / (inverse ? (double)n : 1);
        }
    }
}

const tn_kernel *const fourier_kernels[] = {
    REAL_KERNEL(fft, .op = "fft", .dtypes = TN_DTYPES_FLOAT, .attributes = "inverse"), NULL};
