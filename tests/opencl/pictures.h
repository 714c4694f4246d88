/* For tests of the kernels on pictures: holding a backend's calls against `reference`, with the
 * input in each layout, eagerly and in a plan. */
#ifndef TENON_TESTS_OPENCL_PICTURES_H
#define TENON_TESTS_OPENCL_PICTURES_H

#include "tests/core/plans.h"
#include "tests/opencl/support.h"

/* Other tensors are made in `maker`, so that they are constants of a recording. */
typedef tn_tensor *picture_calls(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *context);

typedef enum layout {
    PLANAR,
    CHANNELS_LAST,
    MISALIGNED, /* channels last, one element into its storage */
    CROPPED,    /* channels last, with gaps after each row and each pixel */
    LAYOUT_COUNT
} layout;

static inline tn_tensor *laid_out(tn_scope *s, tn_tensor *x, layout form) {
    if (form == PLANAR) return x;
    tn_tensor *last = tn_movedim(s, x, 1, -1), *room;
    tn_dims shape = tn_shape(last);
    if (form == CROPPED) {
        shape.size[shape.rank - 1] += 8;
        shape.size[shape.rank - 2] += 1;
        room = tn_zeros(s, tn_dtype_of(x), shape);
        for (int d = -2; d < 0; d++) room = tn_narrow(s, room, d, 0, tn_size(last, d));
    } else {
        room = tn_zeros(s, tn_dtype_of(x), TN_DIMS(tn_numel(x) + 1));
        room = tn_reshape(s, tn_narrow(s, room, 0, form == MISALIGNED, tn_numel(x)), shape);
    }
    tn_copy_(s, room, last);
    return tn_movedim(s, room, -1, 1);
}

typedef struct picture_case {
    const char *backend;
    picture_calls *calls;
    const void *context;
    tn_dtype dtype;
    tn_dims shape;
} picture_case;

/* A plan's input is read where it lies in its first run, and a replay comes by its third. */
static inline double picture_error(const picture_case *c, layout form, bool plans) {
    tn_scope *host = scope_on("cpu"), *s = scope_on(c->backend);
    tn_scope_set_backends(host, "reference");
    tn_tensor *expected = c->calls(host, host, sample(host, 1, c->dtype, c->shape), c->context);
    tn_tensor *x = laid_out(s, sample(s, 1, c->dtype, c->shape), form);
    tn_plan *plan = NULL;
    if (plans) {
        tn_scope *r = tn_record(s);
        tn_tensor *y = c->calls(r, host, tn_input(r, "x", c->dtype, c->shape, 0), c->context);
        plan = tn_plan_new(s, graph_of(s, r, y), NULL);
    }
    double worst = 0;
    for (int run = 0; run < (plans && form == PLANAR ? 3 : 1); run++) {
        tn_tensor *y = plans ? run_one(s, plan, x) : c->calls(s, s, x, c->context);
        const double error = relative_error(s, y, expected);
        if (error > worst) worst = error;
    }
    if (tn_scope_status(s) || tn_scope_status(host))
        tap_note("%s%s", tn_scope_message(s), tn_scope_message(host));
    tn_scope_free(s);
    tn_scope_free(host);
    return worst;
}

/* Halves may be rounded a few times on the way. */
static inline bool picture_agrees(const picture_case *c, layout form, bool plans) {
    const double tolerance = c->dtype == TN_F16 ? 0x1p-9 : c->dtype == TN_BF16 ? 0x1p-6 : 1e-5;
    const double error = picture_error(c, form, plans);
    if (error <= tolerance) return true;
    tap_note("%s %s in layout %d, %s: the error is %g, and not under %g", tn_dtype_name(c->dtype),
             tn_dims_text(&c->shape).text, form, plans ? "in a plan" : "eagerly", error, tolerance);
    return false;
}

/* Each layout has kernels of its own, which OpenCL is slow to compile and oclgrind to run. */
static bool has_one_layout, is_small;

static inline bool agrees_in_all_layouts(const picture_case *c) {
    if (has_one_layout) return picture_agrees(c, CHANNELS_LAST, true);
    bool all = true;
    for (layout form = PLANAR; form < LAYOUT_COUNT; form++) {
        all &= picture_agrees(c, form, false);
        all &= picture_agrees(c, form, true);
    }
    return all;
}

/* The arguments are BACKEND DTYPE..., or none for opencl and f32 in one layout. With --small before
 * them, there are fewer and smaller cases, in one layout. */
static inline int picture_main(int count, char **words,
                               void (*check)(const char *backend, tn_dtype dtype)) {
    is_small = count > 1 && strcmp(words[1], "--small") == 0;
    has_one_layout = is_small || count == 1;
    if (count == 1 + is_small) {
        require_opencl();
        check("opencl", TN_F32);
    }
    for (int i = 2 + is_small; i < count; i++)
        check(words[1 + is_small], tn_dtype_from_name(words[i]));
    return tap_done();
}

#endif
