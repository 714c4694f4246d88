/* Puts trials and their values into words. */
#include "conformance/experiment.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 12, SHOWN_LITERALS = 8, SHOWN_ARGUMENTS = 6 };

static const char *const layout_names[LAYOUT_COUNT] = {
    "contiguous",  "at an offset", "transposed", "channels last", "with gaps after its rows",
    "with step 2", "expanded"};

static const char *const route_names[] = {
    "called into outputs between guard bytes",
    "called",
    "called in place",
    "called, with uploads into its inputs queued behind it",
    "in a plan",
    "in a plan with constants",
    "in a plan with constants and unknown sizes",
    "differentiated twice, beside finite differences",
    "differentiated",
    "differentiated in a plan",
    "differentiated in a plan whose first size is unknown",
    "differentiated in a plan whose sizes are unknown",
};

void say(report *r, const char *format, ...) {
    va_list list;
    va_start(list, format);
    vsnprintf(r->text + r->length, sizeof r->text - r->length, format, list);
    va_end(list);
    r->length += strlen(r->text + r->length);
}

void describe_element(tn_tensor *t, int64_t index, report *to) {
    tn_dtype dtype = tn_dtype_of(t);
    int bits = tn_dtype_bits(dtype), per_byte = bits < 8 ? 8 / (bits ? bits : 8) : 1;
    if (!t || index >= tn_numel(t)) return;
    const char *at = (const char *)tn_data_ptr(t) + index * bits / 8;
    double reals[8];
    int64_t integer;
    if (dtype == TN_BOOL) {
        say(to, "%d", (unsigned char)*at);
    } else if (tn_dtype_in(dtype, TN_DTYPES_INTEGER)) {
        tn_convert(&integer, TN_I64, at, dtype, 1);
        if (dtype == TN_U64)
            say(to, "%llu", (unsigned long long)integer);
        else
            say(to, "%lld", (long long)integer);
    } else {
        tn_convert(reals, TN_F64, at, dtype, per_byte);
        say(to, "%.*g", bits == 64 ? 17 : bits == 32 ? 9 : 5, reals[index % per_byte]);
    }
}

static void describe_attribute(const tn_attr *attr, report *to) {
    say(to, " %s=", attr->name);
    if (attr->kind == TN_ATTR_INT) say(to, "%lld", (long long)attr->as.integer);
    if (attr->kind == TN_ATTR_FLOAT) say(to, "%g", attr->as.real);
    if (attr->kind == TN_ATTR_STRING) say(to, "%s", attr->as.string);
    for (int i = 0; i < attr->count; i++)
        say(to, "%s%g", i ? "," : "",
            attr->kind == TN_ATTR_INTS ? (double)attr->as.ints[i] : attr->as.floats[i]);
}

static void describe_argument(const argument *a, int64_t n, tn_dtype dtype, report *to) {
    tn_dims shape = shape_with(a, n);
    if (a->given && tn_numel(a->given) > 0 && (a->host || (!a->variable && shape.rank == 0))) {
        for (int64_t i = 0; i < tn_numel(a->given) && i < SHOWN_LITERALS; i++) {
            say(to, i ? "," : shape.rank ? " {" : " (");
            describe_element(a->given, i, to);
        }
        say(to, shape.rank ? "}" : ")");
        return;
    }
    if (!a->reals) {
        say(to, " %s%s", tn_dtype_name(a->dtype ? a->dtype : dtype), tn_dims_text(&shape).text);
        return;
    }
    say(to, shape.rank ? " {" : " (");
    for (int64_t i = 0; i < tn_dims_product(&shape) && i < SHOWN_LITERALS; i++)
        say(to, "%s%g", i ? "," : "", a->reals[i]);
    if (tn_dims_product(&shape) > SHOWN_LITERALS) say(to, ",...");
    say(to, shape.rank ? "}" : ")");
}

void describe_call(const trial *t, tn_dtype dtype, report *to) {
    const recipe *r = t->recipe;
    for (int k = 0; k < r->step_count; k++) {
        const step *call = &r->steps[k];
        say(to, "%s%s", k ? " | " : "", tn_op_name(call->op));
        for (int i = 0; i < call->input_count; i++) {
            source from = call->inputs[i];
            if (from.kind == FROM_NOWHERE) say(to, " -");
            if (from.kind == FROM_STEP) say(to, " %%%d", from.index);
            if (from.kind == FROM_ARGUMENT)
                describe_argument(&r->arguments[from.index], t->n, dtype, to);
        }
        for (int i = 0; i < call->attr_count; i++) describe_attribute(&call->attrs[i], to);
        if (k + 1 < r->step_count && is_exposed(t->exposed, k)) say(to, " (also an output)");
    }
}

void describe_trial(const subject *backend, const trial *t, tn_dtype dtype, report *to) {
    experiment e;
    describe_call(t, dtype, to);
    say(to, ", %s\n", route_names[t->route]);
    experiment_begin(&e, backend, t, dtype, 0, to);
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT)) experiment_consult(&e); /* which may draw anew */
    for (int i = 0, shown = 0; i < t->recipe->argument_count; i++) {
        int64_t count = tn_numel(e.arguments[i]);
        if (t->recipe->arguments[i].reals || shown++ >= SHOWN_ARGUMENTS) continue;
        say(to, "input %d, %s:", i, layout_names[layout_of(t, i)]);
        for (int64_t k = 0; k < count && k < SHOWN_ELEMENTS; k++) {
            say(to, " ");
            describe_element(e.arguments[i], k, to);
        }
        say(to, count > SHOWN_ELEMENTS ? " ...\n" : "\n");
    }
    experiment_end(&e);
}
