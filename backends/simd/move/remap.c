/* Simplifying a remap, choosing how to run it, and running it by rows of slices. */
#include "backends/simd/move/remap.h"

#include <stdlib.h>

enum {
    LINE = 64,                    /* bytes of fill that are kept ready */
    MAX_SLICE_BYTES = 8192,       /* a longer run is a row, which threads can share */
    LONG_RUN_BYTES = 256,         /* from here on, nothing beats memcpy */
    MIN_SHUFFLED_ROWS = 24,       /* to repay compiling a shuffle */
    MIN_SHUFFLED_TRANSPOSE = 4096 /* elements, likewise */
};

void remap_start(remap *r, void *out, const void *in, int bytes) {
    r->out = out;
    r->in = in;
    r->bytes = bytes;
    r->rank = 0;
    r->is_empty = r->is_all_fill = false;
    r->fill = 0;
}

void remap_add(remap *r, axis_map axis) {
    r->is_empty |= axis.size == 0;
    if (r->is_empty) return;
    axis.out_stride *= r->bytes;
    axis.in_stride *= r->bytes;
    if (axis.size == 1 || (axis.table && axis.end - axis.first == axis.size)) {
        const int64_t index = source_index(&axis, 0);
        r->is_all_fill |= index == FILL;
        if (index > 0 && r->in) r->in += index * axis.in_stride;
        axis.table = NULL;
    }
    if (axis.size == 1) return;
    int place = r->rank++;
    for (; place > 0 && r->axes[place - 1].out_stride < axis.out_stride; place--)
        r->axes[place] = r->axes[place - 1];
    r->axes[place] = axis;
}

static void merge_axes(remap *r) {
    int kept = 0;
    for (int d = 0; d < r->rank; d++) {
        axis_map inner = r->axes[d];
        const axis_map *outer = &r->axes[max(kept - 1, 0)];
        if (kept > 0 && !outer->table && !inner.table &&
            outer->out_stride == inner.size * inner.out_stride &&
            outer->in_stride == inner.size * inner.in_stride) {
            inner.size *= outer->size;
            kept--;
        }
        r->axes[kept++] = inner;
    }
    r->rank = kept;
}

void for_each_move(const tn_job *job, int64_t items, int64_t bytes, range_visitor *visit,
                   const void *context) {
    if (job && mul_sat(items, bytes) >= 8 * GRAIN)
        for_each_range(job, items, divide_up(bytes, 8), visit, context);
    else if (items > 0)
        visit(context, 0, items);
}

/* The output as rows of slices. A slice is a run of bytes, or what a shuffle makes. */
typedef struct row_work {
    const remap *remap;
    char *out;
    int outer_rank; /* the axes outside the row */
    axis_map row;
    int64_t slice_bytes;
    const shuffle *program;
    const axis_map *columns;   /* unless NULL, a short axis inside the row, to take one by one */
    int64_t tail_out, tail_in; /* unless 0, each row ends with a further slice at these offsets */
    _Alignas(16) char fill[LINE];
} row_work;

static void replicate(char line[LINE], const void *element, int bytes) {
    uint64_t word;
    for (int at = 0; at < 8; at++) ((char *)&word)[at] = ((const char *)element)[at & (bytes - 1)];
    for (int at = 0; at < LINE; at += 8) memcpy(line + at, &word, 8);
}

static void fill_bytes(char *out, int64_t bytes, const char *line) {
    if (bytes <= LINE) {
        memcpy(out, line, (size_t)bytes);
    } else if (memcmp(line, line + 1, 7) == 0) {
        memset(out, line[0], (size_t)bytes);
    } else {
        char own[LINE];
        memcpy(own, line, LINE);
        for (int64_t at = 0; at < bytes - LINE; at += LINE) memcpy(out + at, own, LINE);
        memcpy(out + bytes - LINE, own, LINE);
    }
}

typedef struct slices {
    char *out;
    const char *in, *fill;
    const void *table; /* NULL for consecutive ones */
    int64_t out_step, in_step, count, bytes;
} slices;

/* A slice is one piece of a constant size, or two that overlap. */
static inline __attribute__((always_inline)) void move_pieces(slices s, int piece, bool is_two) {
    const int64_t second = s.bytes - piece;
    if (s.table) {
        for (int64_t i = 0; i < s.count; i++, s.out += s.out_step) {
            const int64_t index = read_index(s.table, i);
            const char *from = index == FILL ? s.fill : s.in + index * s.in_step;
            memcpy(s.out, from, (size_t)piece);
            if (is_two) memcpy(s.out + second, from + second, (size_t)piece);
        }
        return;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < s.count; i++) {
        const char *from = s.in + i * s.in_step;
        memcpy(s.out + i * s.out_step, from, (size_t)piece);
        if (is_two) memcpy(s.out + i * s.out_step + second, from + second, (size_t)piece);
    }
}

static void move_small_slices(const slices *s) {
    switch (s->bytes) {
    case 1: move_pieces(*s, 1, false); break;
    case 2: move_pieces(*s, 2, false); break;
    case 3: move_pieces(*s, 2, true); break;
    case 4: move_pieces(*s, 4, false); break;
    case 8: move_pieces(*s, 8, false); break;
    default:
        if (s->bytes < 8)
            move_pieces(*s, 4, true);
        else if (s->bytes <= 16)
            move_pieces(*s, 8, true);
        else if (s->bytes <= 32)
            move_pieces(*s, 16, true);
        else
            move_pieces(*s, 32, true);
    }
}

static void move_any_slices(const slices *s) {
    if (s->bytes <= LINE) {
        move_small_slices(s);
        return;
    }
    for (int64_t i = 0; i < s->count; i++) {
        const int64_t index = s->table ? read_index(s->table, i) : i;
        if (index == FILL || s->in == s->fill)
            fill_bytes(s->out + i * s->out_step, s->bytes, s->fill);
        else
            memcpy(s->out + i * s->out_step, s->in + index * s->in_step, (size_t)s->bytes);
    }
}

/* How many columns from `column` on are one run of bytes on both sides. */
static int64_t joined_columns(const row_work *work, int64_t column) {
    const axis_map *columns = work->columns;
    const bool is_dense =
        columns->in_stride == work->slice_bytes && columns->out_stride == work->slice_bytes;
    const bool starts_run = columns->table && column == columns->first;
    return is_dense && starts_run ? max(1, columns->end - columns->first) : 1;
}

/* Goes down one column after another, in blocks of rows that stay in the cache. */
static void move_columns(const row_work *work, char *out, const char *in, const int64_t *table,
                         int64_t count) {
    const axis_map *row = &work->row, *columns = work->columns;
    const int64_t block =
        min(256, divide_up(MAX_SLICE_BYTES, columns->size * work->slice_bytes) + 15);
    slices s = {.fill = work->fill, .out_step = row->out_stride};
    for (int64_t at = 0; at < count; at += block) {
        s.count = min(block, count - at);
        for (int64_t c = 0, width; c < columns->size; c += width) {
            const int64_t source = source_index(columns, c);
            width = joined_columns(work, c);
            s.bytes = width * work->slice_bytes;
            s.out = out + at * row->out_stride + c * columns->out_stride;
            s.in = source == FILL
                       ? work->fill
                       : in + (table ? 0 : at) * row->in_stride + source * columns->in_stride;
            s.in_step = source == FILL ? 0 : row->in_stride;
            s.table = table ? table + at : NULL;
            move_any_slices(&s);
        }
    }
}

static void shuffle_slices(const row_work *work, char *out, const char *in, const int64_t *table,
                           int64_t count) {
    const int64_t out_step = work->row.out_stride;
    for (int64_t first = 0, end; first < count; first = end + 1) {
        end = table ? first : count;
        while (end < count && read_index(table, end) != FILL) end++;
        if (end > first)
            simd.isa.indexed->shuffle_rows(work->program, out + first * out_step, out_step, in,
                                           work->row.in_stride, table ? table + first : NULL,
                                           end - first);
        if (end < count) fill_bytes(out + end * out_step, work->slice_bytes, work->fill);
    }
}

static void move_slices(const row_work *work, char *out, const char *in, const void *table,
                        int64_t count) {
    const int64_t out_step = work->row.out_stride, in_step = work->row.in_stride;
    const int64_t bytes = work->slice_bytes;
    const bool is_dense = !table && out_step == bytes;
    if (work->columns) {
        move_columns(work, out, in, table, count);
    } else if (work->program) {
        shuffle_slices(work, out, in, table, count);
    } else if (is_dense && in_step == bytes) {
        memcpy(out, in, (size_t)(count * bytes));
    } else if (is_dense && in_step == 0 && bytes == work->remap->bytes && count > 16) {
        char line[LINE];
        replicate(line, in, (int)bytes);
        fill_bytes(out, count * bytes, line);
    } else if (is_dense && in_step == -bytes && bytes == work->remap->bytes &&
               count * bytes >= LINE) {
        simd.isa.typed->reverse[__builtin_ctzll((uint64_t)bytes)](out, in, count);
    } else {
        move_any_slices(&(slices){out, in, work->fill, table, out_step, in_step, count, bytes});
    }
}

/* The slices [from, to) of one row. */
static void move_row(const row_work *work, char *out, const char *in, int64_t from, int64_t to) {
    const axis_map *row = &work->row;
    const int64_t first = row->table ? row->first : 0, end = row->table ? row->end : row->size;
    const int64_t *table = row->table;
    if (from < first)
        move_slices(work, out + from * row->out_stride, in, table + from, min(to, first) - from);
    from = max(from, first);
    if (from < min(to, end)) {
        move_slices(work, out + from * row->out_stride,
                    in + source_index(row, from) * row->in_stride, NULL, min(to, end) - from);
    }
    from = max(from, end);
    if (from < to)
        move_slices(work, out + from * row->out_stride, in, table + from - end + first, to - from);
    if (work->tail_out && to == row->size)
        move_slices(work, out + work->tail_out, in + work->tail_in, NULL, 1);
}

static void fill_row(const row_work *work, char *out, int64_t from, int64_t to) {
    const int64_t step = work->row.out_stride;
    const int64_t bytes = work->slice_bytes * (work->columns ? work->columns->size : 1);
    if (step == bytes) fill_bytes(out + from * step, (to - from) * bytes, work->fill);
    for (int64_t i = from; step != bytes && i < to; i++)
        fill_bytes(out + i * step, bytes, work->fill);
    if (work->tail_out && to == work->row.size) fill_bytes(out + work->tail_out, bytes, work->fill);
}

static void move_rows(const void *context, int64_t first, int64_t end) {
    const row_work *work = context;
    const axis_map *axes = work->remap->axes;
    int64_t index[2 * TN_MAX_RANK], from = first % work->row.size, rest = first / work->row.size;
    for (int d = work->outer_rank - 1; d >= 0; rest /= axes[d--].size)
        index[d] = rest % axes[d].size;
    for (int64_t to; first < end; first += to - from, from = 0) {
        int64_t out = 0, in = 0;
        bool is_fill = work->remap->is_all_fill;
        for (int d = 0; d < work->outer_rank; d++) {
            const int64_t source = source_index(&axes[d], index[d]);
            is_fill |= source == FILL;
            in += source * axes[d].in_stride;
            out += index[d] * axes[d].out_stride;
        }
        to = min(work->row.size, from + end - first);
        if (is_fill)
            fill_row(work, work->out + out, from, to);
        else
            move_row(work, work->out + out, work->remap->in + in, from, to);
        for (int d = work->outer_rank - 1; d >= 0 && ++index[d] == axes[d].size; d--) index[d] = 0;
    }
}

static int64_t size_outside(const remap *r, int dim) {
    int64_t count = 1;
    for (int d = 0; d < dim; d++) count *= r->axes[d].size;
    return count;
}

/* Takes the axis that lies just outside the slices for the row. */
static void choose_row(row_work *work, int slice_dim) {
    work->outer_rank = (int)max(slice_dim - 1, 0);
    work->row = slice_dim > 0 ? work->remap->axes[slice_dim - 1] : (axis_map){.size = 1};
}

static void run_rows(const tn_job *job, const row_work *work) {
    const int64_t count = size_outside(work->remap, work->outer_rank) * work->row.size;
    const bool is_run = work->row.in_stride == work->slice_bytes && !work->row.table;
    if (is_run && count * work->slice_bytes < 16 * GRAIN) job = NULL;
    const int64_t columns = work->columns ? work->columns->size : 1;
    for_each_move(job, count, columns * work->slice_bytes, move_rows, work);
}

/* A slice is the inner axes, with some steps of axis `dim`. The same program serves every piece of
 * an axis without a table; one with a table goes in strips, each with its own. */
static bool run_shuffled(const tn_job *job, row_work work) {
    const remap *r = work.remap;
    int dim = r->rank - 1;
    int64_t step_bytes = r->bytes;
    if (!simd.isa.indexed->shuffle_rows || r->axes[dim].out_stride != step_bytes) return false;
    while (dim > 0 && step_bytes * r->axes[dim].size < LINE &&
           r->axes[dim - 1].out_stride == step_bytes * r->axes[dim].size) {
        /* With a table, all of the outer axis would have to be compiled. */
        if (r->axes[dim - 1].table && r->bytes < 4 && step_bytes * r->axes[dim].size >= 16) break;
        step_bytes *= r->axes[dim--].size;
    }
    const axis_map *axis = &r->axes[dim];
    int64_t steps = min(axis->size, MAX_SHUFFLE_BYTES / step_bytes);
    if (!axis->table && (axis->size > 32 || dim < r->rank - 1)) {
        const int64_t unit =
            step_bytes < 16 ? 16 : 1; /* so that the steps may fill whole vectors */
        steps = min(steps, round_up(divide_up(LONG_RUN_BYTES, step_bytes), unit));
    }
    const int64_t rows = size_outside(r, dim) * (axis->table ? 1 : axis->size / steps);
    if (rows < MIN_SHUFFLED_ROWS) return false;

    shuffle program;
    work.program = &program;
    work.slice_bytes = steps * step_bytes;
    choose_row(&work, dim);
    if (!axis->table && steps < axis->size) {
        work.outer_rank = dim;
        work.row = (axis_map){.size = axis->size / steps,
                              .out_stride = steps * axis->out_stride,
                              .in_stride = steps * axis->in_stride};
        work.tail_out = axis->size % steps ? (axis->size - steps) * axis->out_stride : 0;
        work.tail_in = (axis->size - steps) * axis->in_stride;
    }
    const int64_t strips = axis->table ? divide_up(axis->size, steps) : 1;
    for (int64_t strip = 0; strip < strips; strip++) {
        const int64_t first = part_start(axis->size, strips, strip);
        if (axis->table) steps = part_start(axis->size, strips, strip + 1) - first;
        if (!shuffle_compile(&program, r, dim, first, steps)) return false;
        work.out = r->out + first * step_bytes;
        work.slice_bytes = steps * step_bytes;
        run_rows(job, &work);
    }
    return true;
}

/* The axis along which the input is contiguous, if the last one crosses it; else -1. */
static int crossed_axis(const remap *r) {
    const axis_map *last = &r->axes[r->rank - 1];
    if (last->out_stride != r->bytes || llabs(last->in_stride) <= r->bytes || r->rank > TN_MAX_RANK)
        return -1;
    int found = -1;
    for (int d = 0; d < r->rank; d++) {
        if (r->axes[d].table) return -1;
        if (llabs(r->axes[d].in_stride) == r->bytes) found = d;
    }
    return found;
}

/* An axis that is read backwards is written backwards instead. */
static void read_forwards(remap *r, axis_map *axis) {
    if (axis->in_stride > 0) return;
    r->in += (axis->size - 1) * axis->in_stride;
    r->out += (axis->size - 1) * axis->out_stride;
    axis->in_stride = -axis->in_stride;
    axis->out_stride = -axis->out_stride;
}

/* Starting a row, or each part of a padded one, costs as much as moving a dozen slices. */
static void turn_short_rows(row_work *work) {
    const remap *r = work->remap;
    const axis_map *row = &work->row;
    const int dim = work->outer_rank;
    const bool is_dense = row->out_stride == work->slice_bytes;
    const bool has_run = row->table && is_dense && row->in_stride == work->slice_bytes &&
                         row->size * work->slice_bytes <= MAX_SHUFFLE_BYTES;
    const int64_t pieces = row->size - (has_run ? max(0, row->end - row->first - 1) : 0);
    bool turns = dim > 0 && pieces <= 12 && work->slice_bytes <= LINE && !r->is_all_fill &&
                 r->axes[dim - 1].size > pieces &&
                 (row->table || row->in_stride != work->slice_bytes);
    for (int d = 0; d < dim; d++) turns &= is_dense || !r->axes[d].table;
    if (!turns) return;
    work->columns = &r->axes[dim];
    choose_row(work, dim);
}

void remap_run(const tn_job *job, remap *r) {
    if (r->is_empty) return;
    merge_axes(r);
    row_work work = {.remap = r, .out = r->out, .slice_bytes = r->bytes};
    if (r->fill) replicate(work.fill, &r->fill, r->bytes);
    const axis_map *last = &r->axes[max(r->rank - 1, 0)];
    const bool is_run = r->rank > 0 && !last->table && last->out_stride == r->bytes &&
                        last->in_stride == r->bytes && last->size * r->bytes <= MAX_SLICE_BYTES;
    if (is_run) work.slice_bytes *= last->size;
    choose_row(&work, r->rank - is_run);

    const axis_map *row = &work.row;
    const int64_t consecutive = row->table ? row->end - row->first : row->size;
    const bool has_kernel = !is_run && (row->in_stride == 0 || row->in_stride == -r->bytes);
    const bool is_one_run = (row->in_stride == work.slice_bytes || has_kernel) &&
                            consecutive * work.slice_bytes >= LONG_RUN_BYTES;
    if (r->rank > 0 && work.slice_bytes < 16 && !is_one_run && !r->is_all_fill) {
        const int crossed = crossed_axis(r);
        const bool is_thin = crossed < 0 || min(r->axes[crossed].size, last->size) <= MAX_WINDOWS;
        const bool is_small = crossed >= 0 && size_outside(r, r->rank) < MIN_SHUFFLED_TRANSPOSE;
        if (is_thin && !is_small && run_shuffled(job, work)) return;
        if (crossed >= 0) {
            read_forwards(r, &r->axes[crossed]);
            transpose_by_tiles(job, r, crossed);
            return;
        }
    }
    turn_short_rows(&work);
    run_rows(job, &work);
}

void copy_strided(const tn_job *job, const tn_dims *shape, int bytes, void *out,
                  const int64_t *out_strides, const void *in, const int64_t *in_strides) {
    remap r;
    remap_start(&r, out, in, bytes);
    for (int d = 0; d < shape->rank; d++) r.is_empty |= shape->size[d] == 0;
    for (int d = 0; d < shape->rank; d++) {
        remap_add(&r, (axis_map){.size = shape->size[d],
                                 .out_stride = out_strides[d],
                                 .in_stride = in_strides[d]});
    }
    remap_run(job, &r);
}

/* A tile is too small to repay compiling a shuffle, unless its elements are bytes. */
void copy_tile(void *out, int64_t out_row_stride, int64_t out_column_stride, const void *in,
               int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns,
               int shift) {
    const int bytes = 1 << shift;
    const bool is_small = shift > 0 || rows * columns < MIN_SHUFFLED_TRANSPOSE;
    const bool is_tall = rows > columns;
    if (is_small && out_column_stride == 1 && row_stride == 1) {
        transpose_matrix(out, out_row_stride, in, column_stride, columns, rows, bytes);
    } else if (is_small && out_row_stride == 1 && column_stride == 1) {
        transpose_matrix(out, out_column_stride, in, row_stride, rows, columns, bytes);
    } else if (is_small && (column_stride != 1 || out_column_stride != 1)) {
        slices s = {.out_step = (is_tall ? out_row_stride : out_column_stride) * bytes,
                    .in_step = (is_tall ? row_stride : column_stride) * bytes,
                    .count = max(rows, columns),
                    .bytes = bytes};
        for (int64_t line = 0; line < min(rows, columns); line++) {
            s.out = (char *)out + line * (is_tall ? out_column_stride : out_row_stride) * bytes;
            s.in = (const char *)in + line * (is_tall ? column_stride : row_stride) * bytes;
            move_small_slices(&s);
        }
    } else {
        copy_strided(NULL, &(const tn_dims){2, {rows, columns}}, bytes, out,
                     (const int64_t[]){out_row_stride, out_column_stride}, in,
                     (const int64_t[]){row_stride, column_stride});
    }
}
