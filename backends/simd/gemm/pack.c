/* Packing weights of any layout and alignment into micro-panels of B, on all threads, and unpacking
 * them. */
#include "backends/simd/gemm/gemm.h"

enum { CHUNK = 144 }; /* weights of each column in a task: whole vectors, and whole 3 x 3 filters */

typedef struct pack_work {
    const weight_source *source;
    float *packed;
    gemm_type layout; /* whose panels to make */
    int64_t panels, chunks;
} pack_work;

static int64_t packed_k(const weight_source *source) {
    const int size = source->winograd_size;
    const int64_t planes = size ? size * size * (source->taps / 9) : source->taps;
    return mul_sat(source->channels / elements_per_word(source->type), planes);
}

int64_t packed_group_words(const weight_source *source) {
    const int64_t k = packed_k(source), n = source->columns;
    if (source->type == GEMM_PAIRED_F32) return factors_offset(k, n) + round_up(k, MAX_LANES);
    if (!has_scales(source->type)) return packed_words(k, n);
    return scales_offset(k, n, scale_blocks_of(source)) + MAX_LANES;
}

/* Packs weights [start, start + CHUNK) of each column of the micro-panel that begins at column
 * `first`. They pass through `rows`, [count, width], which is their final place if nothing reorders
 * or rounds them. */
static void pack_micropanel(const pack_work *work, int64_t group, int64_t first, int64_t start) {
    const weight_source *source = work->source;
    const int64_t count = min(CHUNK, source->channels * source->taps - start);
    const int64_t width = packed_width(work->layout, source->columns, first);
    const int64_t columns = min(width, source->columns - first);
    const int64_t channel = group * source->columns + first;
    float *micropanel =
        work->packed + group * packed_group_words(source) + first * packed_k(source);

    _Alignas(64) float buffer[CHUNK * NC];
    const bool to_bf16 = source->type == GEMM_BF16;
    float *rows = source->taps == 1 && !to_bf16 ? micropanel + start * width : buffer;
    copy_matrix(rows, width, source->data + channel * source->column_stride + start * source->step,
                source->step, source->column_stride, count, columns, width);
    for (int64_t k = 0; source->scale && k < count; k++) {
        float *row = rows + k * width;
        simd.isa.map[MAP_mul](row, row, source->scale + channel, columns, 0, 0);
    }
    for (int64_t k = 0; to_bf16 && k < count; k += 2) {
        simd.isa.to_bf16_pairs(micropanel + (start + k) / 2 * width, rows + k * width,
                               rows + (k + 1) * width, width);
    }
    if (source->taps == 1) return;

    /* From [channels, taps] to [taps, channels], or through Winograd's filter transform. */
    for (int64_t k = 0; k < count; k += source->winograd_size ? 9 : 1) {
        const int64_t tap = (start + k) % source->taps, input = (start + k) / source->taps;
        float *out = micropanel +
                     ((source->winograd_size ? tap / 9 : tap) * source->channels + input) * width;
        if (!source->winograd_size) {
            simd.isa.copy_rows(out, 0, rows + k * width, 0, 1, width, width);
            continue;
        }
        simd.isa.winograd_weights(
            &(winograd_tile){.size = source->winograd_size,
                             .channels = width,
                             .row_stride = 3 * width,
                             .pixel_stride = width,
                             .plane_stride = source->taps / 9 * source->channels * width,
                             .in = rows + k * width,
                             .out = out});
    }
}

static void pack_task(void *context, int64_t index, int worker) {
    (void)worker;
    const pack_work *work = context;
    /* Consecutive tasks read on where the last one stopped. */
    const int64_t all_panels = work->source->groups * work->panels;
    const bool columns_are_adjacent = work->source->column_stride == 1;
    const int64_t panel = columns_are_adjacent ? index % all_panels : index / work->chunks;
    const int64_t chunk = columns_are_adjacent ? index / all_panels : index % work->chunks;
    const int64_t first = panel % work->panels * panel_columns(work->layout);
    const int64_t end = min(first + panel_columns(work->layout), work->source->columns);
    for (int64_t column = first; column < end; column += micropanel_columns(work->layout)) {
        pack_micropanel(work, panel / work->panels, column, chunk * CHUNK);
    }
}

void pack_panels_of(const tn_job *job, float *packed, const weight_source *source,
                    gemm_type layout) {
    pack_work work = {source, packed, layout, divide_up(source->columns, panel_columns(layout)),
                      divide_up(source->channels * source->taps, CHUNK)};
    run_tasks(job, source->groups * work.panels * work.chunks, pack_task, &work);
}

gemm_type pack_weights(const tn_job *job, float *packed, const weight_source *source) {
    if (has_scales(source->type)) return pack_scaled_weights(job, packed, source);
    pack_panels_of(job, packed, source, source->type);
    return source->type;
}

typedef struct packed_weights {
    weight_source source; /* whose `data` is no longer valid */
    const float *packed;
    weight_store *store;
} packed_weights;

static void unpack_micropanel(const packed_weights *weights, char *data, int64_t group,
                              int64_t first) {
    const weight_source *source = &weights->source;
    const int64_t width = packed_width(source->type, source->columns, first);
    const int64_t columns = min(width, source->columns - first);
    const float *micropanel =
        weights->packed + group * packed_group_words(source) + first * packed_k(source);
    const bool is_scaled = source->type == GEMM_PAIRED_F32;
    const float *exponents = weights->packed + packed_words(packed_k(source), source->columns);
    double scales[NC];
    for (int64_t i = 0; is_scaled && i < columns; i++) {
        scales[i] = ldexp(1, (int)exponents[first + i]);
    }
    for (int64_t k = 0; k < source->channels * source->taps; k++) {
        const float *row =
            micropanel + (k % source->taps * source->channels + k / source->taps) * width;
        float unscaled[NC];
        if (is_scaled) {
            const float factor =
                weights->packed[factors_offset(source->channels, source->columns) + k];
            for (int64_t i = 0; i < columns; i++)
                unscaled[i] = (float)(row[i] * scales[i] * factor);
            row = unscaled;
        }
        for (int64_t column = 0; column < columns; column++) {
            const int64_t channel = group * source->columns + first + column;
            const int64_t offset = channel * source->column_stride + k * source->step;
            memcpy(data + offset * (int64_t)sizeof *row, row + column, sizeof *row);
        }
    }
}

static void unpack_weights(void *context, void *data) {
    const packed_weights *weights = context;
    for (int64_t group = 0; group < weights->source.groups; group++) {
        for (int64_t first = 0; first < weights->source.columns;
             first += micropanel_columns(weights->source.type)) {
            unpack_micropanel(weights, data, group, first);
        }
    }
}

static void release_weights(void *context) {
    packed_weights *weights = context;
    store_release(weights->store);
    tn_free(weights);
}

void consume_packed(tn_job *job, int input, const layer *l, const weight_source *source) {
    const bool only_moved = source->data == job->inputs[input]->data && !source->scale &&
                            !source->winograd_size && elements_per_word(source->type) == 1;
    packed_weights *weights =
        only_moved && l->store ? tn_alloc(job->scope, 1, sizeof *weights) : NULL;
    if (!weights) {
        tn_job_consume(job, input);
        return;
    }
    *weights = (packed_weights){*source, l->weights, store_retain(l->store)};
    tn_job_consume_packed(
        job, input,
        &(tn_packing){sizeof(tn_packing), weights, unpack_weights, release_weights, 0, 0});
}
