/* What the printing files share: growing text, and reading the elements that are shown. */
#ifndef TENON_LIB_API_PRINT_PRINT_H
#define TENON_LIB_API_PRINT_PRINT_H

#include <tenon/plugin.h>

/* Text on its way to a string or, if `file` is set, to a stream. Errors wait in the scope. */
typedef struct printer {
    tn_scope *s;
    FILE *file;
    char *data;
    size_t length;
    size_t capacity;
    int64_t column;
} printer;

void printer_add(printer *out, const char *text);
void printer_repeat(printer *out, char character, int64_t count);
void printer_format(printer *out, const char *format, ...) TN_PRINTF(2, 3); /* short, no reals */

/* Each ends a printer and frees its memory. */
const char *printer_to_string(printer *out);
tn_status printer_to_file(printer *out);

enum { PRINT_MAX_PRECISION = 100 };

/* Room for the 309 digits of the largest double, and the longest fraction. */
typedef struct number_text {
    char text[PRINT_MAX_PRECISION + 340];
} number_text;

/* printf's conversion 'f', 'e' or 'g' as the C locale has it; any NaN is "nan". */
void print_real(number_text *out, double value, char conversion, int precision);

/* An element in the widest dtype of its kind. */
typedef union element {
    double real;
    int64_t integer;
    uint64_t natural;
} element;

/* TN_F64, TN_I64 or TN_U64: the member of `element` that holds this dtype exactly. */
tn_dtype element_dtype(tn_dtype dtype);

/* An integer in decimal, or a bool as Python spells it. */
void print_integer(number_text *out, element value, tn_dtype dtype);

/* Fails unless `t` is a tensor with elements that can be read. */
tn_status elements_check(tn_scope *s, const char *call, tn_tensor *t);

/* Copies the view of `t` that has these sizes and strides, and starts `offset` elements after its
 * first, into `out` as `dtype` (of eight bytes). `rank` may be over TN_MAX_RANK. */
tn_status elements_read(tn_scope *s, tn_tensor *t, int rank, const int64_t *sizes,
                        const int64_t *strides, int64_t offset, tn_dtype dtype, element *out);

/* `t` itself or, since sub-byte elements have no strided views, a wider copy. */
tn_tensor *elements_addressable(tn_scope *s, tn_tensor *t);

#endif
