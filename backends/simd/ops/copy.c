/* Copies between layouts and dtypes: by rows where both sides have them, else by tiles. */
#include "backends/simd/strided.h"

enum { TILE_SIDE = 64, CAST_BLOCK = 512 };

static inline __attribute__((always_inline)) void
move_sized(char *out, int64_t out_step, const char *in, int64_t in_step, int64_t count, int bytes) {
    for (int64_t i = 0; i < count; i++) {
        memcpy(out + i * out_step * bytes, in + i * in_step * bytes, (size_t)bytes);
    }
}

static void move_elements(void *out, int64_t out_step, const void *in, int64_t in_step,
                          int64_t count, int bytes) {
    if (out_step == 1 && in_step == 1) {
        memcpy(out, in, (size_t)(count * bytes));
        return;
    }
    if (out_step == 1 && in_step == 0 && memcmp(in, &(uint64_t){0}, (size_t)bytes) == 0) {
        memset(out, 0, (size_t)(count * bytes));
        return;
    }
    switch (bytes) {
    case 1: move_sized(out, out_step, in, in_step, count, 1); break;
    case 2: move_sized(out, out_step, in, in_step, count, 2); break;
    case 4: move_sized(out, out_step, in, in_step, count, 4); break;
    default: move_sized(out, out_step, in, in_step, count, 8); break;
    }
}

void copy_matrix(float *out, int64_t out_stride, const float *in, int64_t row_stride,
                 int64_t column_stride, int64_t rows, int64_t columns, int64_t width) {
    if (columns == 1 && width == 1) {
        move_elements(out, out_stride, in, row_stride, rows, 4);
        return;
    }
    if (column_stride == 1 || columns == 1) {
        simd.isa.copy_rows(out, out_stride, in, row_stride, rows, columns, width);
        return;
    }
    if (columns <= 4 && width == columns) { /* such as a picture's colours: too few for vectors */
        for (int64_t c = 0; c < columns; c++)
            move_sized((char *)(out + c), out_stride, (const char *)(in + c * column_stride),
                       row_stride, rows, 4);
        return;
    }
    if (row_stride == 1) simd.isa.transpose(out, out_stride, in, column_stride, columns, rows);
    for (int64_t r = 0; r < rows && (row_stride != 1 || width > columns); r++) {
        float *row = out + r * out_stride;
        if (row_stride != 1) move_elements(row, 1, in + r * row_stride, column_stride, columns, 4);
        memset(row + columns, 0, (size_t)(width - columns) * sizeof *row);
    }
}

typedef struct copy_work {
    char *out;
    const char *in;
    int out_bytes, in_bytes;
    tn_dtype out_dtype, in_dtype;
} copy_work;

static void copy_run(const void *context, const int64_t *offsets, const int64_t *steps,
                     int64_t count) {
    const copy_work *work = context;
    move_elements(work->out + offsets[0] * work->out_bytes, steps[0],
                  work->in + offsets[1] * work->in_bytes, steps[1], count, work->in_bytes);
}

/* A stack of matrices whose rows are contiguous in the output, and columns in the input. */
typedef struct tile_work {
    copy_work copy;
    tn_walk stack;
    int64_t rows, columns, out_stride, in_stride;
    int64_t tile_rows, tile_columns, tiles_down, tiles_across;
} tile_work;

static void copy_tile_range(const void *context, int64_t first, int64_t end) {
    const tile_work *work = context;
    const int bytes = work->copy.in_bytes;
    const int64_t per_matrix = work->tiles_down * work->tiles_across;
    for (int64_t t = first; t < end; t++) {
        tn_cursor at;
        tn_walk_seek(&work->stack, &at, t / per_matrix);
        int64_t first_row = t % per_matrix / work->tiles_across * work->tile_rows;
        int64_t first_column = t % work->tiles_across * work->tile_columns;
        int64_t rows = min(work->tile_rows, work->rows - first_row);
        int64_t columns = min(work->tile_columns, work->columns - first_column);
        void *out =
            work->copy.out + (at.offset[0] + first_row * work->out_stride + first_column) * bytes;
        const void *in =
            work->copy.in + (at.offset[1] + first_column * work->in_stride + first_row) * bytes;
        if (bytes == 4) {
            simd.isa.transpose(out, work->out_stride, in, work->in_stride, columns, rows);
            continue;
        }
        for (int64_t r = 0; r < rows; r++) {
            move_elements((char *)out + r * work->out_stride * bytes, 1,
                          (const char *)in + r * bytes, work->in_stride, columns, bytes);
        }
    }
}

static void copy_tiles(const tn_job *job, const copy_work *copy, const tn_walk *walk, int row_dim) {
    const int last = walk->rank - 1;
    tile_work work = {.copy = *copy,
                      .stack = *walk,
                      .rows = walk->size[row_dim],
                      .columns = walk->size[last],
                      .out_stride = walk->stride[row_dim][0],
                      .in_stride = walk->stride[last][1]};
    tn_walk_remove(&work.stack, last);
    tn_walk_remove(&work.stack, row_dim);
    /* Where one side is short, the tile is longer on the other. */
    work.tile_rows = TILE_SIDE * (TILE_SIDE / min(work.columns, TILE_SIDE));
    work.tile_columns = TILE_SIDE * (TILE_SIDE / min(work.rows, TILE_SIDE));
    work.tiles_down = divide_up(work.rows, work.tile_rows);
    work.tiles_across = divide_up(work.columns, work.tile_columns);
    const int64_t tiles = work.tiles_down * work.tiles_across * work.stack.total;
    for_each_range(job, tiles, walk->total / tiles, copy_tile_range, &work);
}

void copy_strided(const tn_job *job, const tn_dims *shape, int bytes, void *out,
                  const int64_t *out_strides, const void *in, const int64_t *in_strides) {
    tn_walk walk;
    tn_walk_init(&walk, shape->rank, shape->size, 2, (const int64_t *[]){out_strides, in_strides});
    if (walk.total == 0) return;
    const copy_work work = {.out = out, .in = in, .out_bytes = bytes, .in_bytes = bytes};
    const int last = walk.rank - 1;
    for (int d = 0; d < last && walk.stride[last][0] == 1 && walk.stride[last][1] > 1; d++) {
        if (walk.stride[d][1] != 1) continue;
        copy_tiles(job, &work, &walk, d);
        return;
    }
    for_each_run(job, &walk, 1, copy_run, &work);
}

static void cast_run(const void *context, const int64_t *offsets, const int64_t *steps,
                     int64_t count) {
    const copy_work *work = context;
    int64_t gathered[CAST_BLOCK], converted[CAST_BLOCK];
    for (int64_t done = 0; done < count; done += CAST_BLOCK) {
        int64_t block = min(CAST_BLOCK, count - done);
        void *out = work->out + (offsets[0] + done * steps[0]) * work->out_bytes;
        const void *in = work->in + (offsets[1] + done * steps[1]) * work->in_bytes;
        if (steps[1] != 1) {
            move_elements(gathered, 1, in, steps[1], block, work->in_bytes);
            in = gathered;
        }
        tn_convert(steps[0] == 1 ? out : converted, work->out_dtype, in, work->in_dtype, block);
        if (steps[0] != 1) move_elements(out, steps[0], converted, 1, block, work->out_bytes);
    }
}

static tn_status run_copy(tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0];
    const copy_work work = {
        out->data,  in->data, tn_dtype_bits(out->dtype) / 8, tn_dtype_bits(in->dtype) / 8,
        out->dtype, in->dtype};
    if (in->dtype == out->dtype) {
        copy_strided(job, &out->shape, work.in_bytes, out->data, out->strides, in->data,
                     in->strides);
        return TN_OK;
    }
    tn_walk walk;
    tn_walk_init(&walk, out->shape.rank, out->shape.size, 2,
                 (const int64_t *[]){out->strides, in->strides});
    for_each_run(job, &walk, 1, cast_run, &work);
    return TN_OK;
}

const tn_kernel *const copy_kernels[] = {
    KERNEL(.op = "copy", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dtype", .flags = ANY_LAYOUT,
           .run = run_copy),
    NULL,
};
