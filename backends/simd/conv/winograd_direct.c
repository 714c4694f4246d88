/* The squares that Winograd's method could not be trusted with, by the definition of convolution.
 * There are seldom any, so the filters are packed for this only when a run needs them. */
#include "backends/simd/conv/image.h"

typedef struct direct_work {
    const winograd *method;
    const float *filters; /* packed, [9 * channels, filters] */
    float *patches;       /* [side, side, channels] for each worker */
} direct_work;

static int64_t patch_words(const winograd *work) {
    return work->tile_size * work->tile_size * work->image->words;
}

/* The inputs of a square, with zeros for its padding. */
static void gather_patch(float *patch, const winograd *work, int64_t number) {
    const winograd_tile q = winograd_input_tile(work, number);
    const int64_t channels = work->image->words;
    memset(patch, 0, (size_t)patch_words(work) * sizeof *patch);
    for (int y = q.top; y < q.bottom && q.left < q.right; y++) {
        simd.isa.copy_rows(patch + (y * work->tile_size + q.left) * channels, channels,
                           q.in + (y - q.top) * q.row_stride, q.pixel_stride, q.right - q.left,
                           channels, channels);
    }
}

/* A tile is one row of the square's outputs, and its segments are the rows of the kernel. */
static void convolve_panel(const direct_work *direct, const float *patch, int64_t number,
                           int64_t column) {
    const winograd *work = direct->method;
    const int64_t channels = work->image->words, line = work->tile_size * channels;
    const int64_t offsets[] = {0, line, 2 * line};
    int64_t offset;
    const winograd_tile q = winograd_output_tile(work, number, column, &offset);
    gemm_tile t = {.m = q.right,
                   .n = (int)q.channels,
                   .a_offsets = offsets,
                   .segments = 3,
                   .k = 3 * channels,
                   .init = q.bias,
                   .ld_residual = q.pixel_stride,
                   .ldc = q.pixel_stride,
                   .low = q.low,
                   .high = q.high};
    tile_set_packed_b(&t, direct->filters, 9 * channels, work->filters, column, 0);
    for (int y = 0; y < q.bottom; y++) {
        for (int x = 0; x < q.right; x++) t.a[x] = patch + y * line + x * channels;
        t.residual = q.residual ? q.residual + y * q.row_stride : NULL;
        t.c = q.out + y * q.row_stride;
        simd.isa.gemm[GEMM_F32](&t);
    }
    winograd_finish(work, &q, offset);
}

static void direct_task(void *context, int64_t number, int worker) {
    const direct_work *direct = context;
    const winograd *work = direct->method;
    const int64_t panels = divide_up(work->filters, NC);
    const uint8_t *distrusted = work->needs_direct + number * panels;
    if (!memchr(distrusted, 1, (size_t)panels)) return;
    float *patch = direct->patches + worker * patch_words(work);
    gather_patch(patch, work, number);
    for (int64_t panel = 0; panel < panels; panel++) {
        if (distrusted[panel]) convolve_panel(direct, patch, number, panel * NC);
    }
}

bool winograd_needs_direct(const winograd *work) {
    const int64_t flags = winograd_tile_count(work) * divide_up(work->filters, NC);
    return memchr(work->needs_direct, 1, (size_t)flags) != NULL;
}

void winograd_run_directly(const tn_job *job, const winograd *work, const float *filters) {
    const int64_t words = mul_sat(patch_words(work), job->threads);
    const direct_work direct = {work, filters,
                                tn_alloc_aligned(job->scope, (size_t)words, sizeof(float))};
    if (direct.patches) run_pure_tasks(job, winograd_tile_count(work), direct_task, &direct);
    tn_free(direct.patches);
}
