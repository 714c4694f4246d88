/* Fourier transforms, their windows, and the mel filter bank. */
#include <inttypes.h>
#include <math.h>

#include "plugins/onnx/node.h"

/* [..., n, 1 or 2] as complex numbers; fails on another last size. */
static tn_tensor *as_complex(tn_scope *s, tn_tensor *x) {
    int64_t parts = tn_size(x, -1);
    if (parts != 1 && parts != 2)
        tn_fail(s, TN_ERROR_SHAPE,
                "the last dimension is %" PRId64 ", and must be 1 (real) or 2 (complex)", parts);
    return parts == 2 ? x : tn_pad(s, x, TN_DIMS(0, 1), NULL, 0);
}

/* The transform of [..., n, 1 or 2], cut or extended to `length`, or only its first half. */
static tn_tensor *spectrum(tn_scope *s, tn_tensor *x, int64_t length, bool onesided) {
    if (onesided && tn_size(x, -1) == 1)
        return tn_rfft(s, tn_select(s, x, -1, 0), length, -1, NULL);
    x = tn_fft(s, as_complex(s, x), length, -1, NULL);
    return onesided ? tn_slice(s, x, -2, 0, length / 2 + 1, 1) : x;
}

/* Opset 20 made the axis an input, and changed its default. */
static void dft(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int rank = tn_ndim(x);
    int64_t axis = n->opset < 20 ? 1 : -2, length = 0;
    if (onnx_is_attribute(n, "axis", 2)) axis = onnx_int(n, "axis", axis);
    bool is_known =
        rank != TN_UNKNOWN && onnx_known_int(n, 1, &length) && onnx_known_int(n, 2, &axis);
    int dim = is_known ? tn_wrap_dim(s, axis, rank) : 0;
    if (!is_known || tn_size(x, dim) == TN_UNKNOWN || tn_size(x, -1) == TN_UNKNOWN) {
        onnx_defer(n, rank);
        return;
    }
    bool inverse = onnx_int(n, "inverse", 0), onesided = onnx_int(n, "onesided", 0);
    if (!onnx_given(n, 1))
        length =
            inverse && onesided ? 2 * (tn_size(x, dim) % (INT64_MAX / 2) - 1) : tn_size(x, dim);
    if (dim >= rank - 1 || length < 1) {
        tn_fail(s, TN_ERROR_SHAPE,
                "cannot transform axis %" PRId64 " of %d to a length of %" PRId64, axis, rank,
                length);
        return;
    }
    x = tn_transpose(s, x, dim, -2);
    x = !inverse   ? spectrum(s, x, length, onesided)
        : onesided ? tn_unsqueeze(s, tn_irfft(s, as_complex(s, x), length, -1, NULL), -1)
                   : tn_ifft(s, as_complex(s, x), length, -1, NULL);
    n->outputs[0] = tn_transpose(s, x, dim, -2);
}

static void stft(onnx_node *n) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[SIGNAL];
    if (tn_ndim(x) == 2) x = tn_unsqueeze(s, x, 2); /* as PyTorch exports it */
    int64_t step = 0, length = onnx_given(n, WINDOW) ? tn_numel(n->inputs[WINDOW]) : tn_size(x, 1);
    if (!knows_rank(x) || tn_size(x, -1) == TN_UNKNOWN || !onnx_known_int(n, STEP, &step) ||
        !onnx_known_int(n, LENGTH, &length) || (length == TN_UNKNOWN && !onnx_given(n, LENGTH))) {
        onnx_defer(n, 4);
        return;
    }
    tn_tensor *frames =
        tn_unfold(s, widened(s, x), 1, length, step); /* [B, frames, parts, length] */
    if (onnx_given(n, WINDOW)) frames = tn_mul(s, frames, n->inputs[WINDOW]);
    onnx_give(n, spectrum(s, tn_transpose(s, frames, 2, 3), length, onnx_int(n, "onesided", 1)));
}

/* Gives a table of f64 on the host as the output. */
static void give_table(onnx_node *n, tn_tensor *table, tn_dtype dtype) {
    tn_tensor *converted = tn_empty_host(n->s, dtype, tn_shape(table));
    if (!converted) return;
    tn_convert(tn_data_ptr(converted), dtype, tn_data_ptr(table), TN_F64, tn_numel(table));
    n->outputs[0] = tn_from_data(n->s, tn_data_ptr(converted), dtype, tn_shape(table));
}

/* The weights are those of the cosines of 0, 1 and 2 turns over the window. */
static void give_window(onnx_node *n, const double *weights) {
    tn_dtype dtype = onnx_dtype(n, "output_datatype", TN_F32);
    int64_t size = 0;
    if (!onnx_known_int(n, 0, &size)) {
        onnx_defer_as(n, &(tn_promise){dtype, unknown_shape(1)}, 1);
        return;
    }
    tn_tensor *table = tn_empty_host(n->s, TN_F64, TN_DIMS(size));
    double *values = tn_data_ptr(table),
           period = (double)size - (onnx_int(n, "periodic", 1) ? 0 : 1);
    for (int64_t i = 0; table && i < size; i++) {
        double angle = 2 * M_PI * (double)i / period;
        values[i] = weights[0] + weights[1] * cos(angle) + weights[2] * cos(2 * angle);
    }
    give_table(n, table, dtype);
}

static void cosine_window(onnx_node *n) { give_window(n, n->data); }

/* Opset 29 made the coefficients attributes, and rounded their defaults. */
static void hamming_window(onnx_node *n) {
    double alpha = onnx_float(n, "alpha", n->opset < 29 ? 25.0 / 46 : 0.54f);
    double beta = onnx_float(n, "beta", n->opset < 29 ? 21.0 / 46 : 0.46f);
    give_window(n, (const double[]){alpha, -beta, 0});
}

static double to_mel(double hertz) { return 2595 * log10(1 + hertz / 700); }

static void mel_weight_matrix(onnx_node *n) {
    tn_dtype dtype = onnx_dtype(n, "output_datatype", TN_F32);
    int64_t bands = 0, length = 0, rate = 0;
    double low = 0, high = 0;
    if (!onnx_known_int(n, 0, &bands) || !onnx_known_int(n, 1, &length) ||
        !onnx_known_int(n, 2, &rate) || !onnx_known_float(n, 3, &low) ||
        !onnx_known_float(n, 4, &high)) {
        onnx_defer_as(n, &(tn_promise){dtype, unknown_shape(2)}, 1);
        return;
    }
    if (length < 0 || rate < 1 || !(low >= 0 && low <= high && high <= (double)rate))
        tn_fail(n->s, TN_ERROR_ARGUMENT,
                "a transform of %" PRId64 " samples at %" PRId64 " Hz has no band from %g to %g Hz",
                length, rate, low, high);
    int64_t bins = length / 2 + 1;
    tn_tensor *table = tn_empty_host(n->s, TN_F64, TN_DIMS(bins, bands));
    double *values = tn_data_ptr(table), step = (to_mel(high) - to_mel(low)) / ((double)bands + 2);
    for (int64_t band = 0; table && band < bands; band++) {
        double corners[3]; /* the bins where the triangle starts, peaks and ends */
        for (int i = 0; i < 3; i++) {
            double hertz = 700 * (pow(10, (to_mel(low) + (double)(band + i) * step) / 2595) - 1);
            corners[i] = floor(((double)length + 1) * hertz / (double)rate);
        }
        for (int64_t bin = 0; bin < bins; bin++) {
            double at = (double)bin, foot = corners[at < corners[1] ? 0 : 2];
            values[bin * bands + band] = at == corners[1] ? 1
                                         : at > corners[0] && at < corners[2]
                                             ? (at - foot) / (corners[1] - foot)
                                             : 0;
        }
    }
    give_table(n, table, dtype);
}

const onnx_translator onnx_signal_translators[] = {
    {"BlackmanWindow", cosine_window, 1, 1, "output_datatype periodic",
     (const double[]){0.42, -0.5, 0.08}},
    {"DFT", dft, 1, 3, "axis inverse onesided", NULL},
    {"HammingWindow", hamming_window, 1, 1, "alpha beta output_datatype periodic", NULL},
    {"HannWindow", cosine_window, 1, 1, "output_datatype periodic", (const double[]){0.5, -0.5, 0}},
    {"MelWeightMatrix", mel_weight_matrix, 5, 5, "output_datatype", NULL},
    {"STFT", stft, 2, 4, "onesided", NULL},
    {0},
};
