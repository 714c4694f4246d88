/* What a plan's runs work in, and how long the plan keeps that between them. */
#ifndef TENON_LIB_PLAN_WORKSPACE_H
#define TENON_LIB_PLAN_WORKSPACE_H

#include "core/device/arena.h"
#include "core/device/idle.h"
#include "lib/plan/binding_cache.h"
#include "lib/plan/in_place.h"

/* What one run at a time needs. */
typedef struct workspace {
    struct workspace *next;
    arena arena;
    tn_tensor **values;   /* the graph's, then a copy of each output; retained while live */
    tn_tensor **operands; /* room for any step's inputs */
    run_targets targets;  /* if the plan writes in place */
    struct {
        tn_tensor **inputs, **results, **targets; /* one allocation */
    } ports; /* of a run that is not a subplan's, the variables' included */
    binding_cache bindings;
    struct step_memory {
        reshape_cache reshape_cache;
        signature claim_inputs; /* for which `claim_shapes` holds */
        tn_dims *claim_shapes;
    } * steps;
    struct replay_cache *replays; /* where the device can */
    size_t sized_for;             /* the most bytes that a run has had from the arena at once */
    uint64_t last_needed;         /* the last run, by number, that had anything like so many */
} workspace;

/* A plan's workspaces that no run is using. */
typedef struct workspace_pool {
    idle_holder holder;
    fork_safe_lock lock;
    workspace *idle;
    uint64_t runs;
    size_t expected;        /* the most bytes that recent runs have needed, */
    uint64_t last_expected; /* and the last run that came near that */
    uint64_t idle_runs;     /* the runs for which a workspace is kept without being needed */
    bool has_discarded;     /* one that was idle for longer, and none has grown since */
} workspace_pool;

void workspaces_init(tn_plan *plan);
void workspaces_free(tn_plan *plan);

workspace *workspace_take(tn_scope *s, tn_plan *plan);

/* Retains `t`, which may be NULL, and releases what was there. */
void workspace_set_value(workspace *w, int index, tn_tensor *t);

/* Every piece of its arena must have been given back, but for a replay's and the block. */
void workspace_return(tn_plan *plan, workspace *w);

#endif
