/* Cutting one stage of a separable filter into tiles that stay in the cache, and listing their
 * taps. */
#include "backends/simd/sample/stage.h"

enum {
    STRIP_BYTES = 96 << 10, /* of the lines that are transposed together */
    BAND_BYTES = 192 << 10  /* of a tile between its two passes */
};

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
    /* For whole planes, every buffer holds all their rows. */
    const int64_t rows = work->turns_planes ? max(stage->height, work->down.out) : 1;
    const int64_t lines = work->lines * rows;
    own->lines = scratch_take(memory, mul_sat(in_row, lines));
    own->turned = scratch_take(memory, work->lines > 1 ? in_row * lines : 0);
    for (int i = 0; i < work->parts; i++) {
        own->combined[i] = scratch_take(memory, work->lines > 1 ? out_row * lines : 0);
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

static axis_cut whole_axis(const filter_axis *axis) {
    return (axis_cut){axis->out, 1, axis->out, axis->in, axis->out * axis->max_taps};
}

static bool plan_whole_planes(stage_work *work, int64_t tasks, int threads) {
    const filter_stage *stage = &work->stage;
    if (!stage->down || !stage->across || stage->inner * work->bytes >= 64) return false;
    const int64_t pixels =
        max(stage->height, stage->down->out) * max(stage->width, stage->across->out);
    const int64_t elements = mul_sat(pixels, stage->inner);
    const int64_t lines =
        (elements <= STRIP_BYTES / LINES_BYTES ? LINES_BYTES : LINES_BYTES / 2) / work->bytes;
    if (elements > 2 * BAND_BYTES / LINES_BYTES ||
        stage->planes < lines * (tasks > 1 ? 3 * threads : 1))
        return false;
    work->turns_planes = true;
    work->lines = work->group = lines;
    work->down = whole_axis(stage->down);
    work->across = whole_axis(stage->across);
    work->items = work->groups = divide_up(stage->planes, lines);
    work->result_rows = work->converts_out ? lines * work->down.out : 0;
    work->tasks = min(work->items, tasks);
    return true;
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
    if (plan_whole_planes(work, wanted, threads)) return;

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
