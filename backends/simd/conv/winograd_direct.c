/* Direct convolution of the tiles on which Winograd's method was not accurate enough. There are
 * seldom any, so the filters are packed for this only when a run needs them. */
#include "backends/simd/conv/image.h"

typedef struct direct_work {
    const winograd *method;
    const float *filters; /* packed, [taps * channels, filters] */
    float *patches;       /* [threads, z taps, tile_size, tile_size, channels] */
} direct_work;

static int64_t patch_words(const winograd *work) {
    return work->tile_size * work->tile_size * work->image->words;
}

/* Copies a tile's inputs, with zeros for its padding. */
static void gather_patch(float *patch, const winograd *work, int64_t index, int64_t z) {
    const winograd_tile tile = winograd_input_tile(work, index, z);
    const int64_t channels = work->image->words;
    memset(patch, 0, (size_t)patch_words(work) * sizeof *patch);
    for (int y = tile.top; y < tile.bottom && tile.left < tile.right; y++) {
        simd.isa.copy_rows(patch + (y * work->tile_size + tile.left) * channels, channels,
                           tile.in + (y - tile.top) * tile.row_stride, tile.pixel_stride,
                           tile.right - tile.left, channels, channels);
    }
}

/* Each call of the micro-kernel computes one row of the tile's outputs, for one tap along z, with
 * a segment for each row of the filter. */
static void convolve_panel(const direct_work *direct, const float *patch, int64_t index,
                           int64_t column) {
    const winograd *work = direct->method;
    const int64_t channels = work->image->words, line = work->tile_size * channels;
    const int64_t offsets[] = {0, line, 2 * line};
    int64_t offset;
    const winograd_tile tile = winograd_output_tile(work, index, column, &offset);
    gemm_tile t = {.m = tile.right,
                   .n = (int)tile.channels,
                   .a_offsets = offsets,
                   .segments = 3,
                   .k = 3 * channels,
                   .ld_residual = tile.pixel_stride,
                   .ldc = tile.pixel_stride};
    for (int64_t z = 0; z < work->geometry->kernel[0]; z++, patch += patch_words(work)) {
        const bool is_last = z + 1 == work->geometry->kernel[0];
        tile_set_packed_b(&t, direct->filters, work->geometry->taps * channels, work->filters,
                          column, 9 * z * channels);
        t.low = is_last ? tile.low : -INFINITY;
        t.high = is_last ? tile.high : INFINITY;
        t.ld_init = z ? t.ldc : 0;
        for (int y = 0; y < tile.bottom; y++) {
            for (int x = 0; x < tile.right; x++) t.a[x] = patch + y * line + x * channels;
            t.residual = is_last && tile.residual ? tile.residual + y * tile.row_stride : NULL;
            t.c = tile.out + y * tile.row_stride;
            t.init = z ? t.c : tile.bias;
            simd.isa.gemm[GEMM_F32](&t);
        }
    }
    winograd_finish(work, &tile, offset);
}

static void direct_task(void *context, int64_t index, int worker) {
    const direct_work *direct = context;
    const winograd *work = direct->method;
    const int64_t panels = divide_up(work->filters, NC);
    const uint8_t *needs_direct = work->needs_direct + index * panels;
    if (!memchr(needs_direct, 1, (size_t)panels)) return;
    const int64_t z_taps = work->geometry->kernel[0];
    float *patch = direct->patches + worker * z_taps * patch_words(work);
    for (int64_t z = 0; z < z_taps; z++)
        gather_patch(patch + z * patch_words(work), work, index, z);
    for (int64_t panel = 0; panel < panels; panel++) {
        if (needs_direct[panel]) convolve_panel(direct, patch, index, panel * NC);
    }
}

bool winograd_needs_direct(const winograd *work) {
    const int64_t flags = winograd_tile_count(work) * divide_up(work->filters, NC);
    return memchr(work->needs_direct, 1, (size_t)flags) != NULL;
}

void winograd_run_directly(const tn_job *job, const winograd *work, const float *filters) {
    const int64_t words = mul_sat(patch_words(work) * work->geometry->kernel[0], job->threads);
    const direct_work direct = {work, filters,
                                tn_alloc_aligned(job->scope, (size_t)words, sizeof(float))};
    if (direct.patches) run_pure_tasks(job, winograd_tile_count(work), direct_task, &direct);
    tn_free(direct.patches);
}
