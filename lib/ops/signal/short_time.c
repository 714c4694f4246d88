/* The short-time Fourier transform and its inverse. The operators have frames before bins. */
#include "lib/ops/signal/signal.h"

#include <inttypes.h>
#include <math.h>

enum { SIGNAL, WINDOW };

/* The length of a frame, after checking it and the hop. */
static int64_t frame_length(const tn_job *job) {
    if (rule_expect_rank(job, WINDOW, 1, 1, "a window [n_fft]") != TN_OK) return TN_UNKNOWN;
    const int64_t n = job->inputs[WINDOW]->shape.size[0];
    if (n == 0 || tn_job_int(job, "hop") < 1)
        tn_fail(job->scope, TN_ERROR_ARGUMENT, "the frame and the hop must each have a sample");
    return n;
}

static tn_status stft_shapes(tn_job *job) {
    const tn_dims *shape = &job->inputs[SIGNAL]->shape;
    const int64_t n = frame_length(job);
    if (rule_expect_rank(job, SIGNAL, 1, TN_MAX_RANK - 2, "real signals [..., samples]") != TN_OK)
        return tn_scope_status(job->scope);
    const int64_t samples = shape->size[shape->rank - 1];
    const bool is_known = n != TN_UNKNOWN && samples != TN_UNKNOWN;
    if (is_known && samples < n)
        return tn_fail(job->scope, TN_ERROR_SHAPE,
                       "%" PRId64 " samples are fewer than a frame of %" PRId64, samples, n);
    job->outputs[0]->shape =
        dims_joined(dims_part(shape, 0, shape->rank - 1),
                    TN_DIMS(is_known ? (samples - n) / tn_job_int(job, "hop") + 1 : TN_UNKNOWN,
                            n == TN_UNKNOWN ? n : n / 2 + 1, 2));
    return TN_OK;
}

static tn_status decompose_stft(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                tn_tensor **outputs) {
    tn_tensor *frames = tn_unfold(s, compose_widen(s, inputs[SIGNAL]), -1,
                                  tn_size(inputs[WINDOW], 0), tn_job_int(job, "hop"));
    return compose_finish(s, job, compose_unary(s, "rfft", tn_mul(s, frames, inputs[WINDOW])),
                          outputs);
}

static tn_status istft_shapes(tn_job *job) {
    tn_scope *s = job->scope;
    const tn_dims *shape = &job->inputs[SIGNAL]->shape;
    const int64_t n = frame_length(job), trim = tn_job_int(job, "trim");
    int64_t length = tn_job_int(job, "length");
    if (expect_complex(s, shape, 2) != TN_OK) return tn_scope_status(s);
    const int64_t frames = shape->size[shape->rank - 3], bins = shape->size[shape->rank - 2];
    if (frames == 0 || (n != TN_UNKNOWN && rule_sizes_differ(bins, n / 2 + 1)))
        return tn_fail(s, TN_ERROR_SHAPE,
                       "%" PRId64 " frames of %" PRId64
                       " bins are no transform with n_fft %" PRId64,
                       frames, bins, n);
    if (n != TN_UNKNOWN && tn_job_int(job, "hop") > n)
        return tn_fail(s, TN_ERROR_ARGUMENT, "a hop longer than a frame leaves samples uncovered");
    if (length < 0 || trim < 0 || (n != TN_UNKNOWN && trim > n / 2))
        return tn_fail(s, TN_ERROR_ARGUMENT, "the length or the trim is out of range");
    if (length == 0 && (frames == TN_UNKNOWN || n == TN_UNKNOWN))
        length = TN_UNKNOWN;
    else if (length == 0)
        length = rule_add_sizes(s, rule_multiply_sizes(s, frames - 1, tn_job_int(job, "hop")),
                                n - 2 * trim);
    job->outputs[0]->shape = dims_joined(dims_part(shape, 0, shape->rank - 3), TN_DIMS(length));
    return tn_scope_status(s);
}

/* Adds up frames [batch, count, n] that lie `hop` apart. Each is cut into pieces of a hop. Piece p
 * of all frames makes a row, and reading those rows as one piece shorter moves each p places on. */
static tn_tensor *add_overlapping(tn_scope *s, tn_tensor *frames, int64_t hop) {
    const int64_t batch = tn_size(frames, 0), count = tn_size(frames, 1), n = tn_size(frames, 2);
    const int64_t pieces = (n - 1) / hop + 1, width = (count + pieces - 1) * hop;
    tn_tensor *rows = with_length(s, frames, -1, pieces * hop);
    rows = tn_transpose(s, tn_reshape(s, rows, TN_DIMS(batch, count, pieces, hop)), 1, 2);
    rows = tn_flatten(s, with_length(s, rows, -2, count + pieces), 1, 3);
    rows = tn_reshape(s, with_length(s, rows, -1, pieces * width), TN_DIMS(batch, pieces, width));
    return with_length(s, tn_sum(s, rows, TN_DIMS(1), false), -1, (count - 1) * hop + n);
}

static tn_status decompose_istft(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    const tn_dims shape = job->outputs[0]->shape;
    tn_tensor *window = compose_widen(s, inputs[WINDOW]);
    const int64_t n = tn_size(window, 0), count = tn_size(inputs[SIGNAL], -3);
    const int64_t trim = tn_job_int(job, "trim"), length = shape.size[shape.rank - 1];
    tn_tensor *frames = tn_apply(s, "irfft", INPUTS(compose_widen(s, inputs[SIGNAL])),
                                 ATTRS(tn_attr_int("odd", n % 2)));
    tn_tensor *sums[] = {tn_reshape(s, tn_mul(s, frames, window), TN_DIMS(-1, count, n)),
                         tn_expand(s, tn_square(s, window), TN_DIMS(1, count, n))};
    for (int i = 0; i < 2; i++) {
        sums[i] = add_overlapping(s, sums[i], tn_job_int(job, "hop"));
        sums[i] = tn_slice(s, sums[i], 1, trim, rule_add_sizes(s, trim, length), 1);
    }
    tn_tensor *is_covered = require_all(s, tn_gt(s, sums[1], tn_float(s, 1e-11)),
                                        "the windows leave a sample uncovered");
    tn_tensor *y = tn_div(s, sums[0], only_where(s, is_covered, sums[1])); /* keeps the check */
    return compose_finish(s, job, tn_reshape(s, with_length(s, y, -1, length), shape), outputs);
}

#define SHORT_TIME                                                                                 \
    .inputs = "input window", .flags = TN_OP_PREFER_DECOMPOSITION, .dtypes = TN_DTYPES_FLOAT,      \
    .types = rule_promote_to_float, AS_FOURIER

const tn_op_def *const short_time_ops[] = {
    OPERATOR(.name = "stft",
             .summary = "rfft of the window times each frame of [..., samples], where frames start "
                        "hop apart: [..., frames, bins, 2].",
             SHORT_TIME, ATTRIBUTES(INT_ATTR("hop", 1)), .shapes = stft_shapes,
             .decompose = decompose_stft, .any_size_inputs = 1 << SIGNAL,
             .cases = "[N,40]:-1..1 [16]:0..1 hop=4; [N]:-1..1 [5]:0..1 hop=7"),
    OPERATOR(.name = "istft",
             .summary = "The signal whose stft is nearest to the input, from sample trim on: so "
                        "many as length says, or if that is 0 up to trim before the end. A sample "
                        "that no window covers is an error.",
             SHORT_TIME, ATTRIBUTES(INT_ATTR("hop", 1), INT_ATTR("trim", 0), INT_ATTR("length", 0)),
             .shapes = istft_shapes, .decompose = decompose_istft,
             .cases = "[2,N,9,2]:-1..1 [16]:0.5..1 hop=4 trim=8; "
                      "[3,3,2]:-1..1 [5]:0.5..1 hop=3 length=14"),
    NULL,
};

/* Settles the defaults, and gives the window as long as a frame, normalised if that is asked. */
static tn_tensor *framing(tn_scope *s, const char *call, tn_tensor *x, int64_t n_fft, int64_t *hop,
                          int64_t win_length, tn_tensor *window, bool normalized) {
    if (window != TN_NONE) check_rank(s, call, window, 1, 1, "a window [win_length]");
    const int64_t given = window == TN_NONE ? TN_UNKNOWN : tn_size(window, 0);
    if (!win_length) win_length = given == TN_UNKNOWN ? n_fft : given;
    if (!*hop) *hop = n_fft / 4;
    if (*hop < 1 || win_length < 1 || win_length > n_fft || rule_sizes_differ(given, win_length))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "%s: needs a positive hop_length, and a window of win_length, at most n_fft; these "
                "are %" PRId64 ", %" PRId64 " and %" PRId64,
                call, *hop, win_length, n_fft);
    if (tn_scope_status(s) != TN_OK) return NULL;
    if (window == TN_NONE) window = beside(s, tn_ones(s, tn_dtype_of(x), TN_DIMS(win_length)), x);
    if (given == TN_UNKNOWN) window = tn_reshape(s, window, TN_DIMS(win_length));
    const int64_t before = (n_fft - win_length) / 2;
    window = compose_pad(s, window, TN_DIMS(before), TN_DIMS(n_fft - win_length - before), TN_NONE);
    return normalized ? compose_with_number(s, "div", window, sqrt((double)n_fft)) : window;
}

tn_tensor *tn_stft(tn_scope *s, tn_tensor *x, int64_t n_fft, int64_t hop_length, int64_t win_length,
                   tn_tensor *window, bool center, const char *pad_mode, bool normalized,
                   bool onesided) {
    check_rank(s, "stft", x, 1, TN_MAX_RANK - 2, "real signals [..., samples]");
    uint64_t mark = tn_mark(s);
    window = framing(s, "stft", x, n_fft, &hop_length, win_length, window, normalized);
    if (center) x = tn_pad(s, x, TN_DIMS(n_fft / 2, n_fft / 2), pad_mode ? pad_mode : "reflect", 0);
    tn_tensor *y = tn_apply(s, "stft", INPUTS(x, window), ATTRS(tn_attr_int("hop", hop_length)));
    if (y && !onesided) y = whole_spectrum(s, y, n_fft);
    return tn_drop_since(s, mark, tn_transpose(s, y, -3, -2));
}

/* The result is divided by the window's square, so dividing the window multiplies it. */
tn_tensor *tn_istft(tn_scope *s, tn_tensor *x, int64_t n_fft, int64_t hop_length,
                    int64_t win_length, tn_tensor *window, bool center, bool normalized,
                    bool onesided, int64_t length) {
    check_rank(s, "istft", x, 3, TN_MAX_RANK, "spectra [..., bins, frames, 2]");
    uint64_t mark = tn_mark(s);
    window = framing(s, "istft", x, n_fft, &hop_length, win_length, window, normalized);
    if (!onesided && rule_sizes_differ(tn_size(x, -3), n_fft))
        tn_fail(s, TN_ERROR_SHAPE, "istft: a two-sided spectrum must have n_fft bins");
    x = tn_transpose(s, onesided ? x : tn_slice(s, x, -3, 0, n_fft / 2 + 1, 1), -3, -2);
    tn_tensor *y =
        tn_apply(s, "istft", INPUTS(x, window),
                 ATTRS(tn_attr_int("hop", hop_length), tn_attr_int("trim", center ? n_fft / 2 : 0),
                       tn_attr_int("length", length)));
    return tn_drop_since(s, mark, y);
}
