/* Compiling the inner axes of a remap into a shuffle. */
#include "backends/simd/move/remap.h"

#define NOWHERE INT64_MAX /* the offset of a unit of fill */

typedef struct pattern {
    int64_t offsets[MAX_SHUFFLE_BYTES]; /* in the input, in bytes, of each unit of the output */
    int64_t count, low, high;
    int unit, lanes;
} pattern;

/* Repeats the units listed so far for each of `steps` indices of an axis outside them. */
static void spread(pattern *p, const axis_map *axis, int64_t first, int64_t steps) {
    for (int64_t i = steps - 1; i >= 0; i--) {
        const int64_t index = source_index(axis, first + i);
        for (int64_t k = 0; k < p->count; k++) {
            const bool is_fill = index == FILL || p->offsets[k] == NOWHERE;
            p->offsets[i * p->count + k] =
                is_fill ? NOWHERE : p->offsets[k] + index * axis->in_stride;
        }
    }
    p->count *= steps;
}

/* Covers a vector's offsets with windows, from the lowest up, and gives their number. None reaches
 * past the highest offset of the whole pattern, since the input may end there. */
static int find_windows(const pattern *p, const int64_t *offsets, int64_t *window_at) {
    const int64_t width = p->lanes * p->unit;
    int count = 0;
    for (int64_t covered = p->low; count <= MAX_WINDOWS; count++) {
        int64_t lowest = NOWHERE;
        for (int i = 0; i < p->lanes; i++)
            lowest = min(lowest, offsets[i] < covered ? NOWHERE : offsets[i]);
        if (lowest == NOWHERE) break;
        window_at[count] = min(lowest, p->high + p->unit - width);
        covered = window_at[count] + width;
    }
    return count;
}

static void write_masks(uint8_t *masks, const pattern *p, const remap *r, int64_t first,
                        const int64_t *window_at, int windows) {
    const int width = p->lanes * p->unit;
    memset(masks, 0, (size_t)width);
    memset(masks + width, 0xff, (size_t)(windows * width));
    for (int i = 0; i < p->lanes; i++) {
        const int64_t offset = p->offsets[first + i];
        if (offset == NOWHERE) {
            const int64_t within = (first + i) * p->unit % r->bytes;
            memcpy(masks + i * p->unit, (const char *)&r->fill + within, (size_t)p->unit);
            continue;
        }
        int w = 0;
        while (offset >= window_at[w] + width) w++;
        uint8_t *lane = masks + (1 + w) * width + i * p->unit;
        if (p->unit == 1)
            *lane = (uint8_t)(offset - window_at[w]);
        else
            memcpy(lane, &(int32_t){(int32_t)(offset - window_at[w]) / 4}, 4);
    }
}

static bool compile_in_units(shuffle *program, const remap *r, int dim, int64_t first,
                             int64_t steps, int unit) {
    pattern p;
    p.unit = unit;
    p.lanes = unit == 1 ? 16 : simd.isa.indexed->word_lanes;
    for (p.count = 0; p.count * unit < r->bytes; p.count++) p.offsets[p.count] = p.count * unit;
    for (int d = r->rank - 1; d > dim; d--) spread(&p, &r->axes[d], 0, r->axes[d].size);
    spread(&p, &r->axes[dim], first, steps);
    p.low = NOWHERE;
    p.high = INT64_MIN;
    for (int64_t i = 0; i < p.count; i++) {
        p.low = min(p.low, p.offsets[i]);
        if (p.offsets[i] != NOWHERE) p.high = max(p.high, p.offsets[i]);
    }
    const int width = p.lanes * unit;
    if (p.count < p.lanes || p.low == NOWHERE || p.high + unit - p.low < width) return false;

    program->unit = unit;
    program->row_bytes = p.count * unit;
    program->vectors = (int)divide_up(p.count, p.lanes);
    program->windows = 1;
    int64_t found[MAX_SHUFFLE_BYTES / 16][MAX_WINDOWS + 1];
    for (int v = 0; v < program->vectors; v++) {
        const int count =
            find_windows(&p, p.offsets + min(v * p.lanes, p.count - p.lanes), found[v]);
        /* A window costs about as much as moving an element by itself. */
        if (count > min(MAX_WINDOWS, width / r->bytes)) return false;
        program->windows = (int)max(program->windows, count);
        for (int w = count; w < MAX_WINDOWS; w++) found[v][w] = count ? found[v][0] : p.low;
    }
    const int windows = program->windows;
    for (int v = 0; v < program->vectors; v++) {
        memcpy(program->window_at + v * windows, found[v], (size_t)windows * sizeof **found);
        write_masks(program->masks + v * (1 + windows) * width, &p, r,
                    min(v * p.lanes, p.count - p.lanes), found[v], windows);
    }
    return true;
}

bool shuffle_compile(shuffle *program, const remap *r, int dim, int64_t first, int64_t steps) {
    const bool has_words = r->bytes >= 4 && simd.isa.indexed->word_lanes;
    if (has_words && compile_in_units(program, r, dim, first, steps, 4)) return true;
    return r->bytes < 8 && compile_in_units(program, r, dim, first, steps, 1);
}
