/* One stage of a separable filter, in tiles that stay in the cache.
 *
 * The one micro-kernel combines whole slices, which suits the axis `down` as it is. For the axis
 * `across`, some lines are transposed first, so that their pixels lie side by side as a slice. */
#include "backends/simd/sample/separable.h"

enum {
    LINES_BYTES = 128, /* of the lanes of lines that are transposed together */
    MAX_LINES = LINES_BYTES / 4,
    STRIP_BYTES = 96 << 10, /* of those lines */
    BAND_BYTES = 192 << 10  /* of a tile between its two passes */
};

/* How an axis is cut. */
typedef struct axis_cut {
    int64_t out, pieces;
    int64_t outputs, span, taps; /* the most that one tap_table holds */
} axis_cut;

/* The taps of `count` outputs from `first` on, which read `span` inputs from `origin` on. */
typedef struct tap_table {
    int64_t first, count, origin, span;
    int64_t *starts;
    int32_t *index;
    void *weights;
} tap_table;

/* A value and, for TAPS_ARGMAX, its place. */
enum { VALUES, PLACES };

typedef struct workspace {
    tap_table down, across;
    double *listed;   /* one output's weights */
    int32_t *sources; /* the input rows that `down` reads, which is what its indices count */
    int64_t source_count;
    char *lines, *turned;            /* [lines, span * inner], and its transpose */
    char *combined[2], *filtered[2]; /* [outputs * inner, lines], and the tile's [rows, that] */
    char *result[2];                 /* rows that have yet to be converted */
} workspace;

typedef struct stage_work {
    const tn_job *job;
    filter_stage stage;
    axis_cut down, across;
    int bytes, parts;
    int64_t lines, group, groups, result_rows, items, tasks; /* a group is so many planes */
    bool converts_in, converts_out;
    char *memory;
    int64_t worker_bytes;
} stage_work;

/* Pieces of about `budget` inputs or outputs, but long enough that their overlap counts for little.
 */
static axis_cut cut_axis(const filter_axis *axis, int64_t size, int64_t budget,
                         int64_t least_pieces) {
    axis_cut cut = {.out = axis ? axis->out : size};
    const int64_t reach = axis ? axis->reach : 1;
    const int64_t inputs = max(budget, min(4 * reach, 2 * reach + 4 * budget));
    int64_t outputs = max(1, min(inputs, inputs * cut.out / max(size, 1)));
    if (axis) outputs = min(outputs, max(1, MAX_TASK_WORK / 64 / max(axis->max_taps, 1)));
    cut.pieces = min(cut.out, max(divide_up(cut.out, outputs), least_pieces));
    cut.outputs = divide_up(cut.out, cut.pieces);
    cut.span = axis ? min(size, cut.outputs * size / cut.out + reach + 2) : cut.outputs;
    cut.taps = axis ? cut.outputs * axis->max_taps : 0;
    return cut;
}

static void take_table(tap_table *table, const axis_cut *cut, scratch *memory) {
    *table = (tap_table){.first = -1};
    table->starts = scratch_take(memory, 2 * (cut->taps ? cut->outputs + 1 : 0));
    table->index = scratch_take(memory, cut->taps);
    table->weights = scratch_take(memory, 2 * cut->taps);
}

static void take_workspace(workspace *own, const stage_work *work, scratch *memory) {
    const filter_stage *stage = &work->stage;
    const int64_t words = stage->inner * (work->bytes / 4);
    const int64_t in_row = mul_sat(work->across.span, words);
    const int64_t out_row = mul_sat(work->across.outputs, words);
    take_table(&own->down, &work->down, memory);
    take_table(&own->across, &work->across, memory);
    own->listed = scratch_take(memory, 2 * max(stage->down ? stage->down->max_taps : 0,
                                               stage->across ? stage->across->max_taps : 0));
    own->sources = scratch_take(memory, 2 * work->down.span);
    own->lines = scratch_take(memory, mul_sat(in_row, work->lines));
    own->turned = scratch_take(memory, work->lines > 1 ? in_row * work->lines : 0);
    for (int i = 0; i < work->parts; i++) {
        own->combined[i] = scratch_take(memory, work->lines > 1 ? out_row * work->lines : 0);
        own->filtered[i] = scratch_take(memory, mul_sat(out_row, work->down.span * work->group));
        own->result[i] = scratch_take(memory, mul_sat(out_row, work->result_rows));
    }
}

static void store_weights(const stage_work *work, const filter_axis *axis, tap_table *table,
                          int64_t first, int64_t count, const double *listed) {
    const separable_filter *filter = work->stage.filter;
    const double unit = (double)(1 << axis->fraction_bits);
    for (int64_t t = first; t < first + count && filter->kind != TAPS_MAX; t++, listed++) {
        const int64_t place = table->index[t] * axis->place_step;
        if (filter->kind == TAPS_ARGMAX && work->bytes == 4)
            ((int32_t *)table->weights)[t] = (int32_t)place;
        else if (filter->kind == TAPS_ARGMAX)
            ((int64_t *)table->weights)[t] = place;
        else if (filter->lanes == LANE_F32)
            ((float *)table->weights)[t] = (float)*listed;
        else if (filter->lanes == LANE_F64)
            ((double *)table->weights)[t] = *listed;
        else
            ((int32_t *)table->weights)[t] = (int32_t)(*listed * unit);
    }
}

/* Lists as many of the outputs [first, end) as fit. Gives false if the table had them already. */
static bool fill_table(tap_table *table, const stage_work *work, const filter_axis *axis,
                       const axis_cut *cut, int64_t first, int64_t end, double *listed) {
    if (table->first == first) return false;
    table->first = table->origin = first;
    table->count = table->span = end - first;
    if (!axis) return true;
    int64_t low = INT32_MAX, high = -1, taps = 0;
    for (table->count = 0; first + table->count < end; table->count++) {
        const int64_t count = axis->list(axis, first + table->count, table->index + taps, listed);
        int64_t new_low = low, new_high = high;
        for (int64_t t = taps; t < taps + count; t++) {
            new_low = min(new_low, table->index[t]);
            new_high = max(new_high, table->index[t]);
        }
        if (new_high - new_low >= cut->span) break;
        low = new_low;
        high = new_high;
        store_weights(work, axis, table, taps, count, listed);
        table->starts[table->count] = taps;
        taps += count;
    }
    table->starts[table->count] = taps;
    table->origin = high < 0 ? 0 : low;
    table->span = high + 1 - table->origin;
    return true;
}

/* A filter that shrinks may skip rows, which then need no first pass. */
static void list_sources(workspace *own, const stage_work *work) {
    tap_table *down = &own->down;
    int32_t *ranks = own->sources + work->down.span;
    const int64_t taps = work->stage.down ? down->starts[down->count] : 0;
    for (int64_t i = 0; i < down->span; i++) ranks[i] = !work->stage.down;
    for (int64_t t = 0; t < taps; t++) ranks[down->index[t] - down->origin] = 1;
    own->source_count = 0;
    for (int64_t i = 0; i < down->span; i++) {
        if (!ranks[i]) continue;
        ranks[i] = (int32_t)own->source_count;
        own->sources[own->source_count++] = (int32_t)i;
    }
    for (int64_t t = 0; t < taps; t++) down->index[t] = ranks[down->index[t] - down->origin];
}

static combination combination_of(const stage_work *work, const filter_axis *axis,
                                  const tap_table *table) {
    return (combination){.outputs = table->count,
                         .starts = table->starts,
                         .index = table->index,
                         .weights = table->weights,
                         .origin = table->origin,
                         .empty = work->stage.filter->empty,
                         .fraction_bits = axis->fraction_bits};
}

static void combine(const stage_work *work, const combination *c) {
    const separable_filter *filter = work->stage.filter;
    simd.isa.indexed->combine[filter->lanes](filter->kind, c);
}

/* Filters `count` input rows, which begin at `offsets`, into rows of `out`. */
static void filter_lines(const stage_work *work, const workspace *own, const int64_t *offsets,
                         int64_t count, char *const out[2], int64_t out_stride) {
    const filter_stage *stage = &work->stage;
    const int64_t bytes = work->bytes, in_bytes = tn_dtype_bits(stage->in_dtype) / 8;
    const int64_t length = own->across.span * stage->inner;
    const char *in = stage->in + offsets[0] * in_bytes;
    int64_t in_stride = count > 1 ? offsets[1] - offsets[0] : 0;
    bool is_regular = !work->converts_in;
    for (int64_t i = 2; i < count; i++) is_regular &= offsets[i] - offsets[i - 1] == in_stride;
    if (!is_regular) {
        char *lines = stage->across ? own->lines : out[VALUES];
        const bool is_one_run = offsets[count - 1] - offsets[0] == (count - 1) * length;
        for (int64_t i = 0; i < (is_one_run ? 1 : count); i++) {
            convert_elements(lines + i * length * bytes, lane_dtype(stage->filter->lanes),
                             stage->in + offsets[i] * in_bytes, stage->in_dtype,
                             is_one_run ? count * length : length);
        }
        in = lines;
        in_stride = length;
    }
    if (!stage->across) return;
    const bool turns = count > 1;
    if (turns) transpose_matrix(own->turned, count, in, in_stride, count, length, (int)bytes);
    combination c = combination_of(work, stage->across, &own->across);
    c.slice = c.in_stride = c.out_stride = count * stage->inner;
    c.in = turns ? own->turned : in;
    c.out = turns ? own->combined[VALUES] : out[VALUES];
    if (work->parts > 1) c.out_places = turns ? own->combined[PLACES] : out[PLACES];
    combine(work, &c);
    for (int i = 0; turns && i < work->parts; i++) {
        transpose_matrix(out[i], out_stride, own->combined[i], count, c.outputs * stage->inner,
                         count, (int)bytes);
    }
}

/* The first pass, over the rows that the tile reads in each of its planes. */
static void filter_across(const stage_work *work, const workspace *own, int64_t plane,
                          int64_t planes, char *const out[2], int64_t out_stride) {
    const filter_stage *stage = &work->stage;
    const int64_t total = planes * own->source_count;
    int64_t offsets[MAX_LINES], source = 0;
    for (int64_t done = 0, count; done < total && !tn_job_cancelled(work->job); done += count) {
        count = min(work->lines, total - done);
        for (int64_t i = 0; i < count; i++) {
            const int64_t row = plane * stage->height + own->down.origin + own->sources[source];
            offsets[i] = (row * stage->width + own->across.origin) * stage->inner;
            if (++source < own->source_count) continue;
            source = 0;
            plane++;
        }
        char *to[2] = {NULL, NULL};
        for (int i = 0; i < work->parts; i++) to[i] = out[i] + done * out_stride * work->bytes;
        filter_lines(work, own, offsets, count, to, out_stride);
    }
}

/* Converts finished rows [rows, length] to the outputs' dtypes, from element `offset` on. */
static void deliver(const stage_work *work, char *const from[2], int64_t rows, int64_t length,
                    int64_t offset) {
    const filter_stage *stage = &work->stage;
    const tn_dtype dtype = stage->out_dtype;
    const int64_t out_row = work->across.out * stage->inner, bits = tn_dtype_bits(dtype);
    if (stage->filter->lanes == LANE_F64 && tn_dtype_in(dtype, TN_DTYPES_INTEGER)) {
        const bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED);
        const double end = ldexp(1, (int)bits - is_signed);
        simd.isa.indexed->round_and_clamp((double *)from[VALUES], rows * length,
                                          is_signed ? -end : 0, floor(nextafter(end, 0)));
    }
    if (length == out_row) {
        length *= rows;
        rows = 1;
    }
    for (int64_t r = 0, at = 0; r < rows; r++, offset += out_row, at += length * work->bytes) {
        convert_elements(stage->out + offset * (bits / 8), dtype, from[VALUES] + at,
                         lane_dtype(stage->filter->lanes), length);
        if (work->parts == 1) continue;
        convert_elements(stage->out_places + offset * (tn_dtype_bits(stage->places_dtype) / 8),
                         stage->places_dtype, from[PLACES] + at, work->bytes == 4 ? TN_I32 : TN_I64,
                         length);
    }
}

/* The second pass over one plane, whose rows are in `c`. */
static void filter_down(const stage_work *work, const workspace *own, combination c,
                        int64_t offset) {
    const filter_stage *stage = &work->stage;
    c.out_stride = work->across.out * stage->inner;
    if (!work->converts_out) {
        c.out = stage->out + offset * work->bytes;
        if (work->parts > 1) c.out_places = stage->out_places + offset * work->bytes;
        combine(work, &c);
        return;
    }
    const int64_t out_row = c.out_stride;
    c.out_stride = c.slice;
    c.out = own->result[VALUES];
    if (work->parts > 1) c.out_places = own->result[PLACES];
    for (int64_t done = 0; done < own->down.count; done += c.outputs, c.starts += c.outputs) {
        c.outputs = min(work->result_rows, own->down.count - done);
        combine(work, &c);
        deliver(work, own->result, c.outputs, c.slice, offset + done * out_row);
    }
}

static void filter_tile(const stage_work *work, const workspace *own, int64_t first_plane,
                        int64_t planes) {
    const filter_stage *stage = &work->stage;
    const int64_t bytes = work->bytes, length = own->across.count * stage->inner;
    const int64_t out_row = work->across.out * stage->inner, out_plane = work->down.out * out_row;
    const int64_t offset =
        first_plane * out_plane + own->down.first * out_row + own->across.first * stage->inner;
    if (!stage->down && !work->converts_out) {
        char *out[2] = {stage->out + offset * bytes,
                        work->parts > 1 ? stage->out_places + offset * bytes : NULL};
        filter_across(work, own, first_plane, planes, out, out_row);
        return;
    }
    const bool reads_in_place = !stage->across && !work->converts_in;
    if (!reads_in_place) filter_across(work, own, first_plane, planes, own->filtered, length);
    if (!stage->down) {
        deliver(work, own->filtered, own->down.count, length, offset);
        return;
    }
    combination c = combination_of(work, stage->down, &own->down);
    c.slice = length;
    c.in_stride = reads_in_place ? stage->width : length;
    if (!reads_in_place) c.origin = 0;
    for (int64_t plane = 0; plane < planes; plane++) {
        int64_t at = plane * own->source_count * length * bytes;
        const char *in = own->filtered[VALUES];
        const char *places = stage->across && work->parts > 1 ? own->filtered[PLACES] : NULL;
        if (reads_in_place) {
            const int64_t row = (first_plane + plane) * stage->height + own->down.origin;
            at = (row * stage->width + own->across.origin) * bytes;
            in = stage->in;
            places = stage->in_places;
        }
        c.in = in + at;
        c.in_places = places ? places + at : NULL;
        filter_down(work, own, c, offset + plane * out_plane);
    }
}

static void filter_item(const stage_work *work, workspace *own, int64_t item) {
    const filter_stage *stage = &work->stage;
    const axis_cut *down = &work->down, *across = &work->across;
    const int64_t band = item % down->pieces, strip = item / down->pieces / work->groups;
    const int64_t plane = item / down->pieces % work->groups * work->group;
    const int64_t right = part_start(across->out, across->pieces, strip + 1);
    const int64_t bottom = part_start(down->out, down->pieces, band + 1);
    for (int64_t x = part_start(across->out, across->pieces, strip); x < right;
         x += own->across.count) {
        fill_table(&own->across, work, stage->across, across, x, right, own->listed);
        for (int64_t y = part_start(down->out, down->pieces, band); y < bottom;
             y += own->down.count) {
            const bool is_new =
                fill_table(&own->down, work, stage->down, down, y, bottom, own->listed);
            if (is_new && (stage->across || work->converts_in)) list_sources(own, work);
            filter_tile(work, own, plane, min(work->group, stage->planes - plane));
        }
    }
}

static void filter_task(void *context, int64_t index, int worker) {
    const stage_work *work = context;
    workspace own = {0};
    take_workspace(&own, work, &(scratch){work->memory + worker * work->worker_bytes, 0});
    const int64_t end = part_start(work->items, work->tasks, index + 1);
    for (int64_t item = part_start(work->items, work->tasks, index);
         item < end && !tn_job_cancelled(work->job); item++) {
        filter_item(work, &own, item);
    }
}

static int64_t taps_in_all(const filter_axis *axis, int64_t size) {
    return axis ? max(axis->in, mul_sat(axis->out, max(axis->max_taps, 1))) : size;
}

static void plan_tiles(stage_work *work, int threads) {
    const filter_stage *stage = &work->stage;
    const int64_t pixel_bytes = stage->inner * work->bytes;
    const int64_t rows = mul_sat(stage->planes, stage->height);
    const int64_t out_height = stage->down ? stage->down->out : stage->height;
    const int64_t out_width = stage->across ? stage->across->out : stage->width;
    const int64_t first_pass = mul_sat(stage->height, taps_in_all(stage->across, stage->width));
    const int64_t second_pass = mul_sat(out_width, taps_in_all(stage->down, out_height));
    const int64_t cost = mul_sat(first_pass + second_pass, mul_sat(stage->planes, stage->inner));
    const int64_t wanted = task_count(cost / 4, 1, threads);

    work->lines = stage->across && pixel_bytes < 64 ? min(LINES_BYTES / work->bytes, rows) : 1;
    const int64_t columns = STRIP_BYTES / (pixel_bytes * max(work->lines, 8));
    const int64_t bands = mul_sat(stage->planes, stage->down ? out_height : rows / work->lines);
    work->across = cut_axis(stage->across, stage->width, max(columns, 4),
                            divide_up(min(wanted, 2 * threads), max(bands, 1)));
    const int64_t row_bytes = mul_sat(work->across.outputs, pixel_bytes);
    const int64_t band_rows = max(min(BAND_BYTES / row_bytes, 1024), max(work->lines, 4));
    const int64_t others = mul_sat(stage->planes, work->across.pieces);
    work->down = cut_axis(stage->down, stage->height, band_rows,
                          divide_up(min(wanted, 2 * threads), others));
    work->group = min(band_rows, 4 * MAX_LINES) / max(work->down.span, work->down.outputs);
    work->group = max(1, min(work->group, stage->planes / min(wanted, 2 * threads)));
    work->groups = divide_up(stage->planes, work->group);
    work->result_rows = work->converts_out ? max(1, min(work->down.outputs, GRAIN / row_bytes)) : 0;
    work->items = mul_sat(work->groups * work->down.pieces, work->across.pieces);
    work->tasks = min(work->items, wanted);
}

void filter_stage_run(const tn_job *job, const filter_stage *stage, scratch *memory) {
    const separable_filter *filter = stage->filter;
    stage_work work = {.job = job,
                       .stage = *stage,
                       .bytes = lane_bytes(filter->lanes),
                       .parts = filter->kind == TAPS_ARGMAX ? 2 : 1,
                       .converts_in = stage->in_dtype != lane_dtype(filter->lanes)};
    work.converts_out = stage->out_dtype != lane_dtype(filter->lanes) ||
                        (work.parts > 1 && tn_dtype_bits(stage->places_dtype) != 8 * work.bytes);
    plan_tiles(&work, job->threads);
    workspace own;
    scratch one = {0};
    take_workspace(&own, &work, &one);
    work.worker_bytes = one.bytes;
    work.memory = scratch_take(memory, mul_sat(one.bytes / 4, min(work.tasks, job->threads)));
    if (work.memory) run_tasks(job, work.tasks, filter_task, &work);
}
