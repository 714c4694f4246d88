/* fft, rfft, irfft and stft. A signal that fits a tile takes one pass over memory, and a longer one
 * a pass for each of a few factors of its length. */
#include "backends/gpu/stages.h"

#include "backends/gpu/kernels/signal_arguments.h"

enum {
    MAX_PRIME = 127, /* beyond this, the decomposition's convolution is quicker than plain sums */
    MIN_SIDE_BY_SIDE = 4, /* transforms in a tile, for their reads to coalesce */
    MAX_PASSES = 31
};

/* Splits `n` into radices that fit a tile and are about equal. Gives their number, or 0. */
static int choose_radices(int64_t n, int64_t tile, int64_t *radices) {
    int primes[MAX_PASSES], prime_count = 0;
    int64_t rest = n;
    for (int p = 2; p <= MAX_PRIME && n <= INT32_MAX; p++)
        for (; rest % p == 0; rest /= p) primes[prime_count++] = p;
    if (rest > 1) return 0;
    for (int count = 1;; count++) {
        int64_t largest = 1;
        for (int i = 0; i < count; i++) radices[i] = 1;
        for (int p = prime_count - 1; p >= 0; p--) {
            int least = 0;
            for (int i = 1; i < count; i++)
                if (radices[i] < radices[least]) least = i;
            largest = max(largest, radices[least] *= primes[p]);
        }
        if (largest <= (count == 1 ? tile : tile / MIN_SIDE_BY_SIDE)) return count;
    }
}

static void set_radix(fft_arguments *a, int64_t radix) {
    a->radix = divisor_of(radix);
    a->factor_count = 0;
    for (int64_t done = 1, size; done < radix || !a->factor_count; done *= size) {
        size = radix / done % 4 == 0 ? 4 : min(radix, 2);
        while (radix / done % size) size++;
        a->factors[a->factor_count].size = divisor_of(size);
        a->factors[a->factor_count].done = divisor_of(done);
        a->factors[a->factor_count++].butterflies = divisor_of(radix / size);
    }
}

/* The signals of the input: how each lies, and the walk from one to the next. */
static signal_form describe_input(const tn_job *job, int kind, tn_walk *signals) {
    const tn_operand *x = job->inputs[0], *y = job->outputs[0];
    const int dim = x->shape.rank - (kind == SIGNAL_REAL ? 1 : 2);
    tn_walk_start(signals, 1);
    for (int d = 0; d < dim; d++) tn_walk_append(signals, x->shape.size[d], &x->strides[d]);
    if (optional_input(job, 1))
        tn_walk_append(signals, y->shape.size[dim],
                       (int64_t[]){tn_job_int(job, "hop") * x->strides[dim]});
    return (signal_form){x->strides[dim], x->strides[x->shape.rank - 1], kind, x->dtype};
}

static int64_t signal_length(const tn_job *job, int kind) {
    const tn_operand *window = optional_input(job, 1);
    const tn_operand *x = window                         ? window
                          : kind == SIGNAL_HALF_SPECTRUM ? job->outputs[0]
                                                         : job->inputs[0];
    return x->shape.size[x->shape.rank - (kind == SIGNAL_COMPLEX ? 2 : 1)];
}

/* The kernel's kind is that of its input's signals. */
static void fft(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *window = optional_input(job, 1);
    const tn_dtype dtype = number_dtype(job->dtype);
    const int kind = job_kind(job);
    const bool is_inverse = kind == SIGNAL_HALF_SPECTRUM || tn_job_int(job, "inverse");
    const int64_t n = signal_length(job, kind), tile = FFT_TILE((int64_t)bytes_of(dtype));
    int64_t radices[MAX_PASSES], done = 1;
    const int passes = choose_radices(n, tile, radices);
    st->declines = passes == 0;

    tn_walk signals;
    fft_arguments a = {.from = describe_input(job, kind, &signals),
                       .n = (int32_t)n,
                       .sign = is_inverse ? 1 : -1,
                       .has_window = window != NULL,
                       .window_stride = (int32_t)stride_from_end(window, 1)};
    const int64_t count = signals.total;
    gpu_memory between[2];
    for (int i = 0; i < min(passes - 1, 2); i++)
        between[i] = take_scratch(st, (size_t)(2 * count * n) * bytes_of(dtype));
    gpu_work work = {PROGRAM_FFT, variant_of(job->dtype),
                     .buffers = {[1] = memory_of(job->inputs[0]), memory_of(window)}};
    for (int i = 0; i < passes; done *= radices[i++]) {
        const bool is_last = i == passes - 1;
        const int result = kind == SIGNAL_COMPLEX ? kind
                           : kind == SIGNAL_REAL  ? SIGNAL_HALF_SPECTRUM
                                                  : SIGNAL_REAL;
        a.to = (signal_form){2, 1, is_last ? result : SIGNAL_COMPLEX, is_last ? job->dtype : dtype};
        a.gain = number_bits(dtype, is_last && is_inverse ? 1 / (double)n : 1);
        a.count = count * (n / radices[i]);
        a.per_group = (int32_t)min(min(tile / radices[i], GROUP_SIZE), a.count);
        a.members = divisor_of(a.per_group);
        a.done = divisor_of(done);
        set_radix(&a, radices[i]);
        a.walk = (wide_walk){.operands = 1};
        wide_add(&a.walk, n / radices[i], (int64_t[]){0});
        wide_add_outer(&a.walk, &signals, signals.rank);
        work.groups = divide_up(a.count, a.per_group);
        work.buffers[0] = is_last ? memory_of(job->outputs[0]) : between[i % 2];
        stage_launch(st, &work, &a, sizeof a);

        work.buffers[1] = work.buffers[0];
        a.from = a.to;
        a.has_window = false;
        tn_walk_start(&signals, 1);
        tn_walk_append(&signals, count, (int64_t[]){2 * n});
    }
}
STAGED_CALLBACKS(fft)
