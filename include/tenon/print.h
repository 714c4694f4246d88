/* Tensors as text: Python's print(tensor), a line for debugging, and statistics.
 *
 * All of these take any dtype, layout and device, and ignore the locale. The forms that write add a
 * newline and fail if the stream does. The forms that give a string add none; `s` owns it. */
#ifndef TENON_PRINT_H
#define TENON_PRINT_H

#include <stdio.h>

#include <tenon/base.h>

TN_BEGIN_DECLS

/* Since 0 in an option means its default, this asks for a real zero. */
#define TN_PRINT_ZERO (-1)

typedef enum tn_notation {
    TN_NOTATION_AUTO = 0,
    TN_NOTATION_SCIENTIFIC = 1,
    TN_NOTATION_FIXED = 2
} tn_notation;

/* As torch.set_printoptions has them, but for one call. */
typedef struct tn_print_options {
    size_t size;
    int64_t threshold;  /* more elements than this are summarised (1000) */
    int32_t precision;  /* digits after the point (4), at most 100 */
    int32_t edge_items; /* what a summary keeps at each end of a dimension (3) */
    int32_t line_width; /* (80) */
    tn_notation notation;
    bool full; /* never summarise */
} tn_print_options;

/* The text of Python's print(tensor). A summary reads only the elements that it shows. The device
 * is named if it is neither `cpu` nor the scope's. A symbolic tensor shows its size, a sequence is
 * a list, and TN_NONE is "None". `options` may be NULL. */
TN_API tn_status tn_print(tn_scope *s, tn_tensor *t);
TN_API tn_status tn_fprint(tn_scope *s, FILE *file, tn_tensor *t, const tn_print_options *options);
TN_API const char *tn_tensor_text(tn_scope *s, tn_tensor *t, const tn_print_options *options);

/* One line: "weights: f32 [2, 3] on cpu at 0x55d0c0: 1, 2.5, 3, 4, 5, 6". It has the strides of a
 * tensor that is not contiguous, and at most eight values. `label` may be NULL. */
TN_API tn_status tn_print_debug(tn_scope *s, const char *label, tn_tensor *t);
TN_API const char *tn_debug_text(tn_scope *s, const char *label, tn_tensor *t);

/* The four figures are of the finite elements, and NaN where there are too few. */
typedef struct tn_statistics {
    size_t size;
    double min;
    double max;
    double mean;
    double std; /* with Bessel's correction, as torch.std */
    int64_t count;
    int64_t nan_count;
    int64_t infinity_count;
} tn_statistics;

/* Reads the tensor piece by piece, so it may be larger than memory. Set `size` before the call.
 * Fails for what has no elements of its own: a symbolic tensor, a sequence, TN_NONE. */
TN_API tn_status tn_get_statistics(tn_scope *s, tn_tensor *t, tn_statistics *statistics);

/* One line: "min 1, max 6, mean 3.5, std 1.87083, 0 NaN, 0 infinite". */
TN_API tn_status tn_print_statistics(tn_scope *s, tn_tensor *t);
TN_API const char *tn_statistics_text(tn_scope *s, tn_tensor *t);

TN_END_DECLS

#endif
