/* Packs an ensemble for onnx.Forest. A node's two children lie side by side, as copies, so nodes
 * may share a child. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "plugins/onnx_ml/forest.h"

enum { MOST_SLOTS = 1 << 29 };

typedef enum progress { UNSEEN, WAITING, PACKED } progress;

typedef struct subtree {
    forest_slot top;
    uint32_t height;
    progress state;
} subtree;

typedef struct packer {
    tn_scope *s;
    const ensemble *e;
    subtree *subtrees; /* for each node */
    int32_t *path;     /* of the depth-first search */
    forest_slot *slots;
    forest_column *columns;
    uint32_t slot_count, column_count;
    uint32_t *buckets; /* a hash table of columns, where 0 is empty */
    size_t mask;
    int64_t *edges; /* scratch for one set */
} packer;

static uint32_t column_for(packer *p, int64_t feature, int64_t nan_key) {
    for (size_t i = ((uint64_t)feature * UINT64_C(0x9e3779b97f4a7c15)) >> 32;; i++) {
        uint32_t *bucket = &p->buckets[i & p->mask];
        if (!*bucket) p->columns[ *bucket = p->column_count++] = (forest_column){feature, nan_key};
        if (p->columns[*bucket].feature == feature && p->columns[*bucket].nan_key == nan_key)
            return *bucket;
    }
}

static uint32_t place(packer *p, forest_slot slot) {
    if (slot.column == 0) slot.next = p->slot_count;
    p->slots[p->slot_count] = slot;
    return p->slot_count++;
}

static subtree join(packer *p, uint32_t column, int64_t threshold, subtree below, subtree above) {
    uint32_t next = place(p, below.top);
    place(p, above.top);
    uint32_t height = below.height > above.height ? below.height : above.height;
    return (subtree){{threshold, column, next}, height + 1, PACKED};
}

/* A balanced search among `count` sorted edges, at each of which the outcome changes. */
static subtree search(packer *p, uint32_t column, const int64_t *edges, int count,
                      const subtree outcomes[2], int lowest) {
    if (count == 0) return outcomes[lowest];
    int middle = count / 2;
    subtree below = search(p, column, edges, middle, outcomes, lowest);
    subtree above = search(p, column, edges + middle + 1, count - middle - 1, outcomes,
                           (lowest + middle + 1) % 2);
    return join(p, column, edges[middle], below, above);
}

static int by_value(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

/* outcomes[1] is for the members, and for NaN if `has_nan`. */
static subtree membership(packer *p, int64_t feature, const double *members, int count,
                          bool has_nan, const subtree outcomes[2]) {
    int64_t *keys = p->edges + 2 * count + 1;
    int known = 0, edges = 0;
    for (int i = 0; i < count; i++)
        if (!isnan(members[i])) keys[known++] = ml_order_key(members[i]);
    qsort(keys, (size_t)known, sizeof *keys, by_value);
    if (has_nan) p->edges[edges++] = KEY_LOWEST;
    for (int i = 0; i < known; i++) {
        if (i && keys[i] == keys[i - 1]) continue;
        p->edges[edges++] = keys[i] - 1;
        p->edges[edges++] = keys[i];
    }
    return search(p, column_for(p, feature, KEY_LOWEST), p->edges, edges, outcomes, has_nan);
}

static subtree pack_node(packer *p, const tree_node *node) {
    if (node->mode == MODE_LEAF) {
        if (node->first >> LEAF_FIRST_BITS || node->count >> LEAF_COUNT_BITS)
            tn_fail(p->s, TN_ERROR_UNSUPPORTED, "the leaves have too many weights");
        int64_t weights = (int64_t)node->first << LEAF_COUNT_BITS | node->count;
        return (subtree){{ml_order_key(INFINITY) | weights, 0, 0}, 0, PACKED};
    }
    subtree no = p->subtrees[node->children[0]], yes = p->subtrees[node->children[1]];
    if (node->mode == MODE_MEMBER)
        return membership(p, node->feature, p->e->members + node->first, node->count,
                          node->nan_is_true, (subtree[]){no, yes});
    if (node->mode == MODE_NEQ) /* which NaN satisfies anyway */
        return membership(p, node->feature, &node->threshold, 1, false, (subtree[]){yes, no});
    if (node->mode == MODE_EQ || isnan(node->threshold))
        return membership(p, node->feature, &node->threshold, 1, node->nan_is_true,
                          (subtree[]){no, yes});
    bool above_is_true = node->mode == MODE_GT || node->mode == MODE_GTE;
    bool equal_is_above = node->mode == MODE_LT || node->mode == MODE_GTE;
    int64_t nan_key = node->nan_is_true == above_is_true ? KEY_HIGHEST : KEY_LOWEST;
    return join(p, column_for(p, node->feature, nan_key),
                ml_order_key(node->threshold) - equal_is_above, above_is_true ? no : yes,
                above_is_true ? yes : no);
}

/* Children first. The path is a list and not the C stack, because a tree may be any depth. */
static bool pack_tree(packer *p, int32_t root) {
    int32_t depth = 0;
    if (p->subtrees[root].state == UNSEEN) p->path[depth++] = root;
    while (depth) {
        int32_t at = p->path[depth - 1], waiting = -1;
        const tree_node *node = &p->e->nodes[at];
        p->subtrees[at].state = WAITING;
        for (int side = 0; side < 2 && node->mode != MODE_LEAF; side++)
            if (p->subtrees[node->children[side]].state != PACKED) waiting = node->children[side];
        if (waiting < 0)
            p->subtrees[p->path[--depth]] = pack_node(p, node);
        else if (p->subtrees[waiting].state == UNSEEN)
            p->path[depth++] = waiting;
        else
            return !tn_fail(p->s, TN_ERROR_FORMAT, "a tree has a cycle");
    }
    return true;
}

static bool start_packer(packer *p) {
    const ensemble *e = p->e;
    size_t slots = (size_t)e->root_count + 4 * (size_t)e->member_count, branches = 0;
    size_t features = 0, buckets = 4;
    for (int32_t i = 0; i < e->node_count; i++) {
        const tree_node *node = &e->nodes[i];
        if (node->mode == MODE_LEAF) continue;
        branches++;
        slots += node->mode == MODE_EQ || node->mode == MODE_NEQ ? 6 : 2;
        if ((size_t)node->feature >= features) features = (size_t)node->feature + 1;
    }
    if (slots > MOST_SLOTS)
        return !tn_fail(p->s, TN_ERROR_UNSUPPORTED, "the trees have over 2^29 packed nodes");
    size_t columns = 1 + (2 * features < branches ? 2 * features : branches);
    while (buckets < 2 * columns) buckets *= 2;
    p->mask = buckets - 1;
    p->column_count = 1;
    p->buckets = tn_scope_alloc(p->s, buckets, sizeof *p->buckets);
    p->columns = tn_scope_alloc(p->s, columns, sizeof *p->columns);
    p->slots = tn_scope_alloc(p->s, slots + 1, sizeof *p->slots);
    p->subtrees = tn_scope_alloc(p->s, (size_t)e->node_count + 1, sizeof *p->subtrees);
    p->path = tn_scope_alloc(p->s, (size_t)e->node_count + 1, sizeof *p->path);
    p->edges = tn_scope_alloc(p->s, 3 * (size_t)e->member_count + 4, sizeof *p->edges);
    return tn_scope_status(p->s) == TN_OK;
}

/* The least f32 whose key is above the threshold, or NaN. */
static float least_above(int64_t threshold) {
    if (threshold >= ml_order_key(INFINITY)) return NAN;
    if (threshold < ml_order_key(-INFINITY)) return -INFINITY;
    int64_t bits = llabs(threshold);
    double size;
    memcpy(&size, &bits, sizeof size);
    float near = (float)fmin(size, FLT_MAX) * (threshold < 0 ? -1.0F : 1.0F);
    return ml_order_key(near) > threshold ? near : nextafterf(near, INFINITY);
}

/* NULL if making a row's keys pays, since its descents make more tests than there are keys. */
static forest_direct_slot *direct_slots(const packer *p, const forest_tree *trees) {
    int64_t tests = 0;
    for (int32_t i = 0; i < p->e->root_count; i++) tests += trees[i].height;
    if (tests >= p->column_count) return NULL;
    /* A program may have its CPU take subnormal numbers for zero. */
    for (uint32_t i = 0; i < p->slot_count; i++)
        if (p->slots[i].threshold >= ml_order_key(-FLT_MIN) &&
            p->slots[i].threshold < ml_order_key(FLT_MIN))
            return NULL;
    forest_direct_slot *all = tn_scope_alloc(p->s, (size_t)p->slot_count + 1, sizeof *all);
    for (uint32_t i = 0; all && i < p->slot_count; i++) {
        const forest_slot *slot = &p->slots[i];
        all[i] =
            (forest_direct_slot){least_above(slot->threshold),
                                 (uint32_t)p->columns[slot->column].feature, .next = slot->next};
    }
    return all;
}

/* Gives the packed form, and its length in words. */
static int64_t *join_lists(const packer *p, forest_header header, const forest_tree *trees,
                           int *length) {
    const ensemble *e = p->e;
    const forest_direct_slot *direct = direct_slots(p, trees);
    const struct {
        forest_list *list;
        const void *items;
        int64_t count;
        size_t size;
    } parts[] = {{&header.slots, p->slots, p->slot_count, sizeof *p->slots},
                 {&header.direct_slots, direct, direct ? p->slot_count : 0, sizeof *direct},
                 {&header.trees, trees, e->root_count, sizeof *trees},
                 {&header.columns, p->columns, p->column_count, sizeof *p->columns},
                 {&header.weights, e->weights, e->weight_count, sizeof *e->weights},
                 {&header.bases, e->bases, e->bases ? e->targets : 0, sizeof *e->bases},
                 {&header.labels, e->labels, e->label_count, sizeof *e->labels}};
    const size_t part_count = sizeof parts / sizeof *parts;
    int64_t end = sizeof header / sizeof end;
    for (size_t i = 0; i < part_count; i++) {
        *parts[i].list = (forest_list){end, parts[i].count};
        end += parts[i].count * (int64_t)(parts[i].size / sizeof end);
    }
    if (end > INT32_MAX) tn_fail(p->s, TN_ERROR_UNSUPPORTED, "the packed trees are over 16 GiB");
    int64_t *words = end > INT32_MAX ? NULL : tn_scope_alloc(p->s, (size_t)end, sizeof *words);
    if (!words) return NULL;
    memcpy(words, &header, sizeof header);
    for (size_t i = 0; i < part_count; i++)
        if (parts[i].count)
            memcpy(words + parts[i].list->offset, parts[i].items,
                   (size_t)parts[i].count * parts[i].size);
    *length = (int)end;
    return words;
}

tn_tensor *forest_scores(const ml_node *n, const ensemble *e, tn_dtype dtype) {
    tn_scope *s = n->s;
    packer p = {.s = s, .e = e};
    forest_tree *trees = tn_scope_alloc(s, (size_t)e->root_count + 1, sizeof *trees);
    if (e->weight_count > MOST_SLOTS)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "there are over 2^29 weights");
    if (ml_failed(n) || !start_packer(&p)) return NULL;
    for (int32_t i = 0; i < e->root_count; i++) {
        if (!pack_tree(&p, e->roots[i])) return NULL;
        const subtree *whole = &p.subtrees[e->roots[i]];
        trees[i] = (forest_tree){place(&p, whole->top), whole->height};
    }
    int64_t features = 0;
    for (uint32_t i = 1; i < p.column_count; i++)
        if (p.columns[i].feature >= features) features = p.columns[i].feature + 1;
    tn_tensor *x = ml_rows(n, tn_dtype_of(n->inputs[0]) == TN_F32 ? TN_F32 : TN_F64);
    tn_tensor *results[2];
    forest_header header = {.features = features,
                            .targets = e->targets,
                            .aggregate = e->aggregate,
                            .dtype = dtype,
                            .pair_sum = e->pair_sum};
    int length = 0;
    const int64_t *packed = join_lists(&p, header, trees, &length);
    tn_call(s, tn_op_find(ml_forest_op.name), &x, 1, ATTRS(tn_attr_ints("forest", packed, length)),
            results, e->labels ? 2 : 1);
    if (e->labels) n->outputs[0] = results[1];
    return results[0];
}
