/* fft, rfft and irfft, for lengths without large prime factors; the decomposition turns others into
 * such. Short signals are transformed a vector's worth at a time. A long one is a matrix, whose
 * columns are transformed so, turned by twiddle factors, and transposed to be transformed again.
 * An even number of reals is transformed as half as many complex numbers. */
#include "backends/simd/strided.h"

#include <string.h>

enum { TANGLE_BLOCK = 512 };

typedef enum transform_kind { COMPLEX, FROM_REALS, TO_REALS } transform_kind;

/* The transform of each lane. Its inverse is the same, read backwards. */
typedef struct stage {
    int64_t n;
    int radix_count, radices[32];
    char *roots;
    int32_t *order;
} stage;

typedef struct transform {
    const tn_job *job;
    const fourier_kernels *kernels;
    transform_kind kind;
    bool inverse, is_halved, is_long, shares_rows;
    int64_t bytes, vector_bytes; /* of a real, and of a vector */
    int64_t length, n;           /* of the signal, and of the complex transform */
    int64_t rows, in_stride, out_stride, tasks;
    stage stages[2];

    /* A power of the root of unity of `length` is a coarse one times a fine one. */
    int fine_bits;
    double (*fine)[2], (*coarse)[2];

    char *tangles; /* for untangle: all, or if long those of a block */
    char *factors; /* for twiddle, if several long signals share them */
    char *by_lane; /* for twiddle, if long */
    char *spare;   /* for each signal in progress, if long and TO_REALS */
    char *rooms;   /* for each worker */
    int64_t room_bytes, vectors;
} transform;

static void root_of(const transform *t, int64_t power, double *z) {
    const double *a = t->coarse[power >> t->fine_bits];
    const double *b = t->fine[power & ((INT64_C(1) << t->fine_bits) - 1)];
    z[0] = a[0] * b[0] - a[1] * b[1];
    z[1] = a[0] * b[1] + a[1] * b[0];
}

static inline double get(const transform *t, const void *x, int64_t i) {
    return t->bytes == 4 ? ((const float *)x)[i] : ((const double *)x)[i];
}

static inline void set(const transform *t, void *x, int64_t i, double value) {
    if (t->bytes == 4)
        ((float *)x)[i] = (float)value;
    else
        ((double *)x)[i] = value;
}

/* Sets `count` complex numbers to the powers 0, step, ... of the root, or to their conjugates. A
 * number's parts lie `gap` reals apart, and the next lies `stride` on. */
static void set_powers(const transform *t, void *to, int64_t count, int64_t step, bool conjugate,
                       int64_t stride, int64_t gap) {
    for (int64_t i = 0, power = 0; i < count; i++) {
        double z[2];
        root_of(t, power, z);
        set(t, to, i * stride, z[0]);
        set(t, to, i * stride + gap, conjugate ? -z[1] : z[1]);
        for (power += step; power >= t->length;) power -= t->length;
    }
}

static void add_radix(stage *to, int radix) {
    to->n *= radix;
    to->radices[to->radix_count++] = radix;
}

/* Deals the factors out to `count` stages of about one size. False if a prime is too large. */
static bool factorize(stage *stages, int count, int64_t n) {
    int radices[64], found = 0;
    for (; n % 4 == 0; n /= 4) radices[found++] = 4;
    for (int p = 2; p <= MAX_RADIX && n > 1; p += 1 + (p > 2))
        for (; n % p == 0; n /= p) radices[found++] = p;
    for (int i = 0; i < count; i++) stages[i] = (stage){.n = 1};
    while (found > 0) add_radix(&stages[count > 1 && stages[1].n < stages[0].n], radices[--found]);
    return n == 1;
}

/* False if the length does not suit. */
static bool describe(transform *t, const tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    const transform_kind kind = *(const transform_kind *)job->data;
    *t = (transform){.job = job,
                     .kernels = simd.isa.numerics[job->dtype == TN_F64]->fourier,
                     .kind = kind,
                     .inverse = kind == TO_REALS || tn_job_int(job, "inverse"),
                     .bytes = tn_dtype_bits(job->dtype) / 8,
                     .in_stride = kind == FROM_REALS ? size_at(in, -1) : 2 * size_at(in, -2),
                     .out_stride = kind == TO_REALS ? size_at(out, -1) : 2 * size_at(out, -2)};
    const int lanes = t->kernels->lanes;
    t->vector_bytes = lanes * t->bytes;
    t->length = kind == COMPLEX      ? size_at(in, -2)
                : kind == FROM_REALS ? t->in_stride
                                     : t->out_stride;
    t->is_halved = kind != COMPLEX && t->length % 2 == 0;
    t->n = t->is_halved ? t->length / 2 : t->length;
    t->rows = numel(in) / t->in_stride;
    const bool may_be_long = kind == COMPLEX || t->is_halved;
    const bool spills = t->n * 2 * t->vector_bytes > simd.l1_bytes && t->n % (lanes * lanes) == 0;
    t->is_long = may_be_long && (spills || t->n > (2 * t->rows > lanes ? 1000 : 128));
    if (t->n > (t->is_long ? INT64_C(1) << 40 : 8192) ||
        !factorize(t->stages, 1 + t->is_long, t->n))
        return false;
    t->shares_rows =
        !t->is_long || t->rows >= 2 * (int64_t)job->threads || t->n < 2 * (int64_t)GRAIN;
    const int64_t each = t->is_long ? 1 : lanes;
    t->tasks = task_count(divide_up(t->rows, each), 4 * each * t->n, job->threads);
    t->fine_bits = (64 - __builtin_clzll((uint64_t)t->length)) / 2;
    return true;
}

static void *take(scratch *memory, int64_t bytes) {
    return scratch_take(memory, divide_up(bytes, 4));
}

static int64_t tangle_count(const transform *t) {
    return !t->is_halved ? 0 : t->is_long ? min(TANGLE_BLOCK, t->n / 2 + 1) : t->n / 2 + 1;
}

static bool shares_factors(const transform *t) { return t->is_long && t->rows > 2; }

static void lay_out(transform *t, scratch *memory) {
    const int64_t pair = 2 * t->bytes, threads = t->job->threads;
    t->fine = take(memory, (int64_t)sizeof *t->fine << t->fine_bits);
    t->coarse = take(memory, (int64_t)sizeof *t->coarse * ((t->length >> t->fine_bits) + 1));
    for (int i = 0; i <= t->is_long; i++) {
        t->stages[i].roots = take(memory, t->stages[i].n * pair);
        t->stages[i].order = take(memory, (t->stages[i].n + 1) * 8);
    }
    t->tangles = take(memory, tangle_count(t) * pair);
    t->factors = take(memory, shares_factors(t) ? divide_up(t->stages[1].n, t->kernels->lanes) *
                                                      t->stages[0].n * pair
                                                : 0);
    t->by_lane = take(memory, t->is_long ? t->stages[0].n * 2 * t->vector_bytes : 0);
    const bool needs_spare = t->is_long && t->kind == TO_REALS;
    t->spare = take(memory, needs_spare ? (t->n + 1) * pair * (t->shares_rows ? threads : 1) : 0);
    t->vectors = 2 * (max(t->stages[0].n, t->stages[1].n) + 1) + t->kernels->lanes;
    t->room_bytes =
        round_up(t->vectors * t->vector_bytes + (t->is_long ? t->stages[0].n * pair : 0), 64);
    t->rooms = take(memory, t->room_bytes * threads);
}

static tn_status reshape_transform(tn_job *job) {
    transform t;
    scratch memory = {0};
    if (!describe(&t, job)) return TN_ERROR_UNSUPPORTED;
    lay_out(&t, &memory);
    return scratch_request(job, &memory);
}

/* Element n is a spare one, which untangle uses. */
static void set_order(const stage *s, bool inverse) {
    int32_t(*order)[2] = (void *)s->order;
    int64_t size = 1, m = s->n;
    order[0][0] = 0;
    for (int i = 0; i < s->radix_count; size *= s->radices[i++]) {
        m /= s->radices[i];
        for (int64_t k = size; k < size * s->radices[i]; k++)
            order[k][0] = order[k - size][0] + (int32_t)(2 * m);
    }
    for (int64_t k = 1; inverse && k < s->n - k; k++) {
        const int32_t held = order[k][0];
        order[k][0] = order[s->n - k][0];
        order[s->n - k][0] = held;
    }
    order[s->n][0] = (int32_t)(2 * s->n);
    for (int64_t k = 0; k <= s->n; k++) order[k][1] = order[k][0] + 1;
}

static void set_factors(const transform *t, char *to, int64_t group) {
    set_powers(t, to, t->stages[0].n, group * t->kernels->lanes << t->is_halved, t->inverse, 2, 1);
}

static void set_tables(transform *t) {
    const int64_t fine = INT64_C(1) << t->fine_bits, lanes = t->kernels->lanes;
    for (int64_t i = 0; i < fine + (t->length >> t->fine_bits) + 1; i++) {
        double *z = i < fine ? t->fine[i] : t->coarse[i - fine];
        const double angle =
            -2 * M_PI * (double)(i < fine ? i : (i - fine) * fine) / (double)t->length;
        z[0] = cos(angle);
        z[1] = sin(angle);
    }
    for (const stage *s = t->stages; s <= t->stages + t->is_long; s++) {
        set_powers(t, s->roots, s->n, t->length / s->n, false, 2, 1);
        set_order(s, t->inverse);
    }
    set_powers(t, t->tangles, tangle_count(t), 1, false, 2, 1);
    for (int64_t group = 0; shares_factors(t) && group * lanes < t->stages[1].n; group++)
        set_factors(t, t->factors + group * t->stages[0].n * 2 * t->bytes, group);
    for (int64_t l = 0; t->is_long && l < lanes; l++)
        set_powers(t, t->by_lane + l * t->bytes, t->stages[0].n, l << t->is_halved, t->inverse,
                   2 * lanes, lanes);
    if (t->kind == TO_REALS && !t->is_halved) /* only the real parts are stored */
        for (int64_t k = 0; k < t->n; k++) t->stages[0].order[k] = t->stages[0].order[2 * k];
}

/* Depth first while a block overflows the cache, and then pass by pass. */
static void run_passes(const transform *t, const stage *s, char *x, int level, int64_t size) {
    for (int64_t blocks = 1; level < s->radix_count; blocks *= s->radices[level++]) {
        const int radix = s->radices[level];
        const int64_t m = size / blocks / radix;
        t->kernels->pass(x, blocks, radix, m, s->roots, s->n / (radix * m));
        if (size * 2 * t->vector_bytes <= simd.l1_bytes * 3 / 4) continue;
        for (int q = 0; q < radix; q++)
            run_passes(t, s, x + q * m * 2 * t->vector_bytes, level + 1, m);
        return;
    }
}

/* Makes complex signals of an odd number of reals, or of the first half of their transform. */
static void complete_odd(const transform *t, char *x) {
    const size_t size = (size_t)t->vector_bytes;
    for (int64_t i = t->n - 1; t->kind == FROM_REALS && i >= 0; i--) {
        memmove(x + 2 * i * t->vector_bytes, x + i * t->vector_bytes, size);
        memset(x + (2 * i + 1) * t->vector_bytes, 0, size);
    }
    for (int64_t k = 1; t->kind == TO_REALS && k <= t->n / 2; k++) {
        char *from = x + 2 * k * t->vector_bytes, *to = x + 2 * (t->n - k) * t->vector_bytes;
        memcpy(to, from, size);
        for (int l = t->kernels->lanes; l < 2 * t->kernels->lanes; l++)
            set(t, to, l, -get(t, from, l));
    }
}

static void transform_short(void *context, int64_t task, int worker) {
    const transform *t = context;
    const fourier_kernels *k = t->kernels;
    const stage *s = t->stages;
    const int64_t groups = divide_up(t->rows, k->lanes), pair = 2 * t->vector_bytes;
    char *x = t->rooms + worker * t->room_bytes;
    const int64_t end = min(t->rows, part_start(groups, t->tasks, task + 1) * k->lanes);
    for (int64_t row = part_start(groups, t->tasks, task) * k->lanes; row < end; row += k->lanes) {
        const int lanes = (int)min(k->lanes, end - row);
        k->load_rows(x, (const char *)t->job->inputs[0]->data + row * t->in_stride * t->bytes,
                     t->in_stride, lanes, t->in_stride);
        if (t->kind == TO_REALS) memset(x + t->vector_bytes, 0, (size_t)t->vector_bytes);
        if (t->kind == TO_REALS && t->is_halved) {
            memset(x + t->n * pair + t->vector_bytes, 0, (size_t)t->vector_bytes);
            k->untangle(x, s->order, t->n, t->tangles, true);
        }
        if (!t->is_halved) complete_odd(t, x);
        run_passes(t, s, x, 0, t->n);
        if (t->kind == FROM_REALS && t->is_halved) {
            memcpy(x + t->n * pair, x, (size_t)pair);
            k->untangle(x, s->order, t->n, t->tangles, false);
        }
        k->store_rows((char *)t->job->outputs[0]->data + row * t->out_stride * t->bytes,
                      t->out_stride, lanes, x, s->order, t->out_stride,
                      t->inverse ? 1 / (double)t->n : 1);
    }
}

/* One long signal, at one of its steps. */
typedef struct long_signal {
    const transform *t;
    const char *in;
    char *out;
} long_signal;

/* in[stage 0, stage 1] to out[stage 1, stage 0] */
static void first_columns(void *context, int64_t group, int worker) {
    const long_signal *signal = context;
    const transform *t = signal->t;
    const stage *s = t->stages;
    const int64_t column = group * t->kernels->lanes, columns = t->stages[1].n;
    const int lanes = (int)min(t->kernels->lanes, columns - column);
    char *x = t->rooms + worker * t->room_bytes, *factors = x + t->vectors * t->vector_bytes;
    t->kernels->load_columns(x, signal->in + 2 * column * t->bytes, 2 * columns, lanes, s->n);
    run_passes(t, s, x, 0, s->n);
    if (shares_factors(t))
        factors = t->factors + group * s->n * 2 * t->bytes;
    else
        set_factors(t, factors, group);
    t->kernels->twiddle(x, s->order, s->n, t->by_lane, factors);
    t->kernels->store_rows(signal->out + 2 * column * s->n * t->bytes, 2 * s->n, lanes, x, s->order,
                           2 * s->n, 1);
}

static void second_columns(void *context, int64_t group, int worker) {
    const long_signal *signal = context;
    const transform *t = signal->t;
    const stage *s = t->stages + 1;
    const int64_t column = group * t->kernels->lanes, columns = t->stages[0].n;
    const int lanes = (int)min(t->kernels->lanes, columns - column);
    char *x = t->rooms + worker * t->room_bytes, *place = signal->out + 2 * column * t->bytes;
    t->kernels->load_columns(x, place, 2 * columns, lanes, s->n);
    run_passes(t, s, x, 0, s->n);
    t->kernels->store_columns(place, 2 * columns, lanes, x, s->order, s->n,
                              t->inverse ? 1 / (double)t->n : 1);
}

/* The elements at the ends and round the middle do not fill a vector. So they go through the
 * micro-kernel as a little signal of their own, one pair at a time. */
static void untangle_one(const long_signal *signal, int64_t k) {
    const transform *t = signal->t;
    const int64_t lanes = t->kernels->lanes, pair = 2 * t->bytes, last = 2 * lanes - 1;
    const int64_t mirror = t->n - k;
    _Alignas(double) char little[4 * 64] = {0};
    memcpy(little, signal->in + k * pair, (size_t)pair);
    memcpy(little + last * pair, signal->in + (k || t->inverse ? mirror : 0) * pair, (size_t)pair);
    for (int64_t i = 0; k == 0 && t->inverse && i <= last; i += last) set(t, little, 2 * i + 1, 0);
    double root[2];
    root_of(t, k, root);
    t->kernels->untangle_line(little, little, last, 0, lanes, t->tangles, root, t->inverse);
    memcpy(signal->out + k * pair, little, (size_t)pair);
    memcpy(signal->out + mirror * pair, little + last * pair, (size_t)pair);
}

static void untangle_block(void *context, int64_t block, int worker) {
    (void)worker;
    const long_signal *signal = context;
    const transform *t = signal->t;
    const int64_t first = 1 + block * TANGLE_BLOCK, end = 1 + ((t->n - 1) / 2 & -t->kernels->lanes);
    double root[2];
    root_of(t, first, root);
    t->kernels->untangle_line(signal->out, signal->in, t->n, first, min(TANGLE_BLOCK, end - first),
                              t->tangles, root, t->inverse);
    if (block > 0) return;
    untangle_one(signal, 0);
    for (int64_t k = end; k <= t->n / 2; k++) untangle_one(signal, k);
}

static void run_step(long_signal signal, int64_t count, tn_task *step, int worker) {
    if (!signal.t->shares_rows)
        run_tasks(signal.t->job, count, step, &signal);
    else
        for (int64_t i = 0; i < count && !tn_job_cancelled(signal.t->job); i++)
            step(&signal, i, worker);
}

static void transform_long(void *context, int64_t task, int worker) {
    const transform *t = context;
    const int64_t lanes = t->kernels->lanes, blocks = divide_up(t->n / 2, TANGLE_BLOCK);
    const int64_t end = part_start(t->rows, t->tasks, task + 1), row_bytes = t->n * 2 * t->bytes;
    const bool is_streamed =
        4 * row_bytes < simd.l2_bytes && t->rows * row_bytes > 4 * simd.l2_bytes;
    for (int64_t row = part_start(t->rows, t->tasks, task); row < end; row++) {
        const char *in = (const char *)t->job->inputs[0]->data + row * t->in_stride * t->bytes;
        char *out = (char *)t->job->outputs[0]->data + row * t->out_stride * t->bytes;
        /* Columns are read in an order that the hardware does not foresee. */
        for (int64_t at = 0; is_streamed && at < row_bytes; at += 64) {
            __builtin_prefetch(in + at, 0, 2);
            __builtin_prefetch(out + at, 1, 2);
        }
        if (t->kind == TO_REALS) {
            char *spare = t->spare + worker * t->in_stride * t->bytes;
            run_step((long_signal){t, in, spare}, blocks, untangle_block, worker);
            in = spare;
        }
        run_step((long_signal){t, in, out}, divide_up(t->stages[1].n, lanes), first_columns,
                 worker);
        run_step((long_signal){t, in, out}, divide_up(t->stages[0].n, lanes), second_columns,
                 worker);
        if (t->kind == FROM_REALS)
            run_step((long_signal){t, out, out}, blocks, untangle_block, worker);
    }
}

static tn_status run_transform(tn_job *job) {
    transform t;
    scratch memory = scratch_of(job);
    describe(&t, job);
    lay_out(&t, &memory);
    set_tables(&t);
    if (t.shares_rows)
        run_tasks(job, t.tasks, t.is_long ? transform_long : transform_short, &t);
    else
        for (int64_t task = 0; task < t.tasks; task++) transform_long(&t, task, 0);
    return TN_OK;
}

enum { CHUNK = 128 };

/* An operand whose numbers are not adjacent pairs is copied so, a chunk at a time. */
static void multiply_run(const void *context, const int64_t *at, const int64_t *steps,
                         int64_t count) {
    const tn_job *job = context;
    const int64_t bytes = job->dtype == TN_F32 ? 4 : 8;
    const fourier_kernels *kernels = simd.isa.numerics[bytes == 8]->fourier;
    double packed[2][2 * CHUNK];
    const bool is_dense = steps[1] == 2 && steps[2] == 2 && stride_at(job->inputs[0], -1) == 1 &&
                          stride_at(job->inputs[1], -1) == 1;
    for (int64_t done = 0, width; done < count; done += width) {
        width = is_dense ? count : min(CHUNK, count - done);
        const char *factors[2];
        for (int i = 0; i < 2; i++) {
            const int64_t step = steps[1 + i], gap = stride_at(job->inputs[i], -1);
            factors[i] = (const char *)job->inputs[i]->data + (at[1 + i] + done * step) * bytes;
            if (step == 2 && gap == 1) continue;
            for (int64_t j = 0; j < 2 * width; j++) {
                const int64_t from = j / 2 * step + j % 2 * gap;
                if (bytes == 4)
                    memcpy((char *)packed[i] + 4 * j, factors[i] + 4 * from, 4);
                else
                    memcpy(packed[i] + j, factors[i] + 8 * from, 8);
            }
            factors[i] = (const char *)packed[i];
        }
        kernels->multiply((char *)job->outputs[0]->data + (at[0] + 2 * done) * bytes, factors[0],
                          factors[1], width);
    }
}

static tn_status run_multiply(tn_job *job) {
    const tn_operand *out = job->outputs[0];
    int64_t strides[2][TN_MAX_RANK];
    for (int i = 0; i < 2; i++) tn_broadcast_strides(strides[i], job->inputs[i], out->shape.rank);
    tn_walk walk;
    tn_walk_init(&walk, out->shape.rank - 1, out->shape.size, 3,
                 (const int64_t *[]){out->strides, strides[0], strides[1]});
    for_each_run(job, &walk, 2, multiply_run, job);
    return TN_OK;
}

#define REALS (F32 | TN_DTYPE_BIT(TN_F64))
#define TRANSFORM(name, known, kind)                                                               \
    KERNEL(.op = (name), .dtypes = REALS, .attributes = (known),                                   \
           .data = &(const transform_kind){kind}, .reshape = reshape_transform,                    \
           .run = run_transform)

const tn_kernel *const transform_kernels[] = {
    TRANSFORM("fft", "inverse", COMPLEX),
    TRANSFORM("rfft", "", FROM_REALS),
    TRANSFORM("irfft", "odd", TO_REALS),
    KERNEL(.op = "complex_mul", .dtypes = REALS, .flags = TN_KERNEL_STRIDED, .run = run_multiply),
    NULL,
};
