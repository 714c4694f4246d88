/* Calling a translator, and what it may ask of its node. */
#include "plugins/savedmodel/node.h"

#include <string.h>

#include "plugins/common/common.h"
#include "plugins/savedmodel/graph.h"

enum { MOST_SIZES = 64, LONGEST_ATTRIBUTE = 63 };

const tf_translator *tf_find_translator(const char *op) {
    static const tf_translator *const families[] = {
#define FAMILY(name) tf_##name##_translators,
#include "plugins/savedmodel/ops/families.def"
#undef FAMILY
    };
    for (int i = 0; i < COUNT_OF(families); i++)
        for (const tf_translator *t = families[i]; t->op; t++)
            if (*t->op == *op && strcmp(t->op, op) == 0) return t;
    return NULL;
}

bool tf_open_node(import_arena *arena, tf_node *n) {
    size_t inputs = (size_t)n->input_count + TF_FIXED_SLOTS;
    size_t all = inputs + (size_t)n->output_count + TF_FIXED_SLOTS;
    n->inputs = arena_allocate(arena, all, sizeof *n->inputs);
    n->given = arena_allocate(arena, all, sizeof *n->given);
    if (!n->inputs || !n->given) return false;
    n->outputs = n->inputs + inputs;
    n->results = n->given + inputs;
    return true;
}

bool tf_check_node(const tf_node *n, const tf_translator *translator) {
    /* The attributes that only repeat what the inputs show. */
    static const char of_inputs[] =
        "T Index N SrcT TI T_threshold Ta Taxis Tb Tblock_shape Tcond Tcrops Tdim Tidx Tin Tindex "
        "Tindices Tk Tlabels Tlen Tmultiples Tnumsegments Tpaddings Tparams Tperm Treal Tseed "
        "Tsegmentids Tshape Tshift U shape_type";
    if (n->input_count > translator->least_inputs && !(translator->flags & TF_VARIADIC))
        tn_fail(n->s, TN_ERROR_UNSUPPORTED, "input %d ('%s') is not supported",
                translator->least_inputs, n->def->inputs[translator->least_inputs].node->name);
    pb_bytes rest = n->message;
    for (pb_bytes entry; !tf_failed(n) && next_field(&rest, NODE_ATTR, &entry);) {
        pb_bytes key = field_bytes(entry, ENTRY_KEY);
        char name[LONGEST_ATTRIBUTE + 1] = "";
        if (key.size)
            memcpy(name, key.data, key.size < LONGEST_ATTRIBUTE ? key.size : LONGEST_ATTRIBUTE);
        /* A name with an underscore in front is a note, such as where the node should run. */
        if (*name == '_' || position_among(name, of_inputs) >= 0) continue;
        if (!translator->attributes || position_among(name, translator->attributes) < 0)
            tn_fail(n->s, TN_ERROR_UNSUPPORTED, "attribute '%s' is not supported", name);
        else if (pb_count(field_bytes(entry, ENTRY_VALUE), ATTR_PLACEHOLDER))
            tn_fail(n->s, TN_ERROR_UNSUPPORTED,
                    "attribute '%s' is left to the function's caller, which is not supported",
                    name);
    }
    return !tf_failed(n);
}

/* A few i32 are most likely sizes. */
static bool moves_sizes(const tf_node *n) {
    int64_t count = tn_numel(n->inputs[0]);
    return tn_is_recording(n->s) && tn_dtype_of(n->inputs[0]) == TN_I32 && count >= 0 &&
           count <= MOST_SIZES;
}

static void apply_wide(tf_node *n, const tf_translator *translator) {
    for (int i = 0; i < n->input_count; i++)
        if (tn_dtype_of(n->inputs[i]) == TN_I32) n->inputs[i] = tf_index(n, i);
    translator->translate(n);
    for (int i = 0; i < n->output_count; i++) tf_give_sizes(n, i, n->outputs[i], TN_I32);
}

void tf_apply(tf_node *n, const tf_translator *translator) {
    if (n->input_count < translator->least_inputs) {
        tn_fail(n->s, TN_ERROR_FORMAT, "it has %d inputs, and needs %d", n->input_count,
                translator->least_inputs);
        return;
    }
    n->data = translator->data;
    for (int i = 0; i < n->input_count + TF_FIXED_SLOTS; i++)
        n->inputs[i] = n->given[i].tensor ? n->given[i].tensor : TN_NONE;
    if (translator->flags & TF_MOVES && moves_sizes(n))
        apply_wide(n, translator);
    else if (!(translator->flags & TF_ELEMENTWISE && tf_apply_channels_first(n, translator)))
        translator->translate(n);
    for (int i = 0; i < n->output_count; i++) {
        tf_value *result = &n->results[i];
        if (!result->tensor) result->tensor = n->outputs[i];
        if (result->tensor == TN_NONE || (!result->tensor && !result->resource && !result->lack))
            tn_fail(n->s, TN_ERROR_FORMAT, "it has no output %d", i);
    }
}

int64_t tf_int(const tf_node *n, const char *name, int64_t otherwise) {
    pb_bytes attr = attr_of(n->message, name);
    return attr.data ? (int64_t)pb_last(attr, ATTR_INT).bits : otherwise;
}

bool tf_bool(const tf_node *n, const char *name, bool otherwise) {
    pb_bytes attr = attr_of(n->message, name);
    return attr.data ? pb_last(attr, ATTR_BOOL).bits != 0 : otherwise;
}

double tf_float(const tf_node *n, const char *name, double otherwise) {
    pb_bytes attr = attr_of(n->message, name);
    return attr.data ? pb_float(pb_last(attr, ATTR_FLOAT).bits) : otherwise;
}

const char *tf_string(const tf_node *n, const char *name, const char *otherwise) {
    pb_bytes text = field_bytes(attr_of(n->message, name), ATTR_STRING);
    const char *copy = text.size ? string_of(n->s, text.data, text.size) : NULL;
    return copy ? copy : otherwise;
}

tn_dims tf_ints(const tf_node *n, const char *name) {
    pb_bytes list = field_bytes(attr_of(n->message, name), ATTR_LIST);
    pb_numbers numbers = pb_numbers_of(list, ATTR_INT, PB_VARINT);
    tn_dims values = TN_DIMS();
    for (uint64_t bits; pb_next_number(&numbers, &bits);) {
        if (values.rank < TN_MAX_RANK)
            values.size[values.rank++] = (int64_t)bits;
        else
            tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s has over %d values", name, TN_MAX_RANK);
    }
    return values;
}

tn_dims tf_shape(const tf_node *n, const char *name) {
    pb_bytes shape = field_bytes(attr_of(n->message, name), ATTR_SHAPE);
    return shape.data ? tf_read_shape(n->s, shape) : unknown_shape(TN_UNKNOWN);
}

tn_dtype tf_dtype(const tf_node *n, const char *name, tn_dtype otherwise) {
    pb_bytes attr = attr_of(n->message, name);
    uint64_t code = pb_last(attr, ATTR_TYPE).bits;
    tn_dtype dtype = attr.data ? tf_dtype_from_code(code) : otherwise;
    if (!dtype) tn_fail(n->s, TN_ERROR_UNSUPPORTED, "%s is %s", name, tf_dtype_name(code));
    return dtype;
}

int tf_choice(const tf_node *n, const char *name, const char *choices) {
    return choice_among(n->s, name, tf_string(n, name, NULL), choices);
}

tn_tensor *tf_index(const tf_node *n, int input) {
    return n->given[input].wide ? n->given[input].wide : cast_to(n->s, n->inputs[input], TN_I64);
}

tn_tensor *tf_index_vector(const tf_node *n, int input) {
    tn_tensor *t = tf_index(n, input);
    if (tn_ndim(t) != 1) t = tn_reshape(n->s, t, TN_DIMS(-1));
    return tf_ensure_shape(n->s, t, unknown_shape(1));
}

bool tf_known_ints(const tf_node *n, int input, tn_dims *values) {
    values->rank = read_known(n->s, n->inputs[input], input, values->size, TN_I64, 0, TN_MAX_RANK);
    return values->rank >= 0;
}

bool tf_known_int(const tf_node *n, int input, int64_t *value) {
    return read_known(n->s, n->inputs[input], input, value, TN_I64, 1, 1) == 1;
}

bool tf_known_axis(const tf_node *n, int input, int rank, int *axis) {
    int64_t value;
    if (!tf_known_int(n, input, &value)) return false;
    int wrapped = tn_wrap_dim(n->s, value, rank == TN_UNKNOWN ? TN_MAX_RANK : rank);
    *axis = rank == TN_UNKNOWN ? (int)value : wrapped;
    return wrapped >= 0;
}

void tf_give(tf_node *n, tn_tensor *result) {
    n->outputs[0] = cast_to(n->s, result, tn_dtype_of(n->inputs[0]));
}

void tf_give_sizes(tf_node *n, int output, tn_tensor *sizes, tn_dtype dtype) {
    n->results[output] =
        (tf_value){.tensor = cast_to(n->s, sizes, dtype), .wide = dtype == TN_I32 ? sizes : NULL};
}

tn_tensor *zeros_sized(tn_scope *s, tn_dtype dtype, tn_tensor *sizes) {
    return APPLY(s, "expand", tn_scalar(s, 0, dtype), sizes);
}

/* A binary search, unrolled: each step settles one bit of every count. */
tn_tensor *count_below(tn_scope *s, tn_tensor *bounds, tn_tensor *values, bool counts_equal) {
    tn_tensor *count = zeros_sized(s, TN_I64, tn_shape_tensor(s, values));
    int64_t size = tn_numel(bounds), step = 1;
    while (step <= size / 2) step *= 2;
    for (; size > 0 && step > 0; step /= 2) {
        tn_tensor *more = tn_minimum(s, tn_add(s, count, tn_int(s, step)), tn_int(s, size));
        tn_tensor *bound = APPLY(s, "index_select", bounds, tn_sub(s, more, tn_int(s, 1)));
        count = counts_equal ? tn_where(s, tn_lt(s, values, bound), count, more)
                             : tn_where(s, tn_lt(s, bound, values), more, count);
    }
    return count;
}
