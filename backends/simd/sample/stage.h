/* What the planning of a separable filter's stage shares with its passes over a tile. */
#ifndef TENON_SIMD_SAMPLE_STAGE_H
#define TENON_SIMD_SAMPLE_STAGE_H

#include "backends/simd/sample/separable.h"

enum {
    LINES_BYTES = 128, /* of the lanes of lines that are transposed together */
    MAX_LINES = LINES_BYTES / 4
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
    bool turns_planes; /* each line is a whole plane, and a group is one set of lines */
    char *memory;
    int64_t worker_bytes;
} stage_work;

/* Computes the tile that the workspace's tables describe, in so many planes. */
void filter_tile(const stage_work *work, const workspace *own, int64_t first_plane, int64_t planes);

#endif
