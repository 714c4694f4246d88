/* The two passes of a separable filter over one tile.
 *
 * The one micro-kernel combines whole slices, which suits the axis `down` as it is. For the axis
 * `across`, some lines are transposed first, so that their pixels lie side by side as a slice. */
#include "backends/simd/sample/stage.h"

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
        count = min(stage->across ? work->lines : MAX_LINES, total - done);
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

/* Small planes have rows too short to transpose well. Whole planes are transposed instead, and both
 * passes work on them as they then lie. */
static void filter_planes(const stage_work *work, const workspace *own, int64_t first,
                          int64_t count) {
    const filter_stage *stage = &work->stage;
    const int64_t bytes = work->bytes, slice = stage->inner * count;
    const int64_t in_plane = stage->height * stage->width * stage->inner;
    const int64_t out_plane = work->down.out * work->across.out * stage->inner;
    const int64_t row = work->across.out * slice;
    const void *in = element_at(stage->in, stage->in_dtype, first * in_plane);
    if (work->converts_in) {
        convert_elements(own->lines, lane_dtype(stage->filter->lanes), in, stage->in_dtype,
                         count * in_plane);
        in = own->lines;
    }
    transpose_matrix(own->turned, count, in, in_plane, count, in_plane, (int)bytes);
    combination c = combination_of(work, stage->across, &own->across);
    c.origin = 0;
    c.slice = c.in_stride = c.out_stride = slice;
    for (int64_t r = 0; r < own->source_count; r++) {
        c.in = own->turned + (own->down.origin + own->sources[r]) * stage->width * slice * bytes;
        c.out = own->filtered[VALUES] + r * row * bytes;
        if (work->parts > 1) c.out_places = own->filtered[PLACES] + r * row * bytes;
        combine(work, &c);
    }
    c = combination_of(work, stage->down, &own->down);
    c.origin = 0;
    c.slice = c.in_stride = c.out_stride = row;
    c.in = own->filtered[VALUES];
    c.in_places = own->filtered[PLACES];
    c.out = own->combined[VALUES];
    c.out_places = own->combined[PLACES];
    combine(work, &c);
    for (int i = 0; i < work->parts; i++) {
        char *out = (i == VALUES ? stage->out : stage->out_places) + first * out_plane * bytes;
        transpose_matrix(work->converts_out ? own->result[i] : out, out_plane, own->combined[i],
                         count, out_plane, count, (int)bytes);
    }
    if (work->converts_out)
        deliver(work, own->result, count * work->down.out, row / count, first * out_plane);
}

void filter_tile(const stage_work *work, const workspace *own, int64_t first_plane,
                 int64_t planes) {
    if (work->turns_planes) {
        filter_planes(work, own, first_plane, planes);
        return;
    }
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
