/* The text of Python's print(tensor). */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/api/print/print.h"

enum { INDENT = sizeof "tensor(" - 1 };

/* The elements that are shown, and the one way in which they are all written. */
typedef struct layout {
    tn_print_options options; /* with the defaults filled in */
    tn_dtype dtype;
    tn_dims shown;
    bool elided[TN_MAX_RANK]; /* the dimension has "..." in its middle */
    element *values;          /* row-major, in the shape `shown` */
    bool is_real;
    bool whole; /* every real is a whole number, and is written as "3." */
    bool scientific;
    int64_t width;
} layout;

static int64_t or_default(int64_t given, int64_t otherwise) {
    if (given == 0) return otherwise;
    return given == TN_PRINT_ZERO ? 0 : given;
}

static tn_status settle_options(tn_scope *s, const tn_print_options *given, tn_print_options *out) {
    *out = (tn_print_options){0};
    if (given && given->size < offsetof(tn_print_options, precision))
        return tn_fail(s, TN_ERROR_ARGUMENT, "print: set `size` to sizeof(tn_print_options)");
    if (given) memcpy(out, given, given->size < sizeof *out ? given->size : sizeof *out);
    out->threshold = out->full ? INT64_MAX : or_default(out->threshold, 1000);
    out->precision = or_default(out->precision, 4);
    out->edge_items = or_default(out->edge_items, 3);
    out->line_width = or_default(out->line_width, 80);
    if (out->precision < 0 || out->precision > PRINT_MAX_PRECISION)
        return tn_fail(s, TN_ERROR_ARGUMENT, "print: the precision is %d, and must be 0 to %d",
                       out->precision, PRINT_MAX_PRECISION);
    if (out->threshold < 0 || out->edge_items < 0 || out->line_width < 0)
        return tn_fail(s, TN_ERROR_ARGUMENT,
                       "print: the threshold, edge items and line width must not be negative");
    if ((unsigned)out->notation > TN_NOTATION_FIXED)
        return tn_fail(s, TN_ERROR_ARGUMENT, "print: %d is no notation", (int)out->notation);
    return tn_scope_status(s);
}

/* The two ends of an elided dimension are one view: [2, edge], with a long first stride. */
static tn_status read_shown(tn_scope *s, tn_tensor *t, layout *l) {
    t = elements_addressable(s, t);
    tn_dims shape = tn_shape(t), steps = tn_strides(t);
    int64_t edge = l->options.edge_items, sizes[2 * TN_MAX_RANK], strides[2 * TN_MAX_RANK];
    int rank = 0;
    l->shown = shape;
    for (int i = 0; i < shape.rank; i++) {
        l->elided[i] = tn_numel(t) > l->options.threshold && shape.size[i] > 2 * edge;
        if (l->elided[i]) {
            l->shown.size[i] = 2 * edge;
            sizes[rank] = 2;
            strides[rank++] = (shape.size[i] - edge) * steps.size[i];
        }
        sizes[rank] = l->elided[i] ? edge : shape.size[i];
        strides[rank++] = steps.size[i];
    }
    int64_t count = tn_dims_product(&l->shown);
    l->values = count > 0 ? tn_scope_alloc(s, (size_t)count, sizeof *l->values) : NULL;
    if (!l->values) return tn_scope_status(s);
    return elements_read(s, t, rank, sizes, strides, 0, element_dtype(l->dtype), l->values);
}

static void spell(const layout *l, element value, number_text *out) {
    if (!l->is_real) {
        print_integer(out, value, l->dtype);
    } else if (l->scientific || !l->whole) {
        print_real(out, value.real, l->scientific ? 'e' : 'f', l->options.precision);
    } else {
        print_real(out, value.real, 'f', 0);
        if (isfinite(value.real)) memcpy(out->text + strlen(out->text), ".", 2);
    }
}

/* Zeros, infinities and NaN have no say in the notation or the width. */
static bool has_a_say(const layout *l, element value) {
    return !l->is_real || (isfinite(value.real) && value.real != 0);
}

static void choose_style(layout *l) {
    int64_t count = tn_dims_product(&l->shown);
    double least = INFINITY, most = 0;
    l->is_real = element_dtype(l->dtype) == TN_F64;
    l->whole = true;
    for (int64_t i = 0; i < count && l->is_real; i++) {
        if (!has_a_say(l, l->values[i])) continue;
        double magnitude = fabs(l->values[i].real);
        least = fmin(least, magnitude);
        most = fmax(most, magnitude);
        l->whole = l->whole && magnitude == ceil(magnitude);
    }
    if (l->options.notation == TN_NOTATION_AUTO)
        l->scientific = most > 0 && (most / least > 1000 || most > 1e8 || least < 1e-4);
    else
        l->scientific = most > 0 && l->options.notation == TN_NOTATION_SCIENTIFIC;

    l->width = 1;
    for (int64_t i = 0; i < count; i++) {
        if (!has_a_say(l, l->values[i])) continue;
        number_text number;
        spell(l, l->values[i], &number);
        int64_t length = (int64_t)strlen(number.text);
        if (length > l->width) l->width = length;
    }
}

static void write_element(printer *out, const layout *l, element value) {
    number_text number;
    spell(l, value, &number);
    printer_repeat(out, ' ', l->width - (int64_t)strlen(number.text));
    printer_add(out, number.text);
}

/* Writes dimension `dim` and those after it, and gives the first element that is left. */
static const element *write_block(printer *out, const layout *l, int dim, const element *next) {
    if (dim == l->shown.rank) {
        write_element(out, l, *next);
        return next + 1;
    }
    int inner_rank = l->shown.rank - dim - 1;
    int64_t indent = INDENT + dim, items = l->shown.size[dim] + l->elided[dim];
    int64_t per_line = inner_rank ? 1 : (l->options.line_width - indent) / (l->width + 2);
    if (per_line < 1) per_line = 1;
    printer_add(out, "[");
    for (int64_t i = 0; i < items && tn_scope_status(out->s) == TN_OK; i++) {
        if (i % per_line != 0) {
            printer_add(out, ", ");
        } else if (i > 0) {
            printer_add(out, ",");
            printer_repeat(out, '\n', inner_rank ? inner_rank : 1);
            printer_repeat(out, ' ', indent + 1);
        }
        if (l->elided[dim] && i == items / 2)
            printer_add(out, inner_rank || items == 1 ? "..." : " ...");
        else
            next = write_block(out, l, dim + 1, next);
    }
    printer_add(out, "]");
    return next;
}

/* `used` is the length of the line as PyTorch counts it, which at first is two too many. */
static void write_suffix(printer *out, const layout *l, int64_t *used, const char *name,
                         const char *value) {
    int64_t length = (int64_t)(strlen(name) + strlen(value));
    if (*used + length + 2 > l->options.line_width) {
        printer_add(out, ",\n");
        printer_repeat(out, ' ', INDENT);
        *used = INDENT + length;
    } else {
        printer_add(out, ", ");
        *used += length + 2;
    }
    printer_add(out, name);
    printer_add(out, value);
}

/* "(2, 3)", "(2,)" or "()". */
static tn_dims_string python_tuple(const tn_dims *shape) {
    if (shape->rank < 0) return (tn_dims_string){"?"};
    tn_dims_string tuple = tn_dims_text(shape);
    size_t last = strlen(tuple.text) - 1;
    tuple.text[0] = '(';
    snprintf(tuple.text + last, sizeof tuple.text - last, "%s", shape->rank == 1 ? ",)" : ")");
    return tuple;
}

static const char *python_dtype(tn_dtype dtype) {
    switch (dtype) {
    case TN_I8: return "int8";
    case TN_I16: return "int16";
    case TN_I32: return "int32";
    case TN_I64: return "int64";
    case TN_U8: return "uint8";
    case TN_U16: return "uint16";
    case TN_U32: return "uint32";
    case TN_U64: return "uint64";
    case TN_F16: return "float16";
    case TN_BF16: return "bfloat16";
    case TN_F32: return "float32";
    case TN_F64: return "float64";
    case TN_F8_E4M3FN: return "float8_e4m3fn";
    case TN_F8_E4M3FNUZ: return "float8_e4m3fnuz";
    case TN_F8_E5M2: return "float8_e5m2";
    case TN_F8_E5M2FNUZ: return "float8_e5m2fnuz";
    case TN_F8_E8M0: return "float8_e8m0fnu";
    case TN_F4_E2M1: return "float4_e2m1fn";
    case TN_I4: return "int4";
    case TN_U4: return "uint4";
    case TN_I2: return "int2";
    case TN_U2: return "uint2";
    default: return tn_dtype_name(dtype);
    }
}

static void write_suffixes(printer *out, const layout *l, tn_tensor *t, bool has_values) {
    int64_t used = out->column + 2;
    const char *device = tn_device_of(t);
    if (device && strcmp(device, "cpu") != 0) {
        const char *usual = tn_scope_device(out->s);
        char quoted[128];
        snprintf(quoted, sizeof quoted, "'%s'", device);
        if (usual && strcmp(device, usual) != 0) write_suffix(out, l, &used, "device=", quoted);
    }
    tn_dims shape = tn_shape(t);
    if (has_values ? l->options.edge_items == 0 : shape.rank != 1 || tn_is_symbolic(t))
        write_suffix(out, l, &used, "size=", python_tuple(&shape).text);
    bool evident =
        l->dtype == TN_F32 || (has_values && (l->dtype == TN_I64 || l->dtype == TN_BOOL));
    if (!evident) write_suffix(out, l, &used, "dtype=torch.", python_dtype(l->dtype));
    if (tn_grad_fn_name(t)) {
        char bracketed[160];
        snprintf(bracketed, sizeof bracketed, "<%s>", tn_grad_fn_name(t));
        write_suffix(out, l, &used, "grad_fn=", bracketed);
    } else if (tn_requires_grad(t)) {
        write_suffix(out, l, &used, "requires_grad=", "True");
    }
}

static void write_tensor(printer *out, tn_tensor *t, const tn_print_options *options) {
    uint64_t mark = tn_mark(out->s);
    layout l = {.options = *options, .dtype = tn_dtype_of(t)};
    bool has_values = !tn_is_symbolic(t) && tn_numel(t) > 0;
    if (!has_values) {
        printer_add(out, tn_is_symbolic(t) ? "tensor(..." : "tensor([]");
    } else if (read_shown(out->s, t, &l) == TN_OK) {
        choose_style(&l);
        printer_add(out, "tensor(");
        write_block(out, &l, 0, l.values);
    }
    write_suffixes(out, &l, t, has_values);
    printer_add(out, ")");
    tn_drop_since(out->s, mark, NULL);
}

static void write_value(printer *out, tn_tensor *t, const tn_print_options *given) {
    tn_print_options options;
    if (settle_options(out->s, given, &options) != TN_OK) return;
    if (!t) {
        tn_fail(out->s, TN_ERROR_ARGUMENT, "print: the tensor is NULL");
    } else if (t == TN_NONE) {
        printer_add(out, "None");
    } else if (!tn_is_sequence(t)) {
        write_tensor(out, t, &options);
    } else if (tn_is_symbolic(t)) {
        printer_add(out, "[...]");
    } else {
        printer_add(out, "[");
        for (int64_t i = 0; i < tn_sequence_length(t); i++) {
            tn_tensor *item = tn_sequence_item(out->s, t, i);
            if (!item) return;
            if (i > 0) printer_add(out, ", ");
            out->column = 0; /* Python lays each item out alone */
            write_tensor(out, item, &options);
            tn_drop(out->s, item);
        }
        printer_add(out, "]");
    }
}

tn_status tn_print(tn_scope *s, tn_tensor *t) { return tn_fprint(s, stdout, t, NULL); }

tn_status tn_fprint(tn_scope *s, FILE *file, tn_tensor *t, const tn_print_options *options) {
    if (!file) return tn_fail(s, TN_ERROR_ARGUMENT, "print: the file is NULL");
    printer out = {.s = s, .file = file};
    write_value(&out, t, options);
    return printer_to_file(&out);
}

const char *tn_tensor_text(tn_scope *s, tn_tensor *t, const tn_print_options *options) {
    printer out = {.s = s};
    write_value(&out, t, options);
    return printer_to_string(&out);
}
