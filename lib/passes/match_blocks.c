/* A product with a constant that is dequantised by blocks, as quantized_linear. */
#include <string.h>

#include "lib/ops/compose.h"
#include "lib/passes/match.h"

/* A copy of a contiguous matrix, of any dtype, with its rows as columns. */
static tn_tensor *transposed(tn_scope *s, tn_tensor *t) {
    enum { SIDE = 64 };
    int64_t rows = tn_size(t, 0), columns = tn_size(t, 1), bits = tn_dtype_bits(tn_dtype_of(t));
    tn_tensor *copy = tn_empty_host(s, tn_dtype_of(t), TN_DIMS(columns, rows));
    if (!copy) return NULL;
    const uint8_t *from = tn_data_ptr(t);
    uint8_t *to = memset(tn_data_ptr(copy), 0, (size_t)(rows * columns * bits + 7) / 8);
    for (int64_t first = 0; first < rows; first += SIDE)
        for (int64_t j = 0; j < columns; j++)
            for (int64_t i = first; i < rows && i < first + SIDE; i++) {
                uint64_t source = (uint64_t)((i * columns + j) * bits),
                         target = (uint64_t)((j * rows + i) * bits);
                if (bits >= 8)
                    memcpy(to + target / 8, from + source / 8, (size_t)bits / 8);
                else
                    to[target / 8] |=
                        (uint8_t)((from[source / 8] >> source % 8 & ((1U << bits) - 1))
                                  << target % 8);
            }
    return copy;
}

tn_tensor *match_block_product(replay *r, int result) {
    const tn_graph *graph = r->graph;
    const tn_node *linear = tn_match_producer(graph, result, "linear");
    const tn_node *product = linear ? linear : tn_match_producer(graph, result, "matmul");
    if (!product || product->attr_count || tn_ndim(graph_tensor(graph, product->inputs[0])) < 1)
        return NULL;
    const tn_node *source = tn_match_producer(graph, product->inputs[1], "dequantize");
    if (!source || !tn_node_has_only(source, "dim block_size")) return NULL;
    tn_tensor *parts[3];
    for (int i = 0; i < 3; i++) {
        const tn_value *part = tn_graph_value(graph, tn_node_input(source, i));
        if (part && (!part->constant || part->shape.rank != 2 || tn_numel(part->constant) < 2 ||
                     !tn_is_contiguous(part->constant)))
            return NULL;
        parts[i] = part ? part->constant : NULL;
    }
    tn_dtype codes = tn_dtype_of(parts[0]);
    int64_t block_size = tn_node_attr(source, "block_size")->as.integer;
    bool is_along_k = (tn_node_attr(source, "dim")->as.integer & 1) == (linear != NULL);
    if (!block_size || !is_along_k || (codes != TN_I8 && codes != TN_U8 && codes < TN_I4))
        return NULL;
    tn_scope *s = r->scope;
    for (int i = 0; i < 3 && !linear; i++)
        if (parts[i]) parts[i] = transposed(s, parts[i]);
    tn_tensor *bias = replay_get(r, linear ? tn_node_input(linear, 2) : -1);
    if (bias != TN_NONE && (tn_ndim(bias) != 1 || tn_numel(bias) != tn_size(parts[0], 0)))
        return NULL;
    tn_quantized_weight weight = {sizeof weight, parts[0], NULL, parts[1], parts[2], block_size};
    tn_tensor *x = replay_get(r, product->inputs[0]);
    tn_tensor *y = tn_quantized_linear(s, compose_widen(s, x), &weight, bias, TN_DTYPE_DEFAULT);
    return tn_to(s, y, tn_dtype_of(x), NULL);
}
