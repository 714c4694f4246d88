/* Lays tensors out on the tested device and reads them back. Whole storages are copied and the rest
 * is views, so none of this needs a kernel of the backend. */
#include "conformance/experiment.h"

#include <string.h>

enum {
    POISON = 0xff, /* NaN in every float dtype, so that reading a gap shows in the result */
    GUARD = 0xfd,
    GUARD_ELEMENTS = 128,
    ROW_GAP = 3
};

size_t byte_count(const tn_tensor *t) {
    return ((size_t)tn_numel(t) * (size_t)tn_dtype_bits(tn_dtype_of(t)) + 7) / 8;
}

layout layout_of(const trial *t, int index) {
    const argument *a = &t->recipe->arguments[index];
    if (a->host || a->reals) return LAYOUT_PLAIN;
    const layout l = t->mixed ? (layout)((t->layout + index) % LAYOUT_COUNT) : t->layout;
    return a->matrices && l == LAYOUT_EXPANDED ? LAYOUT_PLAIN : l;
}

/* Views of sub-byte and empty tensors have nothing to show. */
static bool can_be_laid_out(const tn_tensor *t) {
    return tn_dtype_bits(tn_dtype_of(t)) >= 8 && tn_numel(t) > 0;
}

/* One slice of the first dimension that has several. */
static tn_tensor *first_slice(tn_scope *s, tn_tensor *t) {
    for (int d = 0; d < tn_ndim(t); d++)
        if (tn_size(t, d) > 1) return tn_slice(s, t, d, 0, 1, 1);
    return t;
}

tn_tensor *repeated(tn_scope *s, tn_tensor *values) {
    if (!can_be_laid_out(values)) return values;
    return tn_contiguous(s, tn_expand(s, first_slice(s, values), tn_shape(values)));
}

/* How a shape lies in a flat storage. */
typedef struct arrangement {
    tn_dims stored; /* the shape in memory order, gaps included */
    tn_dims back;   /* the permutation that restores the order */
    int64_t start, count, row, step;
} arrangement;

static arrangement arrange(tn_dims shape, layout l, int64_t margin) {
    int last = shape.rank - 1;
    arrangement a = {shape, shape, margin + (l == LAYOUT_OFFSET), 0, 0, 1};
    for (int d = 0; d <= last; d++) {
        int at = d;
        if (l == LAYOUT_TRANSPOSED && last > 0 && d >= last - 1) at = 2 * last - 1 - d;
        if (l == LAYOUT_CHANNELS_LAST && d > 0) at = d == 1 ? last : d - 1;
        a.back.size[d] = at;
        a.stored.size[at] = shape.size[d];
    }
    if (last >= 0) {
        a.row = a.stored.size[last];
        a.step = l == LAYOUT_STEPPED ? 2 : 1;
        a.stored.size[last] = a.row * a.step + (l == LAYOUT_PADDED ? ROW_GAP : 0);
    }
    a.count = tn_dims_product(&a.stored);
    return a;
}

static tn_tensor *view_in(tn_scope *s, tn_tensor *storage, const arrangement *a) {
    tn_tensor *t = tn_view(s, tn_slice(s, storage, 0, a->start, a->start + a->count, 1), a->stored);
    if (a->stored.rank == 0) return t;
    return tn_permute(s, tn_slice(s, t, -1, 0, a->row * a->step, a->step), a->back);
}

/* A flat host tensor of one byte; at an odd address if `skewed`, as weights lie in a file. */
static tn_tensor *filled(tn_scope *s, tn_dtype dtype, int64_t count, int byte, bool skewed) {
    size_t bytes = (size_t)count * (size_t)tn_dtype_bits(dtype) / 8;
    char *memory = tn_alloc_aligned(s, bytes + skewed, 1);
    if (!memory) return NULL;
    memset(memory, dtype == TN_BOOL ? 1 : byte, bytes + skewed);
    tn_blob_options options = {sizeof options, NULL, tn_free, memory, .read_only = skewed};
    tn_tensor *content = tn_from_blob(s, memory, TN_U8, TN_DIMS(bytes + skewed), &options);
    return tn_from_bytes(s, content, skewed, dtype, TN_DIMS(count), NULL);
}

/* Moves the elements of a contiguous host tensor to or from a host view, bit for bit. */
static void exchange(tn_tensor *view, tn_tensor *dense, bool into_view) {
    if (!view || !dense) return;
    size_t element = (size_t)tn_dtype_bits(tn_dtype_of(view)) / 8;
    tn_dims shape = tn_shape(view), strides = tn_strides(view);
    int64_t count = tn_numel(view), index[TN_MAX_RANK] = {0}, at = 0;
    char *spread = tn_data_ptr(view), *packed = tn_data_ptr(dense);
    if (tn_is_contiguous(view)) element *= (size_t)count, count = 1;
    for (int64_t i = 0; i < count; i++, packed += element) {
        char *there = spread + (size_t)at * element;
        memcpy(into_view ? there : packed, into_view ? packed : there, element);
        for (int d = shape.rank - 1; d >= 0; d--) {
            at += strides.size[d];
            if (++index[d] < shape.size[d]) break;
            at -= index[d] * strides.size[d];
            index[d] = 0;
        }
    }
}

static tn_tensor *upload(const experiment *e, tn_tensor *t) {
    tn_scope *s = e->trial->from_host ? e->oracle : e->tested;
    return t ? tn_from_data(s, tn_data_ptr(t), tn_dtype_of(t), tn_shape(t)) : NULL;
}

placed place_input(const experiment *e, tn_tensor *values, layout l, bool constant) {
    tn_scope *s = e->oracle;
    placed p = {l, values, values, values};
    if (l == LAYOUT_PLAIN || !can_be_laid_out(values)) {
        if (!constant) p.view = p.storage = upload(e, values);
        return p;
    }
    tn_tensor *stored = l == LAYOUT_EXPANDED ? tn_contiguous(s, first_slice(s, values)) : values;
    arrangement a = arrange(tn_shape(stored), l, 0);
    p.image = filled(s, tn_dtype_of(values), a.start + a.count, POISON, constant);
    exchange(view_in(s, p.image, &a), stored, true);
    p.storage = constant ? p.image : upload(e, p.image);
    p.view = tn_expand(e->tested, view_in(e->tested, p.storage, &a), tn_shape(values));
    return p;
}

placed place_output(const experiment *e, tn_tensor *model, layout l) {
    placed p = {.layout = l};
    if (!can_be_laid_out(model)) {
        p.view = tn_empty(e->tested, tn_dtype_of(model), tn_shape(model));
        return p;
    }
    arrangement a = arrange(tn_shape(model), l, GUARD_ELEMENTS);
    p.image =
        filled(e->oracle, tn_dtype_of(model), a.start + a.count + GUARD_ELEMENTS, GUARD, false);
    p.storage = upload(e, p.image);
    p.view = view_in(e->tested, p.storage, &a);
    return p;
}

tn_tensor *fetch(const experiment *e, tn_tensor *t) {
    tn_tensor *copy = t ? tn_empty_host(e->oracle, tn_dtype_of(t), tn_shape(t)) : NULL;
    if (!copy) return NULL;
    tn_to_host(e->tested, t, tn_data_ptr(copy), byte_count(copy), tn_dtype_of(t));
    return tn_scope_status(e->tested) == TN_OK ? copy : NULL;
}

tn_tensor *fetch_placed(const experiment *e, const placed *p, int64_t *stray) {
    *stray = 0;
    if (!p->storage) return fetch(e, p->view);
    tn_tensor *now = fetch(e, p->storage);
    tn_tensor *values = tn_empty_host(e->oracle, tn_dtype_of(p->view), tn_shape(p->view));
    if (!now || !values) return NULL;

    /* With the same values written into the first image, nothing else may differ. */
    arrangement a = arrange(tn_shape(p->view), p->layout, GUARD_ELEMENTS);
    exchange(view_in(e->oracle, now, &a), values, false);
    exchange(view_in(e->oracle, p->image, &a), values, true);
    const char *before = tn_data_ptr(p->image), *after = tn_data_ptr(now);
    if (memcmp(before, after, byte_count(now)) == 0) return values;
    int64_t byte = 0;
    while (before[byte] == after[byte]) byte++;
    *stray = byte * 8 / tn_dtype_bits(tn_dtype_of(now)) - a.start;
    return values;
}
