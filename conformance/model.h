/* A real model, cut into pieces that can each be judged alone. */
#ifndef TENON_CONFORMANCE_MODEL_H
#define TENON_CONFORMANCE_MODEL_H

#include "conformance/conform.h"

/* For a `dequantize` that goes with each piece that reads it. */
enum { WITH_READERS = -1 };

typedef struct cut_model {
    const tn_graph *graph; /* the plan's */
    int piece_count;
    int32_t *piece_of;    /* for each node; pieces are numbered in an order in which they can run */
    int32_t *first_piece; /* for each step of the plan, and one past the last */
    tn_tensor **values;   /* on the host, as the pieces gave them */
} cut_model;

/* Some consecutive pieces. */
typedef struct span {
    int node_count, output_count;
    int32_t *nodes;
    int32_t *outputs; /* the values that are needed outside */
} span;

/* pieces.c. What these give belongs to `s`. */

/* A step is one piece if a recipe can hold it. Else each layer is, with the calls that follow. */
cut_model cut_plan(tn_scope *s, const tn_plan *plan);

span span_of(tn_scope *s, const cut_model *m, int first, int last);

/* Calls the nodes, from and into `values`. */
void follow_span(tn_scope *s, const cut_model *m, const span *part, tn_tensor **values);

/* Its inputs are the model's present values. NULL if it is too large for a recipe. `order` gets the
 * value that each of the recipe's outputs is. */
recipe *recipe_of(tn_scope *s, const cut_model *m, const span *part, uint32_t *exposed,
                  int32_t *order);

/* `feeds` gets the inputs' values. */
tn_graph *graph_of(tn_scope *s, const cut_model *m, const span *part, tn_map *feeds);

#endif
