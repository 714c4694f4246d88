/* The models whose training steps are timed. models.py has the same ones in PyTorch. */
#ifndef TENON_TOOLS_PEERS_TRAINING_MODELS_H
#define TENON_TOOLS_PEERS_TRAINING_MODELS_H

#include <tenon/tenon.h>

/* A model's tensors, in the order in which it uses them. Its first pass makes them. */
typedef struct parameters {
    tn_scope *owner;
    tn_map *map;
    int next;
} parameters;

typedef struct model {
    const char *name;
    tn_tensor *(*scores)(tn_scope *s, parameters *p, tn_tensor *x); /* [rows, classes] */
    int rank;
    int64_t input[4];
    bool takes_tokens; /* and predicts one for each */
    int64_t classes;
} model;

/* NULL if there is none of that name. */
const model *model_named(const char *name);

#endif
