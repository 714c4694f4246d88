/* Seeded random graphs of the nodes that passes recognise and backends fuse. */
#ifndef TENON_TESTS_CORE_GRAPH_BUILDER_H
#define TENON_TESTS_CORE_GRAPH_BUILDER_H

#include "tests/core/plans.h"

enum { GRAPH_INPUTS = 2, MOST_VALUES = 64, MOST_OUTPUTS = 3 };

typedef struct builder {
    tn_scope *eager, *r;
    uint64_t state;
    int most_nodes;
    bool spoils_constants;          /* now and then with an infinity or a NaN */
    tn_tensor *values[MOST_VALUES]; /* each [batch, channels, height, width] */
    int count;
} builder;

/* The next random number in [0, limit). */
int64_t below(builder *b, int64_t limit);

/* A copy of `x` with `value` at one place, if it has any. */
tn_tensor *with_one(builder *b, tn_tensor *x, double value);

/* An infinity of either sign, or NaN. */
double not_finite(builder *b);

/* Both inputs have `shape`, whose batch size is unknown. */
tn_graph *random_graph(builder *b, tn_dims *shape);

#endif
