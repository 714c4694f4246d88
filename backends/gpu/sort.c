/* sort, topk, kthvalue and median. Short lines are sorted in local memory. Longer ones take a pass
 * over memory for each byte of their keys, to be sorted or to have the wanted rank selected. */
#include "backends/gpu/sort.h"

#include "backends/gpu/fold.h"

enum {
    MAX_SORTED_TO_SELECT = 512, /* longer lines are quicker to select from */
    MAX_FINALISTS = 256,        /* the largest k for which parts of a line each select their own */
    MIN_SELECT_PART = 4096,     /* elements */
    MIN_CUT_LINE = 32768        /* a shorter line is selected from in one launch */
};

static uint64_t infinity_of(tn_dtype dtype) {
    switch (dtype) {
    case TN_F16: return 0x7c00;
    case TN_BF16: return 0x7f80;
    case TN_F32: return 0x7f800000;
    case TN_F64: return UINT64_C(0x7ff) << 52;
    default: return 0;
    }
}

key_rule key_rule_of(tn_dtype dtype, bool descending) {
    const uint64_t ones = UINT64_MAX >> (64 - tn_dtype_bits(dtype));
    const bool has_sign = tn_dtype_in(dtype, TN_DTYPES_FLOAT | TN_DTYPES_SIGNED);
    return (key_rule){.sign = has_sign ? ones / 2 + 1 : 0,
                      .infinity = infinity_of(dtype),
                      .ones = ones,
                      .flip = descending ? ones : 0,
                      .bytes = (int32_t)bytes_of(dtype)};
}

tile_shape tile_shape_for(const gpu_stages *st, int64_t lines, int64_t length, bool adjacent) {
    const int64_t members = divide_up(length, SORT_ITEMS);
    const int64_t spread = max(divide_up(lines, groups_to_fill(st) / 4), 32 / members);
    const int64_t count = min(min(GROUP_SIZE / members, spread), lines);
    return (tile_shape){.lines = (int32_t)count,
                        .length = (int32_t)length,
                        .pitch = (int32_t)(members * SORT_ITEMS),
                        .adjacent = adjacent,
                        .inner = divisor_of(adjacent ? count : length)};
}

/* Places within a line have 32 bits. */
static bool takes_length(gpu_stages *st, const tn_operand *x, int dim) {
    if (length_along(x, dim) < UINT32_MAX) return true;
    tn_fail(st->job->scope, TN_ERROR_UNSUPPORTED,
            "%s is too long to sort on %s, where a line has under 2^32 elements",
            tn_dims_text(&x->shape).text, gpu_driver.name);
    return false;
}

/* Gives the number of lines. */
static int64_t describe_lines(const sorting *s, wide_walk *walk, int64_t strides[2]) {
    tn_walk lines;
    walk_lines(&lines, s->x, s->values, s->dim);
    walk->operands = 2;
    wide_add_outer(walk, &lines, lines.rank);
    strides[0] = stride_along(s->x, s->dim);
    strides[1] = s->values->shape.rank ? s->values->strides[s->dim] : 1;
    return lines.total;
}

static sort_arguments sort_arguments_of(const sorting *s) {
    sort_arguments a = {.rule = key_rule_of(s->x->dtype, s->descending),
                        .length = length_along(s->x, s->dim),
                        .index_bytes = {s->has_carried ? 8 : 0, 8}};
    a.lines = describe_lines(s, &a.walk, a.strides);
    return a;
}

static void launch_sort(gpu_stages *st, const sorting *s, const sort_arguments *a, int64_t groups,
                        gpu_memory counts) {
    const gpu_work work = {
        PROGRAM_SORT, VARIANT_INTEGER, groups,
        .buffers = {memory_of(s->values), s->indices, memory_of(s->x), s->carried, counts},
        .defines = {{"KEY_BYTES", a->rule.bytes == 8 ? 8 : 4}, {"IN_PASSES", a->parts > 0}}};
    stage_launch(st, &work, a, sizeof *a);
}

static void sort_in_tiles(gpu_stages *st, const sorting *s, int keeps, int64_t rank) {
    sort_arguments a = sort_arguments_of(s);
    const bool adjacent = a.walk.rank > 0 && (int64_t)a.walk.words[WIDE_HEAD] < a.strides[0];
    a.tile = tile_shape_for(st, a.lines, a.length, adjacent);
    a.keeps = keeps;
    a.rank = rank;
    launch_sort(st, s, &a, divide_up(a.lines, a.tile.lines), memory_of(NULL));
}

/* Lines in parts, and for each pass the counts of their keys' bytes. */
typedef struct byte_counts {
    int64_t lines, parts, part_length;
    tn_operand own, summed; /* [lines * COUNT_ROWS, parts] */
    gpu_memory progress;
} byte_counts;

static byte_counts cut_lines(gpu_stages *st, const sorting *s, int64_t unit) {
    const int64_t length = length_along(s->x, s->dim), units = divide_up(length, unit);
    byte_counts c = {.lines = count_of(s->x) / length};
    c.part_length = divide_up(units, divide_up(groups_to_fill(st), c.lines)) * unit;
    c.parts = divide_up(length, c.part_length);
    c.summed = c.own = take_operand(st, TN_I64, TN_DIMS(c.lines * COUNT_ROWS, c.parts));
    if (c.parts > 1) c.summed = take_operand(st, TN_I64, c.own.shape);
    return c;
}

static void launch_select(gpu_stages *st, const sorting *s, const byte_counts *c,
                          select_arguments a) {
    a.rule = key_rule_of(s->x->dtype, s->descending);
    a.span = span_of(s->x);
    a.length = length_along(s->x, s->dim);
    a.part_length = c->part_length;
    a.parts = (uint32_t)c->parts;
    a.has_carried = s->has_carried;
    describe_lines(s, &a.walk, a.strides);
    const bool writes = a.stage == SELECT_WHOLE_LINES || a.shift < 0;
    gpu_work work = {
        PROGRAM_SELECT, VARIANT_INTEGER, c->lines * c->parts,
        .buffers = {[2] = memory_of(s->x), memory_of(&c->own), memory_of(&c->summed), c->progress},
        .defines = {{"BYTES", a.rule.bytes}, {"IN_PARTS", a.stage != SELECT_WHOLE_LINES}}};
    if (writes) {
        work.buffers[0] = memory_of(s->values);
        work.buffers[1] = s->indices;
        work.buffers[6] = s->carried;
    }
    stage_launch(st, &work, &a, sizeof a);
    if (!writes && c->parts > 1)
        gpu_scan(st, fold_rule_of(FOLD_SUM, TN_I64, TN_I64), &c->summed, memory_of(NULL), &c->own,
                 1);
}

/* Scratch in the shape of `like`, in which the lines along `dim` are contiguous. */
static tn_operand take_lines(gpu_stages *st, const tn_operand *like, int dim) {
    tn_operand x = take_operand(st, like->dtype, like->shape);
    for (int d = dim + 1; d < x.shape.rank; d++) x.strides[d] *= x.shape.size[dim];
    x.strides[dim] = 1;
    return x;
}

/* The passes go to and fro between two pieces of scratch, whose indices have 4 bytes. */
static void sort_in_passes(gpu_stages *st, const sorting *s) {
    const int passes = (int)divide_up(s->bits ? s->bits : tn_dtype_bits(s->x->dtype), 8);
    const byte_counts counts = cut_lines(st, s, SORT_TILE);
    tn_operand values[2];
    gpu_memory indices[2];
    for (int i = 0; i < min(passes - 1, 2); i++) {
        values[i] = take_lines(st, s->x, s->dim);
        indices[i] = take_scratch(st, (size_t)count_of(s->x) * sizeof(uint32_t));
    }
    sorting pass = *s;
    for (int i = 0; i < passes; i++) {
        const bool is_last = i == passes - 1;
        pass.values = is_last ? s->values : &values[i % 2];
        pass.indices = is_last ? s->indices : indices[i % 2];
        launch_select(st, &pass, &counts,
                      (select_arguments){.stage = SELECT_COUNT_ONLY, .shift = 8 * i});
        sort_arguments a = sort_arguments_of(&pass);
        a.tile = tile_shape_for(st, 1, SORT_TILE, false);
        a.part_length = counts.part_length;
        a.parts = (uint32_t)counts.parts;
        a.first_bit = 8 * i;
        if (i > 0) a.index_bytes[0] = sizeof(uint32_t);
        if (!is_last) a.index_bytes[1] = sizeof(uint32_t);
        launch_sort(st, &pass, &a, counts.lines * counts.parts, memory_of(&counts.summed));
        pass.x = pass.values;
        pass.carried = pass.indices;
    }
}

void gpu_sort(gpu_stages *st, const sorting *s) {
    const int64_t length = length_along(s->x, s->dim);
    if (length <= SORT_TILE)
        sort_in_tiles(st, s, KEEP_LEADING, length - 1);
    else if (takes_length(st, s->x, s->dim))
        sort_in_passes(st, s);
}

/* Whether lines are too few and too long for a group to select from each. */
static bool needs_parts(const gpu_stages *st, int64_t lines, int64_t length) {
    return length >= MIN_CUT_LINE && lines < groups_to_fill(st) / 4;
}

/* Writes the element of `rank`, or with KEEP_LEADING all up to it, in the order of the input. */
static void select_rank(gpu_stages *st, const sorting *s, int keeps, int64_t rank) {
    const int64_t length = length_along(s->x, s->dim), lines = count_of(s->x) / length;
    select_arguments a = {.rank = rank, .keeps = keeps, .stage = SELECT_WHOLE_LINES};
    if (!takes_length(st, s->x, s->dim)) return;
    if (!needs_parts(st, lines, length)) {
        launch_select(st, s, &(byte_counts){.lines = lines, .parts = 1, .part_length = length}, a);
        return;
    }
    byte_counts counts = cut_lines(st, s, MIN_SELECT_PART);
    counts.progress = take_scratch(st, (size_t)(lines * counts.parts) * sizeof(select_progress));
    a.stage = SELECT_PASS;
    for (a.shift = tn_dtype_bits(s->x->dtype) - 8; a.shift >= -8; a.shift -= 8)
        launch_select(st, s, &counts, a);
}

static sorting sorting_of(const tn_job *job, const tn_operand *values, const char *descending) {
    return (sorting){job->inputs[0], values, memory_of(job->outputs[1]),
                     job_dim(job, job->inputs[0]), .descending = tn_job_int(job, descending) != 0};
}

static void sort(gpu_stages *st) {
    const sorting s = sorting_of(st->job, st->job->outputs[0], "descending");
    gpu_sort(st, &s);
}
STAGED_CALLBACKS(sort)

/* Narrows the input of `s` to the leading `k` of each line, in `chosen`. If k is small, each part
 * of a long line gives its own leading k instead, which takes a single pass over memory. */
static void narrow_to_leading(gpu_stages *st, sorting *s, int64_t k, tn_operand *chosen) {
    const int64_t length = length_along(s->x, s->dim), lines = count_of(s->x) / length;
    const bool has_heats = k <= MAX_FINALISTS && needs_parts(st, lines, length);
    const int64_t parts = has_heats ? min(length / MIN_SELECT_PART, 2 * groups_to_fill(st)) : 1;
    tn_operand like = *s->values;
    like.shape.size[s->dim] = parts * k;
    *chosen = take_lines(st, &like, s->dim);
    sorting selection = *s;
    selection.values = chosen;
    selection.indices = take_scratch(st, (size_t)count_of(chosen) * sizeof(int64_t));
    if (has_heats)
        launch_select(st, &selection,
                      &(byte_counts){.lines = lines, .parts = parts, .part_length = length / parts},
                      (select_arguments){.rank = k - 1, .stage = SELECT_WHOLE_LINES});
    else
        select_rank(st, &selection, KEEP_LEADING, k - 1);
    s->x = chosen;
    s->has_carried = true;
    s->carried = selection.indices;
}

static void topk(gpu_stages *st) {
    sorting s = sorting_of(st->job, st->job->outputs[0], "largest");
    const int64_t k = length_along(s.values, s.dim), lines = count_of(s.values) / k;
    const int64_t most_sorted = lines < groups_to_fill(st) / 4
                                    ? SORT_TILE
                                    : min(max(2 * k, MAX_SORTED_TO_SELECT), SORT_TILE);
    tn_operand chosen[2];
    for (int i = 0; length_along(s.x, s.dim) > max(k, most_sorted); i++)
        narrow_to_leading(st, &s, k, &chosen[i % 2]);
    if (length_along(s.x, s.dim) <= SORT_TILE)
        sort_in_tiles(st, &s, KEEP_LEADING, k - 1);
    else
        gpu_sort(st, &s);
}
STAGED_CALLBACKS(topk)

/* kthvalue, and median, which has no `k`. */
static void order_statistic(gpu_stages *st) {
    const tn_job *job = st->job;
    const tn_operand *x = job->inputs[0];
    const int64_t k = tn_job_int(job, "k");
    const int keeps = k                             ? KEEP_ONE
                      : tn_job_int(job, "skip_nan") ? KEEP_MEDIAN_OF_NUMBERS
                                                    : KEEP_MEDIAN;
    st->declines = count_of(x) == 0;
    if (st->declines) return;
    tn_dims kept = x->shape;
    kept.size[job_dim(job, x)] = 1;
    const tn_operand values = dense_operand(memory_of(job->outputs[0]), x->dtype, kept);
    const sorting s = sorting_of(job, &values, "descending");
    (length_along(x, s.dim) <= MAX_SORTED_TO_SELECT ? sort_in_tiles : select_rank)(st, &s, keeps,
                                                                                   k - 1);
}
STAGED_CALLBACKS(order_statistic)

void gpu_search(gpu_stages *st, gpu_memory places, int64_t count, const tn_operand *sequences,
                const tn_operand *values, bool right) {
    const int last = sequences->shape.rank - 1;
    search_arguments a = {.count = count,
                          .length = sequences->shape.size[last],
                          .dtype = sequences->dtype,
                          .right = right,
                          .has_values = values != NULL,
                          .walk.operands = 1};
    if (last > 0) {
        wide_add(&a.walk, values->shape.size[last], (int64_t[]){0});
        wide_add(&a.walk, size_between(&values->shape, 0, last), &a.length);
    }
    const gpu_work work = {PROGRAM_SEARCH, variant_of(sequences->dtype),
                           divide_up(count, GROUP_SIZE * SEARCH_ITEMS),
                           .buffers = {places, memory_of(sequences), memory_of(values)}};
    stage_launch(st, &work, &a, sizeof a);
}

static void searchsorted(gpu_stages *st) {
    const tn_job *job = st->job;
    gpu_search(st, memory_of(job->outputs[0]), count_of(job->outputs[0]), job->inputs[0],
               job->inputs[1], tn_job_int(job, "right") != 0);
}
STAGED_CALLBACKS(searchsorted)
