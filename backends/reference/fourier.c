/* The discrete Fourier transform, by splitting off one prime factor at a time. */
#include "backends/reference/reals.h"

#include <math.h>

typedef struct complex_number {
    double real, imaginary;
} complex_number;

/* Transforms x[0], x[step], ... into y[0..n), where roots[i * step] is the i-th power of the n-th
 * root of unity. `spare` has room for n numbers. */
static void transform(const tn_job *job, const double *x, int64_t step, int64_t n,
                      const complex_number *roots, complex_number *y, complex_number *spare) {
    if (n == 1) {
        *y = (complex_number){x[0], x[1]};
        return;
    }
    if (tn_job_cancelled(job)) return;
    int64_t factor = 2;
    while (n % factor != 0) factor = factor * factor > n ? n : factor + 1;
    int64_t part = n / factor;
    for (int64_t r = 0; r < factor; r++)
        transform(job, x + 2 * r * step, step * factor, part, roots, spare + r * part, y);
    for (int64_t k = 0; k < n && !tn_job_cancelled(job); k++) {
        y[k] = spare[k % part];
        for (int64_t r = 1; r < factor; r++) {
            complex_number a = spare[r * part + k % part], w = roots[r * k % n * step];
            y[k].real += a.real * w.real - a.imaginary * w.imaginary;
            y[k].imaginary += a.real * w.imaginary + a.imaginary * w.real;
        }
    }
}

static void fft(const tn_job *job, const double *const *in, double *const *out) {
    const tn_dims *shape = &job->inputs[0]->shape;
    int64_t n = shape->size[shape->rank - 2];
    bool inverse = tn_job_int(job, "inverse") != 0;
    complex_number *roots = tn_scope_alloc(job->scope, (size_t)n, 3 * sizeof *roots);
    if (!roots) return;
    complex_number *y = roots + n, *spare = y + n;
    for (int64_t i = 0; i < n && goes_on(job, i); i++) {
        double turn = 2 * M_PI * (double)i / (double)n;
        roots[i] = (complex_number){cos(turn), inverse ? sin(turn) : -sin(turn)};
    }
    for (int64_t row = 0; row < size_between(shape, 0, shape->rank - 2) && !tn_job_cancelled(job);
         row++) {
        transform(job, in[0] + 2 * row * n, 1, n, roots, y, spare);
        for (int64_t k = 0; k < n; k++) {
            out[0][2 * (row * n + k)] = y[k].real / (inverse ? (double)n : 1);
            out[0][2 * (row * n + k) + 1] = y[k].imaginary / (inverse ? (double)n : 1);
        }
    }
}

const tn_kernel *const fourier_kernels[] = {
    REAL_KERNEL(fft, .op = "fft", .dtypes = TN_DTYPES_FLOAT, .attributes = "inverse"), NULL};
