/* In-place calls and views, turned into new values as PyTorch's functionalisation does it.
 *
 * The recording's own tracking of writes would do, but it needs a copy for every clone and for
 * every in-place result, and those would keep layers from fusing with what follows them. */
#include "plugins/pytorch/ops/ops.h"

typedef enum sharing { IS_VIEW, IS_COPY, CANNOT_TELL } sharing;

/* The view that the cell is of its base, taken of `base` instead. */
static tn_tensor *view_again(aten_importer *importer, const aten_cell *cell, tn_tensor *base,
                             const aten_promise *promises) {
    aten_call again = *cell->maker;
    again.importer = importer;
    again.s = importer->s;
    again.x = base;
    again.promises = promises;
    aten_value *result = aten_translate(&again);
    if (result->kind == ATEN_LIST) result = aten_item(result, cell->place);
    return result->cell ? result->cell->tensor : NULL;
}

/* Takes the views of a real tensor. A size that is not known becomes `stand_in`, unless that is
 * TN_UNKNOWN too. */
static tn_tensor *lay_out(aten_importer *trial, aten_cell *cell, int64_t stand_in,
                          aten_cell **root) {
    enum { MOST_ELEMENTS = 1 << 28 };
    if (cell->base) {
        tn_tensor *base = lay_out(trial, cell->base, stand_in, root);
        tn_tensor *view = base ? view_again(trial, cell, base, NULL) : NULL;
        if (cell->may_be_copy && !tn_shares_storage(view, base)) *root = cell;
        return view;
    }
    tn_dims shape = tn_shape(cell->tensor);
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == TN_UNKNOWN) shape.size[i] = stand_in;
    int64_t count = tn_dims_product(&shape);
    *root = cell;
    if (!cell->is_row_major || count < 0 || count > MOST_ELEMENTS) return NULL;
    return tn_empty_host(trial->s, TN_U8, shape);
}

static tn_tensor *try_layout(aten_importer *importer, aten_cell *cell, int64_t stand_in,
                             aten_cell **root) {
    tn_scope *s = tn_scope_new(importer->eager);
    aten_importer trial = {.s = s, .eager = s, .arena = {.s = s}, .table = importer->table};
    tn_tensor *layout = lay_out(&trial, cell, stand_in, root);
    layout = layout && aten_ok(&trial) ? tn_keep(importer->s, layout) : NULL;
    if (tn_scope_status(s) == TN_ERROR_MEMORY)
        tn_fail(importer->s, TN_ERROR_MEMORY, "%s", tn_scope_message(s));
    importer->call_count += cell->depth;
    tn_scope_free(s);
    return layout;
}

tn_tensor *aten_layout(aten_importer *importer, aten_cell *cell, aten_cell **root) {
    return try_layout(importer, cell, TN_UNKNOWN, root);
}

/* Decides whether a reshape shares its base's memory, and parts the two if it does not. As in
 * PyTorch's tracing, a symbolic size counts as larger than 1. */
static sharing decide(aten_importer *importer, aten_cell *cell) {
    enum { ANY_SIZE = 12 };
    aten_cell *root;
    if (!cell->may_be_copy) return IS_VIEW;
    if (!try_layout(importer, cell, ANY_SIZE, &root)) return CANNOT_TELL;
    cell->may_be_copy = false;
    if (root != cell) return IS_VIEW;
    cell->base = NULL;
    cell->is_row_major = true;
    return IS_COPY;
}

static void refuse_doubt(tn_scope *s) {
    tn_fail(s, TN_ERROR_UNSUPPORTED,
            "the program writes to a tensor or its reshape and then reads the other, and the file "
            "does not tell whether the reshape is a copy");
}

static tn_tensor *current(aten_importer *importer, aten_cell *cell) {
    if (cell->is_in_doubt) refuse_doubt(importer->s);
    if (!cell->base) return cell->tensor;
    const aten_cell *root = cell->base;
    while (root->base) root = root->base;
    if (!aten_ok(importer) || (cell->version == root->version && !root->is_in_doubt))
        return cell->tensor;

    /* A copy is not touched by what has happened to its original. */
    sharing shares = decide(importer, cell);
    if (shares == CANNOT_TELL) refuse_doubt(importer->s);
    if (shares != IS_VIEW) return cell->tensor;
    tn_tensor *base = current(importer, cell->base);
    if (cell->version == cell->base->version) return cell->tensor;
    importer->call_count++;
    cell->version = cell->base->version;
    tn_tensor *fresh = view_again(importer, cell, base, cell->maker->promises);
    if (fresh) cell->tensor = fresh;
    return fresh;
}

tn_tensor *aten_read(aten_importer *importer, const aten_value *value) {
    if (value->kind == ATEN_TENSOR) return current(importer, value->cell);
    if (aten_is_number(value)) return aten_scalar(importer->s, value, TN_DTYPE_DEFAULT);
    tn_fail(importer->s, TN_ERROR_FORMAT, "expected a tensor, not %s", aten_kind_name(value));
    return NULL;
}

/* The base with `part` in the place of the view. */
static tn_tensor *put_back(aten_importer *importer, const aten_cell *cell, tn_tensor *base,
                           tn_tensor *part) {
    tn_scope *s = importer->s;
    const aten_op *op = cell->maker->op;
    if (op->put_back) {
        aten_call again = *cell->maker;
        again.s = s;
        again.x = base;
        return op->put_back(&again, part);
    }
    if (op->flags & ATEN_KEEPS_ORDER) return reshape_as(s, part, base);

    /* The same view of the elements' places says where each goes. */
    return with_values_at(s, base, view_again(importer, cell, places_in(s, base), NULL), part);
}

void aten_write(aten_importer *importer, aten_cell *cell, tn_tensor *t) {
    current(importer, cell);
    if (cell->is_complex || (cell->base && cell->base->is_complex))
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED, "writing to a complex tensor is not supported");
    if (cell->is_shared)
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED,
                "the program writes to a tensor that a branch may have passed on");
    if (!t || !aten_ok(importer)) return;
    importer->write_count++;
    importer->call_count++;
    if (cell->base && decide(importer, cell) == CANNOT_TELL) {
        for (aten_cell *above = cell->base; above; above = above->base) above->is_in_doubt = true;
        cell->base = NULL;
        cell->may_be_copy = false;
    }
    if (cell->base) {
        tn_tensor *base = current(importer, cell->base);
        aten_write(importer, cell->base, put_back(importer, cell, base, t));
    }
    cell->tensor = t;
    cell->version = cell->base ? cell->base->version : cell->version + 1;
}
