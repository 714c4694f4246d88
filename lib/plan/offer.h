/* A graph on offer to the backends of a route, one after another. */
#ifndef TENON_LIB_PLAN_OFFER_H
#define TENON_LIB_PLAN_OFFER_H

#include "lib/plan/plan.h"

struct tn_offer {
    plan_builder *builder;
    const route *route;
    int position; /* of the backend in the route */
    int horizon;  /* the last node that any claim has taken */
    int32_t
        *marks; /* for each node: `mark` for a member of the claim in hand, -`mark` once visited */
    int32_t *read_marks; /* for each value: `mark` if a member reads it */
    int32_t mark;
    LIST(int32_t) stack;

    /* NULL until the backend selects something for its compiler. Then for each node: */
    struct selection {
        bool is_selected;
        int32_t leader; /* the first of the nodes that were selected with it */
        double worth;   /* of all those, for a leader */
    } * selections;
};

static inline backend *offer_backend(const tn_offer *offer) {
    return offer->route->backends[offer->position];
}

static inline bool offer_has_member(const tn_offer *offer, int node) {
    return node >= 0 && offer->marks[node] == offer->mark;
}

/* Makes these nodes, which are in graph order, the members. */
void offer_set_members(tn_offer *offer, const int32_t *nodes, int count);

/* The same, if they are open and in order. */
bool offer_try_members(tn_offer *offer, const int32_t *nodes, int count);

/* Whether an output of the graph or a node that is no member needs the value. */
bool offer_value_leaves(const tn_offer *offer, const tn_value *v);

/* Whether no path leaves the members, which the claim lists, and comes back to them. */
bool offer_is_convex(tn_offer *offer, const tn_claim *claim);

/* Makes a step of a valid claim, and gives it until the next is made. NULL on failure. */
step *offer_add_step(tn_offer *offer, const tn_claim *claim, const tn_kernel *given);

/* Gathers the backend's selections into partitions, and makes a step of each. */
void offer_claim_partitions(tn_offer *offer);

#endif
