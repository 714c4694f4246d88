/* Packing the weights of an integer layer, less their zero points: as bytes where nearly all fit
 * (see outliers.h), else as i16. */
#include "backends/simd/conv/image.h"

/* The weights as they lie: [filters, channels, taps...]. */
typedef struct byte_weights {
    const uint8_t *data;
    int64_t filters, groups, channels, column_stride, channel_stride;
    tn_walk taps;
    int flip; /* 128 for signed bytes, which it makes unsigned */
    const layer *layer;
    float *packed; /* [groups] packed B, before any Winograd transform */
} byte_weights;

static void describe(byte_weights *w, const tn_job *job) {
    static const int64_t zeros[TN_MAX_RANK];
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const int out = filter_dim(job);
    w->data = weight->data;
    w->filters = weight->shape.size[out];
    w->groups = convolves(job) ? tn_job_int(job, "groups") : 1;
    w->channels = weight->shape.size[1 - out];
    w->column_stride = weight->strides[out];
    w->channel_stride = weight->strides[1 - out];
    w->flip = weight->dtype == TN_I8 ? 128 : 0;
    w->layer = job->prepared;
    tn_walk_init(&w->taps, weight->shape.rank - 2, weight->shape.size + 2, 2,
                 (const int64_t *[]){zeros, weight->strides + 2});
}

static int64_t packed_k(const byte_weights *w) {
    return w->taps.total * divide_up(w->channels, elements_per_word(w->layer->type));
}

/* With more, four times a sum of 3 x 3 taps might not fit an i32. */
enum { MAX_WINOGRAD_CHANNELS = INT32_MAX / (4 * 9 * 255 * 255) };

enum { CHUNK_WORDS = 64, CHUNK_BYTES = 4 * CHUNK_WORDS, SAMPLED_FILTERS = 64 };

/* Reads `count` channels from `first` of one tap of a filter, less the zero point, and pads them
 * with zeros to a multiple of OUTLIER_RUN. Gives their sum. */
static int32_t read_filter(int16_t *restrict out, const byte_weights *w, int64_t filter,
                           int64_t tap_offset, int64_t first, int64_t count) {
    const uint8_t *restrict in =
        w->data + filter * w->column_stride + tap_offset + first * w->channel_stride;
    const int flip = w->flip, zero_point = w->layer->weight_zero_points[filter] + flip;
    const int64_t stride = w->channel_stride;
    int32_t total = 0;
    int64_t i = 0;
    for (; stride == 1 && i + OUTLIER_RUN <= count; i += OUTLIER_RUN) {
        for (int j = 0; j < OUTLIER_RUN; j++) {
            out[i + j] = (int16_t)((in[i + j] ^ flip) - zero_point);
            total += out[i + j];
        }
    }
    for (; i < count; i++) {
        out[i] = (int16_t)((in[i * stride] ^ flip) - zero_point);
        total += out[i];
    }
    for (; i % OUTLIER_RUN; i++) out[i] = 0;
    return total;
}

/* Bytes, unless they would have too many outliers. A sample of the filters decides, which is safe
 * because every type gives the same sums. */
static gemm_type choose_gemm_type(const byte_weights *w) {
    const gemm_type type = gemm_type_for_bytes();
    const int64_t count = min(CHUNK_BYTES, w->channels);
    const int64_t filters = min(SAMPLED_FILTERS, w->filters);
    int64_t outliers = 0;
    for (int64_t i = 0; type != GEMM_I16 && i < filters; i++) {
        int16_t wide[CHUNK_BYTES];
        int8_t bytes[CHUNK_BYTES];
        tn_cursor tap;
        tn_walk_seek(&w->taps, &tap, i % w->taps.total);
        read_filter(wide, w, part_start(w->filters, filters, i), tap.offset[1], 0, count);
        outliers +=
            split_outliers(bytes, wide, round_up(count, OUTLIER_RUN), type, NULL, (outlier){0});
    }
    return outliers * MIN_WEIGHTS_PER_OUTLIER > filters * count ? GEMM_I16 : type;
}

static void pack_micropanel(const byte_weights *w, int64_t group, int64_t first,
                            outlier_list *list) {
    const layer *l = w->layer;
    const int64_t columns = w->filters / w->groups, filter = group * columns + first;
    const int64_t width = micropanel_width(columns, first), per_word = elements_per_word(l->type);
    float *out = w->packed + group * packed_words(packed_k(w), columns) + first * packed_k(w);
    int64_t word = 0;
    tn_cursor tap;
    tn_walk_seek(&w->taps, &tap, 0);
    for (int64_t t = 0; t < w->taps.total; t++, tn_walk_next(&w->taps, &tap)) {
        for (int64_t channel = 0; channel < w->channels; channel += CHUNK_WORDS * per_word) {
            const int64_t count = min(CHUNK_WORDS * per_word, w->channels - channel);
            _Alignas(64) int16_t rows[NC][2 * CHUNK_WORDS], wide[CHUNK_BYTES];
            memset(rows, 0, (size_t)width * sizeof *rows);
            for (int64_t c = 0; c < min(width, columns - first); c++) {
                int16_t *values = l->type == GEMM_I16 ? rows[c] : wide;
                l->weight_sums[filter + c] +=
                    (uint32_t)read_filter(values, w, filter + c, tap.offset[1], channel, count);
                if (l->type == GEMM_I16) continue;
                split_outliers((int8_t *)rows[c], wide, round_up(count, OUTLIER_RUN), l->type, list,
                               (outlier){word * 4, (int32_t)(first % NC + c), 0});
            }
            simd.isa.transpose(out + word * width, width, (const void *)rows, CHUNK_WORDS, width,
                               divide_up(count, per_word));
            word += divide_up(count, per_word);
        }
    }
}

/* Winograd's filter transform, from [9, words, width] to [16, words, width]. */
static void transform_micropanel(const byte_weights *w, int64_t first) {
    const int64_t words = divide_up(w->channels, 2),
                  tap_words = words * micropanel_width(w->filters, first);
    simd.isa.winograd_weights(&(winograd_tile){.size = 4,
                                               .channels = tap_words,
                                               .row_stride = 3 * tap_words,
                                               .pixel_stride = tap_words,
                                               .plane_stride = tap_words,
                                               .in = w->packed + first * 9 * words,
                                               .out = w->layer->weights + first * 16 * words,
                                               .type = GEMM_I16});
}

static void pack_panel(void *context, int64_t index, int worker) {
    (void)worker;
    const byte_weights *w = context;
    const int64_t columns = w->filters / w->groups, panels = divide_up(columns, NC);
    const int64_t first = index % panels * NC;
    for (int64_t at = first; at < min(first + NC, columns); at += simd.isa.nr) {
        pack_micropanel(w, index / panels, at, &w->layer->outliers[index]);
        if (w->layer->winograd_size) transform_micropanel(w, at);
    }
}

/* Without VNNI, bytes multiply no faster than i16, so Winograd's F(2 x 2, 3 x 3) on i16 pays. */
static bool uses_winograd(const tn_job *job, const byte_weights *w) {
    return !simd.isa.gemm[GEMM_U8S8_VNNI] && w->channels <= MAX_WINOGRAD_CHANNELS &&
           job->inputs[LAYER_WEIGHT]->shape.rank == 4 && winograd_tile_size(job) > 0;
}

tn_status prepare_integer(tn_job *job) {
    tn_scope *s = job->scope;
    layer *l = job->prepared;
    byte_weights w;
    describe(&w, job);
    l->winograd_size = uses_winograd(job, &w) ? 4 : 0;
    l->type = l->winograd_size ? GEMM_I16 : choose_gemm_type(&w);
    const int64_t columns = w.filters / w.groups;
    const int64_t words = mul_sat(w.groups, packed_words(packed_k(&w), columns));
    layer_allocate(job, l, l->winograd_size ? words / 9 * 16 : words);
    w.packed = l->winograd_size ? tn_alloc_aligned(s, (size_t)words, sizeof(float)) : l->weights;
    l->weight_sums = tn_alloc(s, (size_t)w.filters, sizeof *l->weight_sums);
    l->panel_count = w.groups * divide_up(columns, NC);
    l->outliers = tn_alloc(s, (size_t)l->panel_count, sizeof *l->outliers);
    if (tn_scope_status(s) == TN_OK) run_tasks(job, l->panel_count, pack_panel, &w);
    if (l->winograd_size) tn_free(w.packed);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    for (int64_t i = 0; i < l->panel_count; i++) {
        if (l->outliers[i].failed) return tn_fail(s, TN_ERROR_MEMORY, "out of memory for weights");
    }
    layer_share(job, l);
    tn_job_consume(job, LAYER_WEIGHT);
    return tn_scope_status(s);
}
