/* What a translator sees: one TensorFlow node, with tensors for its inputs.
 *
 * A translator is ordinary calls on the node's scope. Errors stay in that scope, and the importer
 * adds the node's name. Where a translator needs a rank or a value that is not known while
 * recording, it calls tf_defer and returns; it is then called again when a plan is made and, if it
 * defers there too, on every run (see <tenon/late.h>). */
#ifndef TENON_PLUGINS_SAVEDMODEL_NODE_H
#define TENON_PLUGINS_SAVEDMODEL_NODE_H

#include "plugins/savedmodel/proto.h"

/* What flows along an edge: a tensor, a resource, or the lack of either.
 *
 * A tensor may come with other forms of itself. All are recorded; a reader takes the one that suits
 * it, and planning drops the rest. */
typedef struct tf_value {
    tn_tensor *tensor;
    tn_tensor *channels_first; /* see layout.c */
    tn_tensor *unpadded;       /* channels first, before `pads` put zeros round it */
    tn_tensor *pads;           /* i64: for each spatial dimension the begins, then the ends */
    tn_tensor *wide;           /* i32 sizes as i64, of which a recording can know a part */
    tn_tensor *rows;           /* a list that was cut from this tensor */
    bool is_rectified;         /* no element is negative */

    tn_tensor *pairs; /* with a lack: complex numbers as [..., (real, imaginary)] */
    struct tf_resource *resource;
    const char *lack; /* why it cannot be computed, which is an error if an output needs it */
} tf_value;

/* The lists of a node have at least this many entries, whatever the counts. */
enum { TF_FIXED_SLOTS = 6 };

typedef struct tf_node {
    tn_scope *s;
    const char *op;
    pb_bytes message;
    const void *data;   /* from the translator's table entry */
    tn_tensor **inputs; /* variables have been read; TN_NONE past the count */
    int input_count;
    tn_tensor **outputs; /* the first `output_count` must be set, here or in `results` */
    int output_count;
    tf_value *given; /* the same two lists, with all their forms */
    tf_value *results;

    const struct tf_node_def *def; /* NULL when deferred */
    struct tf_frame *frame;        /* likewise */
} tf_node;

enum {
    /* It gets `given` alone, with resources and lacks as they are. */
    TF_TAKES_VALUES = 1,
    /* It broadcasts its inputs to one output, so it may be given them in any layout. */
    TF_ELEMENTWISE = 2,
    /* It only moves the elements of its first input, or of a list, so it may be given sizes
     * as i64. */
    TF_MOVES = 4,
    /* It reads any number of inputs past the least. */
    TF_VARIADIC = 8
};

/* A family is a file in ops/ with an array of these, ended by {0}, and a line in families.def. */
typedef struct tf_translator {
    const char *op;
    void (*translate)(tf_node *n);
    int least_inputs;
    uint32_t flags;
    const void *data;
    const char *outputs; /* their names, separated by spaces, if there are several */

    /* Those that it reads, or knows to have no bearing on the result, separated by spaces. The
     * dtypes and numbers of its inputs go without saying. */
    const char *attributes;
} tf_translator;

/* An entry of a family: TRANSLATE("Relu", by_name, 1, .flags = TF_ELEMENTWISE, .data = "relu"). */
#define TRANSLATE(name, function, ...)                                                             \
    { .op = name, .translate = function, .least_inputs = __VA_ARGS__ }

#define FAMILY(name) extern const tf_translator tf_##name##_translators[];
#include "plugins/savedmodel/ops/families.def"
#undef FAMILY

/* For a node whose operator is one of the model's functions, as TensorFlow 1 calls them. */
extern const tf_translator tf_direct_call;

/* NULL if there is none. */
const tf_translator *tf_find_translator(const char *op);

/* Gives a node whose counts are set its lists. */
bool tf_open_node(import_arena *arena, tf_node *n);

/* Fails, naming it, on an attribute or an input that the translator would pass over. */
bool tf_check_node(const tf_node *n, const tf_translator *translator);

/* Calls the translator, once `given` is filled, and leaves every output in `results`. */
void tf_apply(tf_node *n, const tf_translator *translator);

static inline bool tf_failed(const tf_node *n) { return !succeeded(n->s); }

/* Attributes. Files may leave out those at their default, so `otherwise` must be TensorFlow's. */
int64_t tf_int(const tf_node *n, const char *name, int64_t otherwise);
bool tf_bool(const tf_node *n, const char *name, bool otherwise);
double tf_float(const tf_node *n, const char *name, double otherwise);
const char *tf_string(const tf_node *n, const char *name, const char *otherwise);
tn_dims tf_ints(const tf_node *n, const char *name);  /* empty if missing */
tn_dims tf_shape(const tf_node *n, const char *name); /* of unknown rank if missing */

/* Fails on a dtype that tenon lacks. */
tn_dtype tf_dtype(const tf_node *n, const char *name, tn_dtype otherwise);

/* The position of a string among `choices`, which are separated by spaces, the default first. */
int tf_choice(const tf_node *n, const char *name, const char *choices);

/* An input as i64; and the same as a vector, for one that may be a scalar. */
tn_tensor *tf_index(const tf_node *n, int input);
tn_tensor *tf_index_vector(const tf_node *n, int input);

/* The elements of an input, if they are known by now. False after a failure too, when tf_defer does
 * nothing. An axis is counted from the front if `rank` is known. */
bool tf_known_ints(const tf_node *n, int input, tn_dims *values);
bool tf_known_int(const tf_node *n, int input, int64_t *value);
bool tf_known_axis(const tf_node *n, int input, int rank, int *axis);

/* Sets the first output to `result`, in the dtype of the first input. */
void tf_give(tf_node *n, tn_tensor *result);

/* Sets an output to i64 `sizes`, in `dtype`. */
void tf_give_sizes(tf_node *n, int output, tn_tensor *sizes, tn_dtype dtype);

/* Records the node as late-bound, saying what is known of its outputs: for tf_defer_as, of the
 * first `count`, with the last standing for any others. tf_defer describes them all by the first
 * input's dtype and this rank, which may be TN_UNKNOWN. */
void tf_defer_as(tf_node *n, const tn_promise *results, int count);
void tf_defer(tf_node *n, int rank);

/* Fails the run with this message unless all the conditions hold. */
void tf_require(const tf_node *n, tn_tensor *conditions, const char *message);

/* `x`, which is from now on known to have this shape, and fails the run if it has not. */
tn_tensor *tf_ensure_shape(tn_scope *s, tn_tensor *x, tn_dims shape);

/* Whether the attribute data_format puts the channels last, as it does by default. */
bool tf_has_channels_last(const tf_node *n);

/* An input of this rank with its last dimension moved to place 1; and the reverse for the first
 * output. With `is_last` false, they move nothing. */
tn_tensor *tf_image(const tf_node *n, int input, int rank, bool is_last);
void tf_give_image(tf_node *n, tn_tensor *image, bool is_last);

/* The channels-first form of an input, if it has one of its own rank; else NULL. */
tn_tensor *tf_channels_first(const tf_node *n, int input);

/* Where dimension `dim`, counted from the front, lies in that form. */
static inline int64_t channels_first_dim(int64_t dim, int rank) {
    return dim == 0 ? 0 : dim == rank - 1 ? 1 : dim + 1;
}

/* Calls an elementwise translator on channels-first forms. False if no input has one. */
bool tf_apply_channels_first(tf_node *n, const tf_translator *translator);

/* For each of `values`, how many of the sorted vector `bounds`, of known size, are below it or,
 * with `counts_equal`, not above it. */
tn_tensor *count_below(tn_scope *s, tn_tensor *bounds, tn_tensor *values, bool counts_equal);

/* A tensor of zeros whose sizes are an i64 vector. */
tn_tensor *zeros_sized(tn_scope *s, tn_dtype dtype, tn_tensor *sizes);

#endif
