/* Simplifying and following a strided walk. */
#include <string.h>
#include <tenon/walk.h>

/* The other sizes of an empty tensor may overflow. */
static int64_t saturating_product(int64_t a, int64_t b) {
    const int64_t limit = INT64_C(1) << 56;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > limit ? limit : product;
}

void tn_walk_start(tn_walk *walk, int operand_count) {
    walk->rank = 1;
    walk->operand_count = operand_count;
    walk->total = 1;
    walk->size[0] = 1;
    for (int i = 0; i < TN_WALK_OPERANDS; i++) walk->stride[0][i] = 1;
}

/* Whether one step of the innermost dimension spans the whole of a new one, in every operand. */
static bool merges(const tn_walk *walk, int64_t size, const int64_t *strides) {
    const int64_t *outer = walk->stride[walk->rank - 1];
    for (int i = 0; i < walk->operand_count; i++)
        if (outer[i] != saturating_product(strides[i], size)) return false;
    return true;
}

static inline void append(tn_walk *walk, int64_t size, const int64_t *strides) {
    int last = walk->rank - 1;
    if (walk->total == 1 || merges(walk, size, strides)) {
        walk->size[last] = saturating_product(walk->size[last], size);
    } else {
        last = walk->rank++;
        walk->size[last] = size;
    }
    walk->total = saturating_product(walk->total, size);
    for (int i = 0; i < walk->operand_count; i++) walk->stride[last][i] = strides[i];
}

void tn_walk_append(tn_walk *walk, int64_t size, const int64_t *strides) {
    if (size != 1) append(walk, size, strides);
}

/* Puts the dimensions above size 1 into `order`, by falling stride, and gives their number. */
static int sort_dimensions(int *order, int rank, const int64_t *sizes, const int64_t *strides) {
    int count = 0;
    for (int d = 0; d < rank; d++) {
        if (sizes[d] == 1) continue;
        int place = count++;
        for (; place > 0 && strides[order[place - 1]] < strides[d]; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
    return count;
}

void tn_walk_init(tn_walk *walk, int rank, const int64_t *sizes, int operand_count,
                  const int64_t *const *strides) {
    int order[TN_MAX_RANK];
    const int count = sort_dimensions(order, rank, sizes, strides[0]);
    tn_walk_start(walk, operand_count);
    for (int place = 0; place < count; place++) {
        const int d = order[place];
        int64_t own[TN_WALK_OPERANDS];
        for (int i = 0; i < operand_count; i++) own[i] = strides[i][d];
        append(walk, sizes[d], own);
    }
}

static int64_t broadcast_stride(const tn_operand *operand, int dim, int rank) {
    const int own = operand ? dim - (rank - operand->shape.rank) : -1;
    return own < 0 || operand->shape.size[own] == 1 ? 0 : operand->strides[own];
}

void tn_broadcast_strides(int64_t *strides, const tn_operand *operand, int rank) {
    for (int d = 0; d < rank; d++) strides[d] = broadcast_stride(operand, d, rank);
}

void tn_walk_broadcast(tn_walk *walk, const tn_operand *output, const tn_operand *const *inputs,
                       int input_count) {
    const tn_dims *shape = &output->shape;
    int order[TN_MAX_RANK];
    const int count = sort_dimensions(order, shape->rank, shape->size, output->strides);
    tn_walk_start(walk, input_count + 1);
    for (int place = 0; place < count; place++) {
        const int d = order[place];
        int64_t own[TN_WALK_OPERANDS];
        own[0] = output->strides[d];
        for (int i = 0; i < input_count; i++)
            own[i + 1] = broadcast_stride(inputs[i], d, shape->rank);
        append(walk, shape->size[d], own);
    }
}

void tn_walk_remove(tn_walk *walk, int dim) {
    if (walk->rank == 1) {
        tn_walk_start(walk, walk->operand_count);
        return;
    }
    walk->rank--;
    for (int d = dim; d < walk->rank; d++) {
        walk->size[d] = walk->size[d + 1];
        memcpy(walk->stride[d], walk->stride[d + 1], sizeof walk->stride[d]);
    }
    walk->total = 1;
    for (int d = 0; d < walk->rank; d++)
        walk->total = saturating_product(walk->total, walk->size[d]);
}

void tn_walk_range(const tn_walk *walk, int64_t first, int64_t end, tn_run_visitor *visit,
                   const void *context) {
    if (first >= end) return;
    const int last = walk->rank - 1;
    const int64_t *strides = walk->stride[last];
    tn_cursor at;
    tn_walk_seek(walk, &at, first);
    for (;;) {
        const int64_t rest_of_run = walk->size[last] - at.index[last];
        const int64_t count = end - first < rest_of_run ? end - first : rest_of_run;
        visit(context, at.offset, strides, count);
        first += count;
        if (first == end) return;

        /* To the run's last element, and past it. */
        at.index[last] += count - 1;
        for (int i = 0; i < walk->operand_count; i++) at.offset[i] += (count - 1) * strides[i];
        tn_walk_next(walk, &at);
    }
}
