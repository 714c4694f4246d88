/* Tables that are worked out on the host in f64: windows, frequencies and mel filters. */
#include "lib/ops/signal/signal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

double *new_table(tn_scope *s, int64_t count) {
    return tn_scope_alloc(s, (size_t)count + 1, sizeof(double));
}

tn_tensor *table_as_tensor(tn_scope *s, const double *table, tn_dtype dtype, tn_dims shape) {
    tn_tensor *converted = tn_empty_host(s, dtype, shape);
    if (!converted) return NULL;
    tn_convert(tn_data_ptr(converted), dtype, table, TN_F64, tn_numel(converted));
    return tn_from_data(s, tn_data_ptr(converted), dtype, shape);
}

/* The value of element `i` of a vector, by two parameters. */
typedef double table_entry(double i, double p, double q);

static tn_tensor *tabulate(tn_scope *s, const char *call, int64_t count, tn_dtype dtype,
                           table_entry *entry, double p, double q) {
    dtype = dtype_or(dtype, TN_F32);
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT))
        tn_fail(s, TN_ERROR_DTYPE, "%s: the dtype must be a float", call);
    const tn_dims shape = TN_DIMS(count);
    if (!check_shape(s, call, &shape)) return NULL;
    uint64_t mark = tn_mark(s);
    double *table = new_table(s, count);
    for (int64_t i = 0; table && i < count; i++) table[i] = entry((double)i, p, q);
    return tn_drop_since(s, mark, table_as_tensor(s, table, dtype, shape));
}

/* In a window, `p` is the index of the last sample of the symmetric form. */
static double raised_cosine(double i, double p, double mean) {
    return mean - (1 - mean) * cos(2 * M_PI * i / p);
}

static double blackman(double i, double p, double unused) {
    (void)unused;
    return 0.42 - 0.5 * cos(2 * M_PI * i / p) + 0.08 * cos(4 * M_PI * i / p);
}

static double bartlett(double i, double p, double unused) {
    (void)unused;
    return 1 - fabs(2 * i / p - 1);
}

/* The modified Bessel function I0, by its series. */
static double bessel(double x) {
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-17 * sum; k++) sum += term *= x * x / (4.0 * k * k);
    return sum;
}

static double kaiser(double i, double p, double beta) {
    const double x = 2 * i / p - 1;
    return bessel(beta * sqrt(1 - x * x)) / bessel(beta);
}

static tn_tensor *window_of(tn_scope *s, const char *call, int64_t length, bool periodic,
                            tn_dtype dtype, table_entry *entry, double q) {
    if (length == 1) return tabulate(s, call, 1, dtype, raised_cosine, 1, 1);
    return tabulate(s, call, length, dtype, entry, (double)length - !periodic, q);
}

tn_tensor *tn_hann_window(tn_scope *s, int64_t window_length, bool periodic, tn_dtype dtype) {
    return window_of(s, "hann_window", window_length, periodic, dtype, raised_cosine, 0.5);
}

tn_tensor *tn_hamming_window(tn_scope *s, int64_t window_length, bool periodic, tn_dtype dtype) {
    return window_of(s, "hamming_window", window_length, periodic, dtype, raised_cosine, 0.54);
}

tn_tensor *tn_blackman_window(tn_scope *s, int64_t window_length, bool periodic, tn_dtype dtype) {
    return window_of(s, "blackman_window", window_length, periodic, dtype, blackman, 0);
}

tn_tensor *tn_bartlett_window(tn_scope *s, int64_t window_length, bool periodic, tn_dtype dtype) {
    return window_of(s, "bartlett_window", window_length, periodic, dtype, bartlett, 0);
}

tn_tensor *tn_kaiser_window(tn_scope *s, int64_t window_length, bool periodic, double beta,
                            tn_dtype dtype) {
    if (!(fabs(beta) <= 700))
        tn_fail(s, TN_ERROR_ARGUMENT, "kaiser_window: a beta of %g would overflow", beta);
    return window_of(s, "kaiser_window", window_length, periodic, dtype, kaiser, beta);
}

static double frequency(double i, double n, double d) { return i / (n * d); }

static double signed_frequency(double i, double n, double d) {
    return frequency(2 * i < n ? i : i - n, n, d);
}

tn_tensor *tn_fftfreq(tn_scope *s, int64_t n, double d, tn_dtype dtype) {
    return tabulate(s, "fftfreq", n, dtype, signed_frequency, (double)n, d);
}

tn_tensor *tn_rfftfreq(tn_scope *s, int64_t n, double d, tn_dtype dtype) {
    return tabulate(s, "rfftfreq", n < 0 ? n : n / 2 + 1, dtype, frequency, (double)n, d);
}

/* Slaney's scale is linear up to 15 mels at 1 kHz, and then has 27 mels to a factor of 6.4. */
static double to_mel(double hertz, bool is_slaney) {
    if (!is_slaney) return 2595 * log10(1 + hertz / 700);
    return hertz < 1000 ? hertz * 15 / 1000 : 15 + 27 * log(hertz / 1000) / log(6.4);
}

static double to_hertz(double mel, bool is_slaney) {
    if (!is_slaney) return 700 * (pow(10, mel / 2595) - 1);
    return mel < 15 ? mel * 1000 / 15 : 1000 * pow(6.4, (mel - 15) / 27);
}

tn_tensor *tn_melscale_fbanks(tn_scope *s, int64_t n_freqs, double f_min, double f_max,
                              int64_t n_mels, int64_t sample_rate, const char *norm,
                              const char *mel_scale) {
    const bool is_slaney = mel_scale && strcmp(mel_scale, "slaney") == 0;
    if ((norm && strcmp(norm, "slaney") != 0) ||
        (mel_scale && !is_slaney && strcmp(mel_scale, "htk") != 0))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "melscale_fbanks: norm is NULL or \"slaney\", and mel_scale \"htk\" or \"slaney\"");
    if (n_freqs < 2 || n_mels < 1 || sample_rate < 2 ||
        !(f_min >= 0 && f_min < f_max && isfinite(f_max)))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "melscale_fbanks: %" PRId64 " bins at %" PRId64 " Hz make no %" PRId64
                " filters from %g to %g Hz",
                n_freqs, sample_rate, n_mels, f_min, f_max);
    uint64_t mark = tn_mark(s);
    tn_tensor *room = tn_empty_host(s, TN_F64, TN_DIMS(n_freqs, n_mels));
    double *table = tn_data_ptr(room);
    const int64_t highest = sample_rate / 2;
    const double low = to_mel(f_min, is_slaney);
    const double step = (to_mel(f_max, is_slaney) - low) / ((double)n_mels + 1);
    for (int64_t mel = 0; room && mel < n_mels; mel++) {
        double corners[3]; /* where the triangle starts, peaks and ends */
        for (int i = 0; i < 3; i++)
            corners[i] = to_hertz(low + (double)(mel + i) * step, is_slaney);
        const double height = norm ? 2 / (corners[2] - corners[0]) : 1;
        for (int64_t bin = 0; bin < n_freqs; bin++) {
            const double hertz = (double)bin * (double)highest / (double)(n_freqs - 1);
            const double foot = corners[hertz < corners[1] ? 0 : 2];
            table[bin * n_mels + mel] = height * fmax(0, (hertz - foot) / (corners[1] - foot));
        }
    }
    return tn_drop_since(s, mark, table_as_tensor(s, table, TN_F32, TN_DIMS(n_freqs, n_mels)));
}
