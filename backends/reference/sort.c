/* sort, topk and unique, all by one stable sort of indices. */
#include "backends/reference/number.h"
#include "backends/reference/reference.h"

/* Items to sort: item i is the `width` numbers from keys[i * width], compared in turn. */
typedef struct items {
    const tn_job *job;
    tn_dtype dtype;
    number *keys;
    int64_t count, width;
    int direction;            /* 1, or -1 for descending */
    int64_t *order, *scratch; /* `count` indices each */
} items;

static bool allocate_items(tn_scope *s, items *all) {
    all->keys = tn_alloc(s, (size_t)(all->count * all->width) + 1, sizeof(number));
    all->order = tn_alloc(s, (size_t)all->count + 1, sizeof(int64_t));
    all->scratch = tn_alloc(s, (size_t)all->count + 1, sizeof(int64_t));
    return all->keys && all->order && all->scratch;
}

static tn_status free_items(tn_scope *s, items *all) {
    tn_free(all->keys);
    tn_free(all->order);
    tn_free(all->scratch);
    return tn_scope_status(s);
}

static int compare_items(const items *all, int64_t a, int64_t b) {
    int result = 0;
    for (int64_t i = 0; i < all->width && result == 0; i++)
        result = compare(all->dtype, all->keys[a * all->width + i], all->keys[b * all->width + i]);
    return result * all->direction;
}

/* Merge sort of order[start, end). Taking from the left on a tie makes it stable. Cancelled, it
 * leaves valid indices in no order. */
static void sort_range(const items *all, int64_t start, int64_t end) {
    if (end - start < 2 || (end - start > 64 && tn_job_cancelled(all->job))) return;
    int64_t middle = start + (end - start) / 2, *order = all->order;
    sort_range(all, start, middle);
    sort_range(all, middle, end);
    for (int64_t i = start, left = start, right = middle; i < end; i++) {
        if (!goes_on(all->job, i)) return;
        bool from_left =
            right == end || (left < middle && compare_items(all, order[left], order[right]) <= 0);
        all->scratch[i] = order[from_left ? left++ : right++];
    }
    memcpy(order + start, all->scratch + start, (size_t)(end - start) * sizeof *order);
}

static void sort_items(const items *all) {
    for (int64_t i = 0; i < all->count && goes_on(all->job, i); i++) all->order[i] = i;
    sort_range(all, 0, all->count);
}

/* job->data names the attribute that asks for descending order. topk's outputs are just shorter. */
static tn_status run_sort(tn_job *job) {
    const tn_operand *x = job->inputs[0], *values = job->outputs[0], *indices = job->outputs[1];
    int dim = job_dim(job);
    items all = {.job = job,
                 .dtype = job->dtype,
                 .count = line_of(x, dim, 0).length,
                 .width = 1,
                 .direction = tn_job_int(job, job->data) ? -1 : 1};
    int64_t lines = allocate_items(job->scope, &all) ? line_count(x, dim) : 0;
    for (int64_t n = 0; n < lines && !tn_job_cancelled(job); n++) {
        line in = line_of(x, dim, n), out = line_of(values, dim, n);
        for (int64_t i = 0; i < in.length && goes_on(job, i); i++)
            all.keys[i] = load_number(x, along(in, i));
        sort_items(&all);
        for (int64_t i = 0; i < out.length && goes_on(job, i); i++) {
            move_element(values, along(out, i), x, along(in, all.order[i]));
            store_integer(indices, along(out, i), all.order[i]);
        }
    }
    return free_items(job->scope, &all);
}

static bool has_nan(const items *all, int64_t item) {
    for (int64_t i = 0; i < all->width; i++)
        if (is_nan(all->dtype, all->keys[item * all->width + i])) return true;
    return false;
}

/* Sets first[i] to the first item that equals item i, and gives the number of different ones. */
static int64_t find_firsts(const items *all, int64_t *first) {
    int64_t different = 0;
    for (int64_t i = 0; i < all->count && goes_on(all->job, i); i++) {
        int64_t item = all->order[i];
        bool repeats =
            i > 0 && compare_items(all, all->order[i - 1], item) == 0 && !has_nan(all, item);
        first[item] = repeats ? first[all->order[i - 1]] : item;
        different += !repeats;
    }
    return different;
}

static void write_unique(tn_job *job, const items *all, const int64_t *first, int dim) {
    const tn_operand *x = job->inputs[0], *values = job->outputs[0];
    int64_t *firsts = job->outputs[1]->data, *inverse = job->outputs[2]->data;
    int64_t *counts = job->outputs[3]->data, index = 0;
    bool sorted = tn_job_int(job, "sorted");
    for (int64_t i = 0; i < all->count && !tn_job_cancelled(job); i++) {
        int64_t item = sorted ? all->order[i] : i;
        if (first[item] == item) {
            for (int64_t n = 0; n < all->width; n++)
                move_element(values, along(line_of(values, dim, n), index), x,
                             along(line_of(x, dim, n), item));
            firsts[index] = item;
            counts[index] = 0;
            inverse[item] = index++;
        }
        inverse[item] = inverse[first[item]];
        counts[inverse[item]]++;
    }
}

static tn_status run_unique(tn_job *job) {
    const tn_operand *x = job->inputs[0];
    int dim = job_dim(job);
    items all = {.job = job,
                 .dtype = job->dtype,
                 .count = x->shape.size[dim],
                 .width = line_count(x, dim),
                 .direction = 1};
    if (!allocate_items(job->scope, &all)) return free_items(job->scope, &all);
    for (int64_t n = 0; n < all.width && !tn_job_cancelled(job); n++) {
        line in = line_of(x, dim, n);
        for (int64_t i = 0; i < all.count && goes_on(job, i); i++)
            all.keys[i * all.width + n] = load_number(x, along(in, i));
    }
    sort_items(&all);

    tn_dims shape = x->shape;
    shape.size[dim] = find_firsts(&all, all.scratch);
    if (tn_job_allocate(job, 0, shape) == TN_OK &&
        tn_job_allocate(job, 1, TN_DIMS(shape.size[dim])) == TN_OK &&
        tn_job_allocate(job, 3, TN_DIMS(shape.size[dim])) == TN_OK)
        write_unique(job, &all, all.scratch, dim);
    return free_items(job->scope, &all);
}

const tn_kernel *const sort_kernels[] = {
    KERNEL(.op = "sort", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim descending",
           .flags = ANY_LAYOUT, .run = run_sort, .data = "descending"),
    KERNEL(.op = "topk", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim largest sorted",
           .flags = ANY_LAYOUT, .run = run_sort, .data = "largest"),
    KERNEL(.op = "unique", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim sorted",
           .flags = ANY_LAYOUT, .run = run_unique),
    NULL,
};
