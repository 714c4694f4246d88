/* Rotary embeddings and a key-value cache in pages. Both the host and the kernels read this. */
#ifndef TENON_GPU_KERNELS_PAGED_ARGUMENTS_H
#define TENON_GPU_KERNELS_PAGED_ARGUMENTS_H

/* rotary: the output; the input; cos; sin. The walk is over heads, with the strides of the last
 * three, whose features are adjacent. A work-item has WIDTH pairs, or 2 WIDTH later features. */
typedef struct rotary_arguments {
    gpu_walk heads;
    gpu_divisor items; /* of a head */
    uint32_t count;
    int32_t features, pairs, interleaved;
} rotary_arguments;

/* Which pages a row has: pages [rows, width] and positions [rows] are i64. */
typedef struct page_table {
    int32_t width, page_size, page_count;
} page_table;

/* Rows [rows, heads, features] on their way into a cache, or into a tensor like themselves. */
typedef struct page_source {
    int32_t heads, features, dtype, cache_dtype;
    int32_t pairs; /* to be turned first */
    int32_t is_transposed;
} page_source;

/* write_pages: the cache; the source; the pages; the positions.
 *
 * With FUSED it readies a layer's attention. Those are the keys, and there follow the values'
 * cache; the values; the scratch; and past the faults the query, cos and sin. The scratch starts
 * with `counters` words, which become 0, and has the turned query at `query_at`. */
enum { SOURCE_KEYS, SOURCE_VALUES, SOURCE_QUERY, PAGE_SOURCES };
typedef struct write_pages_arguments {
    page_table table;
    page_source sources[PAGE_SOURCES];
    int32_t groups; /* that share a row */
    int32_t interleaved, counters, unused;
    uint64_t query_at;
} write_pages_arguments;

/* paged_attention: the output; the query; the keys; the values; the pages; the positions; scratch.
 *
 * A unit is a row, up to PAGED_HEADS query heads that share their keys, and a run of up to
 * WIDTH * GROUP_SIZE features of the values. Its keys are split between up to `splits` groups, in
 * tiles. How many of those have work depends on the position, so the launch does not. The scratch
 * has a counter for each unit, and at `partials_at` each split's maxima, sums and results. */
#define PAGED_HEADS 4
#define PAGED_TILE 64
#define PAGED_SPLITS 32
#define PAGED_FEATURES 512 /* the most that a key may have */
#define PARTIAL_FLOATS(width) (PAGED_HEADS * (2 + (width)*GROUP_SIZE))
typedef struct paged_attention_arguments {
    page_table table;
    int32_t cache_heads, shared_heads; /* the second counts the query's heads for each of those */
    int32_t head_runs, feature_runs, splits;
    int32_t key_features, value_features;
    int32_t lanes_shift; /* of the work-items that share a key's value */
    int32_t window, scale_bits, dtype;
    int32_t has_counters; /* at 0, on CUDA; otherwise a launch with MERGES follows */
    int32_t unused;
    uint64_t partials_at;
} paged_attention_arguments;

#endif
