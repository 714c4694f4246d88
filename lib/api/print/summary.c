/* A tensor in one line: the debugging line, and statistics. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/api/print/print.h"

enum { FIRST_VALUES = 8, PIECE = 1 << 15, DIGITS = 6 };

static void write_first_values(printer *out, tn_tensor *t) {
    uint64_t mark = tn_mark(out->s);
    tn_dtype dtype = tn_dtype_of(t), wide = element_dtype(dtype);
    t = elements_addressable(out->s, t);
    tn_dims shape = tn_shape(t), strides = tn_strides(t);
    for (int64_t i = 0; i < FIRST_VALUES && i < tn_numel(t); i++) {
        int64_t offset = 0, rest = i;
        for (int dim = shape.rank - 1; dim >= 0; dim--) {
            offset += rest % shape.size[dim] * strides.size[dim];
            rest /= shape.size[dim];
        }
        element value;
        number_text number;
        if (elements_read(out->s, t, 0, shape.size, strides.size, offset, wide, &value) != TN_OK)
            break;
        if (wide == TN_F64)
            print_real(&number, value.real, 'g', DIGITS);
        else
            print_integer(&number, value, dtype);
        printer_format(out, "%s %s", i ? "," : ":", number.text);
    }
    if (tn_numel(t) > FIRST_VALUES) printer_add(out, ", ...");
    tn_drop_since(out->s, mark, NULL);
}

static void write_debug(printer *out, const char *label, tn_tensor *t) {
    if (label && *label) {
        printer_add(out, label);
        printer_add(out, ": ");
    }
    const char *dtype = tn_dtype_name(tn_dtype_of(t));
    tn_dims shape = tn_shape(t), strides = tn_strides(t);
    if (!t) {
        tn_fail(out->s, TN_ERROR_ARGUMENT, "print: the tensor is NULL");
    } else if (t == TN_NONE) {
        printer_add(out, "None");
    } else if (tn_is_sequence(t) && tn_is_symbolic(t)) {
        printer_format(out, "a sequence of %s tensors, symbolic", dtype);
    } else if (tn_is_sequence(t)) {
        printer_format(out, "a sequence of %" PRId64 " %s tensors", tn_sequence_length(t), dtype);
    } else if (tn_is_symbolic(t)) {
        printer_format(out, "%s %s, symbolic", dtype, tn_dims_text(&shape).text);
    } else {
        printer_format(out, "%s %s", dtype, tn_dims_text(&shape).text);
        if (!tn_is_contiguous(t)) printer_format(out, " strides %s", tn_dims_text(&strides).text);
        printer_format(out, " on %s", tn_device_of(t));
        if (tn_data_ptr(t)) printer_format(out, " at %p", tn_data_ptr(t));
        write_first_values(out, t);
    }
}

tn_status tn_print_debug(tn_scope *s, const char *label, tn_tensor *t) {
    printer out = {.s = s, .file = stdout};
    write_debug(&out, label, t);
    return printer_to_file(&out);
}

const char *tn_debug_text(tn_scope *s, const char *label, tn_tensor *t) {
    printer out = {.s = s};
    write_debug(&out, label, t);
    return printer_to_string(&out);
}

/* Statistics so far. The wide type keeps sums of large doubles from overflowing. */
typedef struct tally {
    tn_statistics result;
    int64_t finite_count;
    long double mean;
    long double squares; /* of the distances from the mean */
    tn_tensor *tensor;
    element *piece;
} tally;

/* Two passes over the piece, then Chan's rule for joining two samples. */
static void tally_piece(tally *t, int64_t count) {
    long double sum = 0, squares = 0;
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = t->piece[i].real;
        if (isfinite(value)) {
            if (value < t->result.min) t->result.min = value;
            if (value > t->result.max) t->result.max = value;
            sum += value;
            t->piece[finite++].real = value;
        } else {
            ++*(isnan(value) ? &t->result.nan_count : &t->result.infinity_count);
        }
    }
    if (finite == 0) return;
    long double mean = sum / finite, shift = mean - t->mean;
    for (int64_t i = 0; i < finite; i++)
        squares += (t->piece[i].real - mean) * (t->piece[i].real - mean);
    long double share = (long double)finite / (t->finite_count + finite);
    t->squares += squares + shift * shift * t->finite_count * share;
    t->mean += shift * share;
    t->finite_count += finite;
}

/* Halves the outermost dimension until the part fits in one piece. */
static void tally_part(tn_scope *s, tally *t, tn_dims shape, const int64_t *strides,
                       int64_t offset) {
    int64_t count = tn_dims_product(&shape);
    if (count == 0 || tn_scope_status(s) != TN_OK) return;
    if (count <= PIECE) {
        if (elements_read(s, t->tensor, shape.rank, shape.size, strides, offset, TN_F64,
                          t->piece) == TN_OK)
            tally_piece(t, count);
        return;
    }
    int dim = -1;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] > 1 && (dim < 0 || strides[i] > strides[dim])) dim = i;
    int64_t size = shape.size[dim], half = size / 2;
    shape.size[dim] = half;
    tally_part(s, t, shape, strides, offset);
    shape.size[dim] = size - half;
    tally_part(s, t, shape, strides, offset + half * strides[dim]);
}

tn_status tn_get_statistics(tn_scope *s, tn_tensor *t, tn_statistics *statistics) {
    if (elements_check(s, "statistics", t) != TN_OK) return tn_scope_status(s);
    if (!statistics || statistics->size < sizeof *statistics)
        return tn_fail(s, TN_ERROR_ARGUMENT, "statistics: set `size` to sizeof(tn_statistics)");
    uint64_t mark = tn_mark(s);
    tally all = {.result = {statistics->size, INFINITY, -INFINITY, NAN, NAN, tn_numel(t), 0, 0}};
    all.tensor = elements_addressable(s, t);
    all.piece = tn_scope_alloc(s, tn_numel(t) < PIECE ? tn_numel(t) + 1 : PIECE, sizeof(element));
    tn_dims strides = tn_strides(all.tensor);
    tally_part(s, &all, tn_shape(t), strides.size, 0);
    tn_drop_since(s, mark, NULL);

    if (all.finite_count == 0) all.result.min = all.result.max = NAN;
    if (all.finite_count > 0) all.result.mean = (double)all.mean;
    if (all.finite_count > 1) all.result.std = (double)sqrtl(all.squares / (all.finite_count - 1));
    if (tn_scope_status(s) == TN_OK) *statistics = all.result;
    return tn_scope_status(s);
}

static void write_statistics(printer *out, tn_tensor *t) {
    tn_statistics found = {.size = sizeof found};
    if (tn_get_statistics(out->s, t, &found) != TN_OK) return;
    const char *const names[] = {"min", "max", "mean", "std"};
    const double figures[] = {found.min, found.max, found.mean, found.std};
    for (int i = 0; i < 4; i++) {
        bool whole = i < 2 && element_dtype(tn_dtype_of(t)) != TN_F64;
        number_text number;
        print_real(&number, figures[i], 'g', whole ? 16 : DIGITS);
        printer_format(out, "%s %s, ", names[i], number.text);
    }
    printer_format(out, "%" PRId64 " NaN, %" PRId64 " infinite", found.nan_count,
                   found.infinity_count);
}

tn_status tn_print_statistics(tn_scope *s, tn_tensor *t) {
    printer out = {.s = s, .file = stdout};
    write_statistics(&out, t);
    return printer_to_file(&out);
}

const char *tn_statistics_text(tn_scope *s, tn_tensor *t) {
    printer out = {.s = s};
    write_statistics(&out, t);
    return printer_to_string(&out);
}
