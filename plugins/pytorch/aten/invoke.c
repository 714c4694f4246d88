/* One call of an ATen operator: its arguments, its translation, and what its results alias. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

/* Fixes what a tensor, or each in a list, holds at the call. */
static void snapshot(aten_importer *importer, aten_value *value, char type) {
    if (value->kind == ATEN_TENSOR) value->tensor = aten_read(importer, value);
    if (value->kind != ATEN_LIST || (type != 'v' && type != 'l')) return;
    aten_value original = *value;
    *value = (aten_value){.kind = ATEN_LIST};
    for (int i = 0; i < original.count && aten_ok(importer); i++) {
        aten_value *item = original.items[i];
        if (item->kind == ATEN_TENSOR) {
            item = aten_new(importer, ATEN_TENSOR);
            if (!aten_ok(importer)) return;
            item->cell = original.items[i]->cell;
            item->tensor = aten_read(importer, item);
        }
        aten_append(importer, value, item);
    }
    importer->call_count += original.count / 64;
}

typedef bool value_test(const aten_value *value);

static bool any_argument(const aten_call *c, value_test *test) {
    for (int i = 0; i < c->parameter_count; i++) {
        const aten_parameter *p = &c->parameters[i];
        if (test(&p->value)) return true;
        for (int j = 0; strchr("lv", p->type) && j < p->value.count; j++)
            if (test(p->value.items[j])) return true;
    }
    return false;
}

static bool lacks_rank(const aten_value *value) { return tn_ndim(value->tensor) == TN_UNKNOWN; }

static bool is_complex(const aten_value *value) { return value->cell && value->cell->is_complex; }

static bool has_other_order(const aten_value *value) {
    return value->cell && !value->cell->is_row_major;
}

static bool is_open(const aten_value *value) {
    return value->tensor && (value->kind != ATEN_TENSOR || !knows_shape(value->tensor));
}

/* A graph has no algebra of sizes, so the file may know one that the graph has lost. */
static tn_tensor *with_promised_sizes(tn_scope *s, tn_tensor *t, const tn_dims *promised) {
    tn_dims sizes = {.rank = tn_ndim(t)};
    bool learns = false;
    for (int i = 0; i < promised->rank; i++) {
        if (tn_size(t, i) != TN_UNKNOWN || promised->size[i] <= 0) continue;
        sizes.size[i] = promised->size[i];
        learns = true;
    }
    if (!learns) return t;
    return tn_apply(s, "reshape", INPUTS(t, tn_ints(s, sizes.size, sizes.rank)),
                    ATTRS(tn_attr_int("zero_copies", 1)));
}

static void keep_promise(aten_call *c, aten_cell *cell, const aten_promise *promise) {
    tn_dims shape = tn_shape(cell->tensor);
    if (!promise->dtype || cell->is_complex || shape.rank == TN_UNKNOWN) return;
    bool fits = shape.rank == promise->sizes.rank;
    for (int i = 0; fits && i < shape.rank; i++)
        fits = shape.size[i] < 0 || promise->sizes.size[i] < 0 ||
               shape.size[i] == promise->sizes.size[i];
    if (!fits) {
        tn_dims said = aten_promised_shape(promise);
        tn_fail(c->s, TN_ERROR_FORMAT, "its result is %s, and the file says %s",
                tn_dims_text(&shape).text, tn_dims_text(&said).text);
        return;
    }
    tn_tensor *t = cast_to(c->s, cell->tensor, promise->dtype);
    t = with_promised_sizes(c->s, t, &promise->sizes);
    if (t) cell->tensor = t;
    cell->sizes = &promise->sizes;
}

static aten_value *result_at(aten_value *result, int place) {
    return result->kind == ATEN_LIST ? aten_item(result, place) : place ? aten_none() : result;
}

static int result_count(const aten_value *result) {
    return result->kind == ATEN_LIST ? result->count : 1;
}

static bool may_defer(const aten_call *c) {
    tn_status status = tn_scope_status(c->s);
    if (status != TN_ERROR_STATE && status != TN_ERROR_SHAPE) return false;
    for (int i = 0; c->promises && i < c->result_count; i++)
        if (!c->promises[i].dtype) return false;
    return c->promises && tn_is_recording(c->s) && !any_argument(c, is_complex) &&
           (any_argument(c, is_open) || any_argument(c, lacks_rank));
}

aten_value *aten_translate(aten_call *c) {
    aten_importer *importer = c->importer;
    if (!aten_ok(importer)) return aten_none();
    c->result = NULL;
    if (!(c->op->flags & (ATEN_ANY_RANK | ATEN_ELEMENTWISE)) && any_argument(c, lacks_rank))
        tn_fail(c->s, TN_ERROR_STATE, "the number of dimensions must be known");
    if (!(c->op->flags & ATEN_COMPLEX) && any_argument(c, is_complex))
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "it is not supported for complex tensors");
    tn_tensor *t = aten_ok(importer) ? aten_recompose(c) : NULL;
    if (!t && aten_ok(importer)) t = c->op->translate(c);
    aten_value *result = c->result ? c->result : aten_tensor(importer, t);
    if (may_defer(c)) {
        tn_scope_clear_error(c->s);
        result = aten_defer(c);
    }
    for (int i = 0; i < result_count(result) && aten_ok(importer); i++) {
        aten_cell *cell = result_at(result, i)->cell;
        if (!cell) continue;
        cell->is_complex = c->is_complex;
        if (c->promises && i < c->result_count) keep_promise(c, cell, &c->promises[i]);
    }
    return aten_ok(importer) ? result : aten_none();
}

static void link_result(aten_call *c, aten_cell *cell, int place, bool is_view) {
    unsigned flags = c->op->flags;
    aten_cell *base = c->parameters[0].value.cell;
    cell->maker = c;
    cell->place = place;
    if (flags & ATEN_ELEMENTWISE) cell->is_row_major = !any_argument(c, has_other_order);
    if (is_view && base) {
        cell->base = base;
        cell->version = base->version;
        cell->depth = base->depth + 1;
        cell->may_be_copy = flags & ATEN_MAY_COPY && !base->is_row_major;
        cell->is_row_major = flags & ATEN_KEEPS_ORDER && base->is_row_major;
    }
    if (cell->depth > ATEN_MAX_VIEW_DEPTH)
        tn_fail(c->s, TN_ERROR_FORMAT, "views of views nest over %d deep", ATEN_MAX_VIEW_DEPTH);
    if (c->promises && place < c->result_count && c->promises[place].is_row_major)
        cell->is_row_major = true;
}

/* What an in-place call leaves in its first argument. */
static aten_value *update(aten_call *c, aten_value *self, const aten_value *result) {
    if (!self->cell || !result->cell) {
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "only a tensor can be changed in place");
    } else if (c->op->flags & (ATEN_VIEW | ATEN_MAY_BE_SELF) && result->cell->tensor == c->x) {
        return self;
    } else if (c->op->flags & ATEN_VIEW) {
        self->cell = result->cell; /* unsqueeze_ and its kin change no element */
    } else {
        aten_write(c->importer, self->cell, cast_to(c->s, result->cell->tensor, tn_dtype_of(c->x)));
    }
    return self;
}

static aten_value *invoke(aten_importer *importer, aten_request request) {
    /* An `out` tensor takes the result, as in an in-place call. */
    const aten_argument *out =
        request.argument_count ? &request.arguments[request.argument_count - 1] : NULL;
    if (out && (strcmp(out->name, "out") != 0 || !out->value->cell)) out = NULL;
    if (out) request.argument_count--;

    aten_call *c = arena_allocate(&importer->arena, 1, sizeof *c);
    if (!c) return aten_none();
    *c = (aten_call){importer, importer->s, .promises = request.promises,
                     .result_count = request.result_count};
    aten_form form = aten_bind(c, &request);
    for (int i = 0; i < c->parameter_count; i++)
        snapshot(importer, &c->parameters[i].value, c->parameters[i].type);
    if (!aten_ok(importer)) return aten_none();
    aten_cell *first = c->parameters[0].value.cell;
    c->x = first ? c->parameters[0].value.tensor : NULL;

    aten_value *result = aten_translate(c);
    bool is_self = c->op->flags & ATEN_MAY_BE_SELF && form != ATEN_COPYING && !c->copies;
    if (is_self && result->cell && result->cell->tensor == c->x) {
        result->cell = first;
    } else {
        for (int i = 0; i < result_count(result); i++)
            if (result_at(result, i)->cell)
                link_result(c, result_at(result, i)->cell, i,
                            c->op->flags & ATEN_VIEW && form != ATEN_COPYING);
    }
    if (out && result->cell) {
        tn_tensor *old = aten_read(importer, out->value), *t = result->cell->tensor;
        aten_write(importer, out->value->cell, cast_to(c->s, t, tn_dtype_of(old)));
        return out->value;
    }
    if (form != ATEN_IN_PLACE || !request.argument_count || !aten_ok(importer)) return result;
    return update(c, request.arguments[0].value, result);
}

aten_value *aten_invoke(aten_importer *importer, const aten_request *request) {
    if (++importer->call_count > ATEN_MAX_CALLS)
        tn_fail(importer->s, TN_ERROR_FORMAT, "the program makes over %d calls", ATEN_MAX_CALLS);
    if (!aten_ok(importer)) return aten_none();
    aten_value *result = invoke(importer, *request);
    if (aten_ok(importer)) return result;
    tn_fail_context(importer->s, "%s%s", strstr(request->name, "::") ? "" : "aten::",
                    excerpt_of(request->name, strlen(request->name)).text);
    return aten_none();
}
