/* Tensor lists, and TensorFlow 1's tensor arrays, as sequences. Most of these are deferred, and
 * then work on the real items. An array's "flow" carries its sequence, and its handle means
 * nothing. */
#include <inttypes.h>

#include "plugins/savedmodel/node.h"

enum { MOST_ITEMS = 1 << 24 };

/* Which input is what; -1 for none. */
typedef struct roles {
    int list, index, value, shape;
} roles;

#define ROLES(list, index, value, shape)                                                           \
    .data = &(const roles) { list, index, value, shape }

static const roles *roles_of(const tf_node *n) { return n->data; }

/* What the node says of its items' shape, which is a vector, or the scalar -1. */
static tn_dims item_shape(const tf_node *n) {
    int input = roles_of(n)->shape;
    tn_dims shape;
    if (input < 0) return tf_shape(n, "element_shape");
    if (tn_ndim(n->inputs[input]) != 1) return unknown_shape(TN_UNKNOWN);
    if (!tf_known_ints(n, input, &shape)) {
        int64_t rank = tn_numel(n->inputs[input]);
        return unknown_shape(rank <= TN_MAX_RANK ? (int)rank : TN_UNKNOWN);
    }
    for (int dim = 0; dim < shape.rank; dim++)
        if (shape.size[dim] < 0) shape.size[dim] = TN_UNKNOWN;
    return shape;
}

static tn_dtype item_dtype(const tf_node *n) {
    if (roles_of(n)->list >= 0) return tn_dtype_of(n->inputs[roles_of(n)->list]);
    return tf_dtype(n, attr_of(n->message, "dtype").data ? "dtype" : "element_dtype", TN_F32);
}

/* An item that was never set reads as zeros. It is an empty tensor of the highest rank, which no
 * model has, whose next sizes spell what is known of its shape: the rank and the sizes,
 * plus one. */
static tn_tensor *unset_item(tn_scope *s, tn_dtype dtype, tn_dims shape) {
    if (shape.rank > TN_MAX_RANK - 2) shape.rank = TN_UNKNOWN;
    tn_dims spelt = {TN_MAX_RANK, {0, shape.rank + 1}};
    for (int dim = 0; dim < shape.rank; dim++)
        spelt.size[2 + dim] = shape.size[dim] < INT32_MAX ? shape.size[dim] + 1 : 0;
    return tn_empty_host(s, dtype, spelt);
}

static bool is_unset(const tn_tensor *item) {
    return tn_ndim(item) == TN_MAX_RANK && !tn_size(item, 0);
}

static tn_dims shape_of(const tn_tensor *item) {
    if (!is_unset(item)) return tn_shape(item);
    int64_t rank = tn_size(item, 1) - 1;
    tn_dims shape = unknown_shape(rank <= TN_MAX_RANK - 2 ? (int)rank : TN_UNKNOWN);
    for (int dim = 0; dim < shape.rank; dim++) shape.size[dim] = tn_size(item, 2 + dim) - 1;
    return shape;
}

typedef struct items {
    tn_tensor **at;
    int64_t count;
} items;

/* The list's items, with unset ones after them up to `least`. NULL after a failure. */
static items items_of(const tf_node *n, int64_t least) {
    tn_tensor *list = roles_of(n)->list < 0 ? NULL : n->inputs[roles_of(n)->list];
    int64_t length = tn_sequence_length(list);
    if (list && !tn_is_sequence(list)) tn_fail(n->s, TN_ERROR_FORMAT, "its input is no list");
    if (least > MOST_ITEMS)
        tn_fail(n->s, TN_ERROR_SHAPE, "a list cannot have %" PRId64 " items", least);
    items all = {NULL, length > least ? length : least};
    all.at = tn_scope_alloc(n->s, (size_t)all.count + 1, sizeof *all.at);
    tn_tensor *unset = all.count > length ? unset_item(n->s, item_dtype(n), item_shape(n)) : NULL;
    for (int64_t i = 0; all.at && i < all.count; i++)
        all.at[i] = i < length ? tn_sequence_item(n->s, list, i) : unset;
    return tf_failed(n) ? (items){0} : all;
}

/* While recording, leaves the node to run time as one that gives a list. */
static bool defers_list(tf_node *n) {
    if (tn_is_recording(n->s))
        tf_defer_as(n, &(tn_promise){item_dtype(n), {TN_SEQUENCE_RANK, {0}}}, 1);
    return tn_is_recording(n->s);
}

static void give_list(tf_node *n, items all) {
    for (int i = 0; i < n->output_count; i++)
        n->outputs[i] = tn_sequence(n->s, item_dtype(n), all.at, all.count);
}

static int64_t position_in(const tf_node *n, int64_t position, int64_t count) {
    if (position >= 0 && position < count) return position;
    tn_fail(n->s, TN_ERROR_INDEX, "item %" PRId64 " is out of range for a list of %" PRId64,
            position, count);
    return 0;
}

static int64_t index_of(const tf_node *n) {
    int64_t index = 0;
    if (roles_of(n)->index >= 0) tf_known_int(n, roles_of(n)->index, &index);
    return index;
}

/* The shape of zeros for the unset items, from the node and from all of the list. */
static tn_dims common_shape(const tf_node *n, items all) {
    tn_dims shape = item_shape(n);
    for (int64_t i = 0; i < all.count && tn_dims_product(&shape) == TN_UNKNOWN; i++) {
        tn_dims own = shape_of(all.at[i]);
        tf_merge_shapes(&shape, &own);
    }
    return shape;
}

static tn_tensor *as_read(const tf_node *n, items all, int64_t position) {
    tn_tensor *item = all.at ? all.at[position_in(n, position, all.count)] : NULL;
    if (!is_unset(item)) return item;
    tn_dims shape = common_shape(n, all);
    if (shape.rank < 0 || tn_dims_product(&shape) == TN_UNKNOWN)
        tn_fail(n->s, TN_ERROR_SHAPE, "item %" PRId64 " was never set, and its shape is not known",
                position);
    return tn_zeros(n->s, tn_dtype_of(item), shape);
}

static void reserve(tf_node *n) {
    if (!defers_list(n)) give_list(n, items_of(n, index_of(n)));
}

static void from_tensor(tf_node *n) {
    n->outputs[0] =
        tn_apply(n->s, "sequence_split", n->inputs, 1, ATTRS(tn_attr_int("keepdim", 0)));
    n->results[0].rows = n->inputs[0];
}

static void length(tf_node *n) {
    const tf_value *list = &n->given[roles_of(n)->list];
    tf_give_sizes(n, 0,
                  list->rows ? tn_select(n->s, tn_shape_tensor(n->s, list->rows), 0, 0)
                             : APPLY(n->s, "sequence_length", list->tensor),
                  TN_I32);
}

static void get_item(tf_node *n) {
    const tf_value *list = &n->given[roles_of(n)->list];
    if (list->rows) {
        n->outputs[0] = APPLY(n->s, "select", list->rows, tf_index(n, roles_of(n)->index));
    } else if (tn_is_recording(n->s)) {
        tf_defer_as(n, &(tn_promise){item_dtype(n), item_shape(n)}, 1);
    } else {
        int64_t position = position_in(n, index_of(n), tn_sequence_length(list->tensor));
        tn_tensor *item = tn_sequence_item(n->s, list->tensor, position);
        n->outputs[0] = is_unset(item) ? as_read(n, items_of(n, 0), position) : item;
    }
}

/* An array grows if it was made to, which is not known here; so every array may. */
static void set_item(tf_node *n) {
    if (defers_list(n)) return;
    int64_t index = index_of(n);
    bool grows = roles_of(n)->list > 0 || tf_bool(n, "resize_if_index_out_of_bounds", false);
    items all = items_of(n, grows && index < INT64_MAX ? index + 1 : 0);
    if (all.at) all.at[position_in(n, index, all.count)] = n->inputs[roles_of(n)->value];
    give_list(n, all);
}

static void push_back(tf_node *n) {
    n->outputs[0] = APPLY(n->s, "sequence_insert", n->inputs[0], n->inputs[1]);
}

static void pop_back(tf_node *n) {
    if (tn_is_recording(n->s)) {
        tn_promise both[] = {{item_dtype(n), {TN_SEQUENCE_RANK, {0}}},
                             {item_dtype(n), item_shape(n)}};
        tf_defer_as(n, both, 2);
        return;
    }
    items all = items_of(n, 0);
    tn_tensor *last = as_read(n, all, all.count - 1);
    give_list(n, (items){all.at, all.count - 1});
    n->outputs[1] = last;
}

static void resize(tf_node *n) {
    if (!defers_list(n)) give_list(n, (items){items_of(n, index_of(n)).at, index_of(n)});
}

/* The node's vector of positions; NULL after a failure. */
static const int64_t *positions_of(const tf_node *n, int64_t *count) {
    tn_tensor *given = n->inputs[roles_of(n)->index];
    *count = tn_numel(given);
    int64_t *positions = tn_scope_alloc(n->s, (size_t)*count + 1, sizeof *positions);
    return tn_to_host(n->s, given, positions, (size_t)*count * 8, TN_I64) ? NULL : positions;
}

static void scatter(tf_node *n) {
    if (defers_list(n)) return;
    int64_t count, least = 0;
    const int64_t *positions = positions_of(n, &count);
    if (roles_of(n)->list < 0 && n->input_count > 3) tf_known_int(n, 3, &least);
    for (int64_t i = 0; positions && i < count; i++)
        if (positions[i] >= least) least = positions[i] + (positions[i] < INT64_MAX);
    items all = items_of(n, least);
    for (int64_t i = 0; !tf_failed(n) && i < count; i++)
        all.at[position_in(n, positions[i], all.count)] =
            tn_select(n->s, n->inputs[roles_of(n)->value], 0, i);
    give_list(n, all);
}

/* All the items, or those at some positions, along a new first dimension. */
static void stack(tf_node *n) {
    const tf_value *list = &n->given[roles_of(n)->list];
    bool picks = roles_of(n)->index >= 0;
    if (list->rows) {
        n->outputs[0] =
            picks ? APPLY(n->s, "index_select", list->rows, tf_index(n, 1)) : list->rows;
        return;
    }
    items all = tn_is_recording(n->s) ? (items){0} : items_of(n, 0);
    tn_dims each = common_shape(n, all), shape = TN_DIMS(TN_UNKNOWN);
    for (int dim = 0; dim < each.rank && shape.rank < TN_MAX_RANK; dim++)
        shape.size[shape.rank++] = each.size[dim];
    if (tn_is_recording(n->s)) {
        tf_defer_as(n, &(tn_promise){item_dtype(n), each.rank < 0 ? each : shape}, 1);
        return;
    }
    int64_t count = all.count;
    const int64_t *positions = picks ? positions_of(n, &count) : NULL;
    if (count > MOST_ITEMS) tn_fail(n->s, TN_ERROR_SHAPE, "there are too many items");
    tn_tensor **read = tn_scope_alloc(n->s, (size_t)count + 1, sizeof *read);
    for (int64_t i = 0; !tf_failed(n) && i < count; i++)
        read[i] = as_read(n, all, picks ? positions[i] : i);
    for (int dim = 0; dim < shape.rank; dim++)
        if (shape.size[dim] == TN_UNKNOWN) shape.size[dim] = 0;
    if (!tf_failed(n))
        n->outputs[0] =
            count ? tn_stack(n->s, read, (int)count, 0) : tn_zeros(n->s, item_dtype(n), shape);
}

/* The items joined along their first dimension, and the size of each there. */
static void concatenate(tf_node *n) {
    if (tn_is_recording(n->s)) {
        tn_promise both[] = {{item_dtype(n), unknown_shape(TN_UNKNOWN)},
                             {TN_I64, unknown_shape(1)}};
        tf_defer_as(n, both, 2);
        return;
    }
    items all = items_of(n, 0);
    int64_t *sizes = tn_scope_alloc(n->s, (size_t)all.count + 1, sizeof *sizes);
    bool has_leading_dims = roles_of(n)->list == 0 && tn_numel(n->inputs[2]) > 0;
    for (int64_t i = 0; !tf_failed(n) && i < all.count; i++) {
        if (has_leading_dims && is_unset(all.at[i]))
            tn_fail(n->s, TN_ERROR_UNSUPPORTED,
                    "leading_dims is not supported for item %" PRId64 ", which was never set", i);
        sizes[i] = tn_size(all.at[i] = as_read(n, all, i), 0);
    }
    if (tf_failed(n)) return;
    n->outputs[0] = all.count ? tn_cat(n->s, all.at, (int)all.count, 0)
                              : tn_zeros(n->s, item_dtype(n), TN_DIMS(0));
    n->outputs[1] = tn_ints(n->s, sizes, (int)all.count);
}

const tf_translator tf_list_translators[] = {
    TRANSLATE("EmptyTensorList", reserve, 2, ROLES(-1, -1, -1, 0), .attributes = "element_dtype"),
    TRANSLATE("TensorListReserve", reserve, 2, ROLES(-1, 1, -1, 0), .attributes = "element_dtype"),
    TRANSLATE("TensorListFromTensor", from_tensor, 2, .attributes = "element_dtype"),
    TRANSLATE("TensorListLength", length, 1, ROLES(0, -1, -1, -1)),
    TRANSLATE("TensorListGetItem", get_item, 3, ROLES(0, 1, -1, 2), .attributes = "element_dtype"),
    TRANSLATE("TensorListSetItem", set_item, 3, ROLES(0, 1, 2, -1),
              .attributes = "element_dtype resize_if_index_out_of_bounds"),
    TRANSLATE("TensorListPushBack", push_back, 2, .attributes = "element_dtype"),
    TRANSLATE("TensorListPopBack", pop_back, 2, ROLES(0, -1, -1, 1),
              .outputs = "output_handle tensor", .attributes = "element_dtype"),
    TRANSLATE("TensorListResize", resize, 2, ROLES(0, 1, -1, -1)),
    TRANSLATE("TensorListScatterV2", scatter, 4, ROLES(-1, 1, 0, 2), .attributes = "element_dtype"),
    TRANSLATE("TensorListScatterIntoExistingList", scatter, 3, ROLES(0, 2, 1, -1),
              .attributes = "element_dtype"),
    TRANSLATE("TensorListStack", stack, 2, ROLES(0, -1, -1, 1),
              .attributes = "element_dtype num_elements"),
    TRANSLATE("TensorListGather", stack, 3, ROLES(0, 1, -1, 2), .attributes = "element_dtype"),
    TRANSLATE("TensorListConcatV2", concatenate, 3, ROLES(0, -1, -1, 1),
              .outputs = "tensor lengths", .attributes = "element_dtype"),
    TRANSLATE("TensorArrayV3", reserve, 1, ROLES(-1, 0, -1, -1), .outputs = "handle flow",
              .attributes = "clear_after_read dtype dynamic_size element_shape "
                            "identical_element_shapes tensor_array_name"),
    TRANSLATE("TensorArraySizeV3", length, 2, ROLES(1, -1, -1, -1)),
    TRANSLATE("TensorArrayReadV3", get_item, 3, ROLES(2, 1, -1, -1), .attributes = "dtype"),
    TRANSLATE("TensorArrayWriteV3", set_item, 4, ROLES(3, 1, 2, -1)),
    TRANSLATE("TensorArrayScatterV3", scatter, 4, ROLES(3, 1, 2, -1)),
    TRANSLATE("TensorArrayGatherV3", stack, 3, ROLES(2, 1, -1, -1),
              .attributes = "dtype element_shape"),
    TRANSLATE("TensorArrayConcatV3", concatenate, 2, ROLES(1, -1, -1, -1),
              .outputs = "value lengths", .attributes = "dtype element_shape_except0"),
    {0},
};
