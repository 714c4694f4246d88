/* The inside of a module, and the steps of making a layer. */
#ifndef TENON_LIB_API_LAYERS_MODULE_H
#define TENON_LIB_API_LAYERS_MODULE_H

#include "lib/api/train/optimizer.h"

typedef tn_tensor *layer_forward(tn_scope *s, tn_module *m, tn_tensor *x);

typedef struct named_module {
    char *name;
    tn_module *module;
} named_module;

struct tn_module {
    object object;
    const char *kind;       /* "linear", for messages */
    layer_forward *forward; /* NULL in a container; may leave temporaries in the scope */
    bool training;
    int depth;
    tn_map *parameters, *buffers;
    LIST(named_module) children;

    union {
        int64_t padding_idx;
        double drop_probability;
        struct {
            int rank;
            int64_t groups;
            tn_dims stride, padding, dilation, output_padding;
        } conv;
        struct {
            double eps, momentum;
            int64_t groups;
            tn_dims shape;
        } norm;
        struct {
            int64_t width, heads;
            double dropout;
            bool batch_first;
        } attention;
        struct {
            int64_t layers;
            double dropout;
            bool bias, batch_first, bidirectional;
        } recurrent;
    };
};

/* A constructor begins, returns if that gives NULL, adds parameters, and finishes. Only then does
 * the parent get the module; after an error it is dropped, and the message names it. */
tn_module *module_begin(tn_scope *s, const char *kind, layer_forward *forward);
tn_module *module_finish(tn_scope *s, tn_module *m, tn_module *parent, const char *name);

/* These add a parameter: uniform in [-bound, bound), constant, or `t`, which the scope gives up. */
void module_add_uniform(tn_scope *s, tn_module *m, const char *name, const tn_dims *shape,
                        double bound);
void module_add_full(tn_scope *s, tn_module *m, const char *name, const tn_dims *shape,
                     double number);
void module_add(tn_scope *s, tn_module *m, const char *name, tn_tensor *t);

/* A parameter or buffer of the module itself, borrowed; TN_NONE if it has none of that name. */
tn_tensor *module_own(const tn_module *m, const char *name);

/* scope_ok, and the module is of that kind. */
bool module_is(tn_scope *s, const tn_module *m, const char *kind);

/* For a constructor's arguments. */
void expect_at_least(tn_scope *s, const char *what, int64_t number, int64_t least);
void expect_divisible(tn_scope *s, const char *what, int64_t number, const char *by, int64_t parts);
void expect_probability(tn_scope *s, const char *what, double number);

#endif
