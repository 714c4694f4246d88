/* The views of a part of a tensor, and the copies that put a part back. */
#include "plugins/pytorch/ops/ops.h"

static int dim_of(aten_call *c) {
    aten_identity(c);
    if (tn_ndim(c->x) == TN_UNKNOWN) return arg_axis(c, "dim");
    return arg_dim(c, "dim", tn_ndim(c->x) - c->is_complex);
}

static bool is_whole(const aten_call *c) {
    return (!has_arg(c, "start") || arg_is(c, "start", 0)) && arg_is(c, "step", 1) &&
           (!has_arg(c, "end") || arg_is(c, "end", (double)INT64_MAX));
}

static tn_tensor *slice_along(aten_call *c, tn_tensor *x, int64_t dim) {
    tn_scope *s = c->s;
    return tn_apply(s, "slice",
                    INPUTS(x, VECTOR(s, arg_size(c, "start", 0)),
                           VECTOR(s, arg_size(c, "end", INT64_MAX)),
                           VECTOR(s, arg_size(c, "step", 1))),
                    ATTRS(tn_attr_ints("dims", &dim, 1)));
}

static tn_tensor *slice(aten_call *c) {
    int dim = dim_of(c);
    return is_whole(c) ? c->x : slice_along(c, c->x, dim);
}

/* `x` with `part` along `dim` from `start`, which is in range and may count from the end. */
static tn_tensor *with_run(tn_scope *s, tn_tensor *x, int dim, tn_tensor *start, tn_tensor *part) {
    tn_tensor *from = tn_int(s, 0), *end = tn_int(s, INT64_MAX);
    tn_tensor *rest = slice_between(s, x, dim, start, end);
    tn_tensor *pieces[] = {slice_between(s, x, dim, from, start), part,
                           slice_between(s, rest, dim, size_of(s, part, dim), end)};
    int first = tn_size(pieces[0], dim) == 0, count = 3 - first - (tn_size(pieces[2], dim) == 0);
    return count == 1 ? part : tn_cat(s, pieces + first, count, dim);
}

static tn_tensor *slice_back(aten_call *c, tn_tensor *part) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    if (is_whole(c)) return part;
    if (arg_is(c, "step", 1)) return with_run(s, c->x, dim, arg_size(c, "start", 0), part);
    tn_tensor *places = slice_along(c, count_to(s, size_of(s, c->x, dim)), 0);
    return tn_index_copy(s, c->x, dim, places, part);
}

static tn_tensor *select_at(aten_call *c) {
    return tn_apply(c->s, "select", INPUTS(c->x, arg_size(c, "index", 0)),
                    ATTRS(tn_attr_int("dim", dim_of(c))));
}

static tn_tensor *select_back(aten_call *c, tn_tensor *part) {
    int dim = dim_of(c);
    return with_run(c->s, c->x, dim, arg_size(c, "index", 0), tn_unsqueeze(c->s, part, dim));
}

static tn_tensor *narrow(aten_call *c) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    tn_tensor *start = arg_size(c, "start", 0), *length = arg_size(c, "length", 0);
    if (!arg(c, "start")->tensor && arg(c, "start")->real >= 0)
        return slice_between(s, c->x, dim, start, tn_add(s, start, length));
    tn_tensor *rest = slice_between(s, c->x, dim, start, tn_int(s, INT64_MAX));
    return slice_between(s, rest, dim, tn_int(s, 0), length);
}

static tn_tensor *narrow_back(aten_call *c, tn_tensor *part) {
    return with_run(c->s, c->x, dim_of(c), arg_size(c, "start", 0), part);
}

static tn_tensor *unfold(aten_call *c) {
    return tn_unfold(c->s, c->x, arg_axis(c, "dimension"), arg_int(c, "size"), arg_int(c, "step"));
}

static tn_tensor *diagonal_of(aten_call *c, tn_tensor *x) {
    return tn_diagonal(c->s, x, arg_int(c, "offset"), arg_axis(c, "dim1"), arg_axis(c, "dim2"));
}

static tn_tensor *diagonal(aten_call *c) { return diagonal_of(c, c->x); }

static tn_tensor *diagonal_back(aten_call *c, tn_tensor *part) {
    return with_values_at(c->s, c->x, diagonal_of(c, places_in(c->s, c->x)), part);
}

static tn_tensor *diag_embed(aten_call *c) {
    return tn_diag_embed(c->s, c->x, arg_int(c, "offset"), arg_axis(c, "dim1"),
                         arg_axis(c, "dim2"));
}

static tn_tensor *diag(aten_call *c) { return tn_diag(c->s, c->x, arg_int(c, "diagonal")); }

/* slice_scatter and its kin. */
static tn_tensor *scatter_view(aten_call *c) {
    return c->op->put_back(c, cast_to(c->s, arg_tensor(c, "src"), tn_dtype_of(c->x)));
}

/* How many pieces there are, where a size decides that: as many as the program takes. */
static int piece_count(aten_call *c, tn_tensor *count) {
    int64_t known = c->result_count;
    if (read_known(c->s, count, 0, &known, TN_I64, 1, 1) < 0 && known)
        aten_check(c->importer, tn_eq(c->s, count, tn_int(c->s, known)),
                   "a size gives another number of pieces than the program takes");
    else if (tn_known_value(c->s, count) == TN_NONE)
        tn_fail(c->s, TN_ERROR_STATE, "the number of pieces must be known");
    if (known >= 0 && known <= ATEN_MAX_RESULTS) return (int)known;
    tn_fail(c->s, TN_ERROR_UNSUPPORTED, "there would be over %d pieces", ATEN_MAX_RESULTS);
    return 0;
}

static void add_piece(aten_call *c, tn_tensor *piece) {
    aten_append(c->importer, c->result, aten_tensor(c->importer, piece));
    c->importer->call_count++;
}

static tn_tensor *divide_up(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return tn_neg(s, tn_floor_divide(s, tn_neg(s, a), b));
}

static tn_tensor *even_pieces(aten_call *c, int dim, tn_tensor *size, int count) {
    tn_scope *s = c->s;
    c->result = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++)
        add_piece(c, slice_between(s, c->x, dim, tn_mul(s, size, tn_int(s, i)),
                                   tn_mul(s, size, tn_int(s, i + 1))));
    return NULL;
}

static tn_tensor *split_evenly(aten_call *c) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    tn_tensor *size = arg_size(c, "split_size", 1), *one = tn_int(s, 1);
    tn_tensor *count = divide_up(s, size_of(s, c->x, dim), tn_maximum(s, size, one));
    return even_pieces(c, dim, size, piece_count(c, tn_maximum(s, count, one)));
}

static tn_tensor *chunk(aten_call *c) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    int64_t chunks = arg_int(c, "chunks");
    tn_tensor *total = size_of(s, c->x, dim), *size = divide_up(s, total, tn_int(s, chunks));
    if (chunks < 1) tn_fail(s, TN_ERROR_ARGUMENT, "the number of chunks must be positive");
    if (!c->result_count && chunks <= ATEN_MAX_RESULTS) c->result_count = (int)chunks;
    tn_tensor *count = tn_size(c->x, dim) ? divide_up(s, total, size) : tn_int(s, chunks);
    return even_pieces(c, dim, size, piece_count(c, count));
}

static tn_tensor *split_with_sizes(aten_call *c) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    const aten_value *sizes = arg(c, "sizes");
    tn_tensor *start = tn_int(s, 0);
    c->result = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i < sizes->count && tn_scope_status(s) == TN_OK; i++) {
        tn_tensor *end = tn_add(s, start, aten_scalar(s, sizes->items[i], TN_I64));
        add_piece(c, slice_between(s, c->x, dim, start, end));
        start = end;
    }
    aten_check(c->importer, tn_eq(s, start, size_of(s, c->x, dim)),
               "the sizes of a split do not add up to the tensor's");
    return NULL;
}

static tn_tensor *tensor_split(aten_call *c) {
    tn_scope *s = c->s;
    int dim = dim_of(c);
    const aten_value *cuts = arg(c, "cuts");
    tn_tensor *total = size_of(s, c->x, dim), *start = tn_int(s, 0);
    tn_tensor *count =
        cuts->kind == ATEN_LIST ? tn_int(s, cuts->count + 1) : arg_size(c, "cuts", 1);
    int pieces = piece_count(c, count);
    c->result = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i < pieces && tn_scope_status(s) == TN_OK; i++) {
        tn_tensor *end = total, *made = tn_int(s, i + 1);
        if (cuts->kind != ATEN_LIST)
            end = tn_add(s, tn_mul(s, tn_floor_divide(s, total, count), made),
                         tn_minimum(s, tn_remainder(s, total, count), made));
        else if (i < cuts->count)
            end = aten_scalar(s, cuts->items[i], TN_I64);
        add_piece(c, slice_between(s, c->x, dim, start, end));
        start = end;
    }
    return NULL;
}

static tn_tensor *unbind(aten_call *c) {
    int dim = dim_of(c), count = piece_count(c, size_of(c->s, c->x, dim));
    c->result = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i < count; i++) add_piece(c, tn_select(c->s, c->x, dim, i));
    return NULL;
}

#define PART (ATEN_VIEW | ATEN_COMPLEX)
#define RANGE " dim:i=0 start:i? end:i? step:i=1"
#define DIAGONAL " offset:i=0 dim1:i=0 dim2:i=1"

const aten_op aten_slicing_ops[] = {
    OP("slice", "self" RANGE, slice, PART | ATEN_ANY_RANK, .put_back = slice_back),
    OP("slice_scatter", "self src" RANGE, scatter_view, .put_back = slice_back),
    OP("select", "self dim:i index:i", select_at, PART | ATEN_ANY_RANK, .put_back = select_back),
    OP("select_scatter", "self src dim:i index:i", scatter_view, .put_back = select_back),
    OP("narrow", "self dim:i start:x length:i", narrow, PART, .put_back = narrow_back),
    OP("unfold", "self dimension:i size:i step:i", unfold, ATEN_VIEW),
    OP("diagonal", "self" DIAGONAL, diagonal, ATEN_VIEW, .put_back = diagonal_back),
    OP("linalg_diagonal", "A offset:i=0 dim1:i=-2 dim2:i=-1", diagonal, ATEN_VIEW,
       .put_back = diagonal_back),
    OP("diagonal_scatter", "self src" DIAGONAL, scatter_view, .put_back = diagonal_back),
    OP("diag_embed", "self offset:i=0 dim1:i=-2 dim2:i=-1", diag_embed),
    OP("diag", "self diagonal:i=0", diag),
    OP("trace", "self", aten_unary, .unary = tn_trace),
    OP("split unsafe_split", "self split_size:i dim:i=0", split_evenly, PART),
    OP("split split_with_sizes unsafe_split_with_sizes", "self sizes:l dim:i=0", split_with_sizes,
       PART),
    OP("chunk unsafe_chunk", "self chunks:i dim:i=0", chunk, PART),
    OP("tensor_split", "self cuts:l dim:i=0", tensor_split, PART),
    OP("unbind", "self dim:i=0", unbind, PART),
    END_OF_OPS};
