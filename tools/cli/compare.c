/* tenon compare: whether two files hold the same tensors, within a tolerance. */
#include <inttypes.h>
#include <math.h>

#include "tools/cli/diverge.h"
#include "tools/cli/files.h"
#include "tools/cli/model.h"

enum { PIECE = 1 << 16 };

static const cli_flag flags[] = {
    {"--rtol", "X", "relative tolerance (f32 and f64 1e-5, f16 1e-3, bf16 1.6e-2, integers 0)",
     NULL},
    {"--atol", "X", "absolute tolerance (f32 and f64 1e-8, narrower floats 1e-5, integers 0)",
     NULL},
    {0}};

/* Negative where the dtypes are to decide. */
typedef struct tolerance {
    double relative;
    double absolute;
} tolerance;

typedef struct findings {
    tolerance allowed;
    int64_t seen;
    int64_t differing;
    long double largest; /* difference; infinite where just one side is NaN */
    int64_t place;       /* of it, in row-major order; among those that differ, if any do */
    long double values[2];
    long double *pieces[2]; /* wide enough for every dtype, 64-bit integers included */
    void *elements;
} findings;

static bool is_exact(tn_dtype dtype) {
    return tn_dtype_in(dtype, TN_DTYPES_INTEGER | TN_DTYPE_BIT(TN_BOOL)) ||
           (dtype >= TN_I4 && dtype <= TN_U2);
}

static tolerance usual_tolerance(tn_dtype dtype) {
    if (is_exact(dtype)) return (tolerance){0, 0};
    if (dtype == TN_F32 || dtype == TN_F64) return (tolerance){1e-5, 1e-8};
    return (tolerance){dtype == TN_F16 ? 1e-3 : 1.6e-2, 1e-5};
}

static void read_piece(tn_scope *s, tn_tensor *t, void *elements, long double *to) {
    tn_dtype dtype = tn_dtype_of(t) == TN_I64 || tn_dtype_of(t) == TN_U64 ? tn_dtype_of(t) : TN_F64;
    int64_t count = tn_to_host(s, t, elements, PIECE * sizeof(double), dtype) ? 0 : tn_numel(t);
    for (int64_t i = 0; i < count; i++)
        to[i] = dtype == TN_I64   ? (long double)((int64_t *)elements)[i]
                : dtype == TN_U64 ? (long double)((uint64_t *)elements)[i]
                                  : (long double)((double *)elements)[i];
}

static void compare_element(findings *f, long double a, long double b) {
    long double difference = fabsl(a - b);
    bool differs =
        !isfinite(difference) || difference > f->allowed.absolute + f->allowed.relative * fabsl(b);
    if (isnan(difference)) difference = INFINITY;
    f->differing += differs;
    if (differs ? f->differing == 1 || difference > f->largest
                : !f->differing && difference > f->largest) {
        f->largest = difference;
        f->place = f->seen;
        f->values[0] = a;
        f->values[1] = b;
    }
}

/* Halves the tensors until they fit in a piece, so that mapped files of any size can
 * be compared. */
static void compare_part(tn_scope *s, findings *f, tn_tensor *a, tn_tensor *b) {
    int64_t count = tn_numel(a);
    if (count <= PIECE) {
        read_piece(s, a, f->elements, f->pieces[0]);
        read_piece(s, b, f->elements, f->pieces[1]);
        for (int64_t i = 0; i < count; i++, f->seen++) {
            long double x = f->pieces[0][i], y = f->pieces[1][i];
            if (x != y && !(isnan(x) && isnan(y))) compare_element(f, x, y);
        }
        return;
    }
    uint64_t mark = tn_mark(s);
    int dim = 0;
    while (tn_size(a, dim) == 1) dim++;
    const int64_t bounds[] = {0, tn_size(a, dim) / 2, INT64_MAX};
    for (int i = 0; i < 2; i++)
        compare_part(s, f, tn_slice(s, a, dim, bounds[i], bounds[i + 1], 1),
                     tn_slice(s, b, dim, bounds[i], bounds[i + 1], 1));
    tn_drop_since(s, mark, NULL);
}

static int digits_of(tn_tensor *t) {
    return is_exact(tn_dtype_of(t)) ? 20 : (tn_dtype_of(t) == TN_F64 ? 17 : 9);
}

static void report(const findings *f, tn_tensor *a, tn_tensor *b) {
    if (f->largest == 0) {
        puts("identical");
        return;
    }
    tn_dims place = tn_shape(a);
    int64_t rest = f->place;
    for (int i = place.rank - 1; i >= 0; i--) {
        place.size[i] = rest % tn_size(a, i);
        rest /= tn_size(a, i);
    }
    if (f->differing)
        printf("%" PRId64 " of %" PRId64 " elements differ beyond", f->differing, f->seen);
    else
        fputs("equal within", stdout);
    printf(" rtol %g and atol %g; largest difference %.3Lg at %s: %.*Lg against %.*Lg\n",
           f->allowed.relative, f->allowed.absolute, f->largest, tn_dims_text(&place).text,
           digits_of(a), f->values[0], digits_of(b), f->values[1]);
}

static tn_tensor *sliceable(tn_scope *s, tn_tensor *t) {
    return tn_dtype_bits(tn_dtype_of(t)) < 8 ? tn_to(s, t, TN_F32, NULL) : t;
}

/* Prints one line, and gives whether the two agree. */
static bool compare_tensors(tn_scope *s, const char *name, tn_tensor *a, tn_tensor *b,
                            tolerance given) {
    uint64_t mark = tn_mark(s);
    tn_dims shape = tn_shape(a), other_shape = tn_shape(b);
    bool same_shape = tn_dims_equal(&shape, &other_shape);
    tolerance first = usual_tolerance(tn_dtype_of(a)), second = usual_tolerance(tn_dtype_of(b));
    findings f = {.allowed = given, .elements = tn_scope_alloc(s, PIECE, sizeof(double))};
    if (given.relative < 0) f.allowed.relative = fmax(first.relative, second.relative);
    if (given.absolute < 0) f.allowed.absolute = fmax(first.absolute, second.absolute);
    for (int i = 0; i < 2; i++) f.pieces[i] = tn_scope_alloc(s, PIECE, sizeof(long double));
    if (same_shape && f.pieces[1]) compare_part(s, &f, sliceable(s, a), sliceable(s, b));
    if (tn_scope_status(s) != TN_OK) return false;

    printf("%s%s%s", cli_plain(s, name), *name ? ": " : "", file_describe(s, a));
    if (!same_shape || tn_dtype_of(a) != tn_dtype_of(b)) printf(" against %s", file_describe(s, b));
    fputs(same_shape ? ": " : ": the shapes differ\n", stdout);
    if (same_shape) report(&f, a, b);
    tn_drop_since(s, mark, NULL);
    return same_shape && f.differing == 0;
}

/* Gives how many tensors of `tensors` the other file lacks. */
static int report_unmatched(tn_scope *s, const tn_map *tensors, const tn_map *others,
                            const char *path) {
    int count = 0;
    for (int i = 0; i < tn_map_count(tensors); i++) {
        const char *name = tn_map_name(tensors, i);
        if (tn_map_find(others, name) >= 0) continue;
        printf("%s: only in %s\n", *name ? cli_plain(s, name) : "(no name)", cli_plain(s, path));
        count++;
    }
    return count;
}

static int compare_files(tn_scope *s, cli_arguments *arguments) {
    tolerance given = {cli_real(s, arguments, "--rtol", -1), cli_real(s, arguments, "--atol", -1)};
    if ((cli_value(arguments, "--rtol") && !(given.relative >= 0)) ||
        (cli_value(arguments, "--atol") && !(given.absolute >= 0)))
        return cli_misuse(s, arguments, "a tolerance must not be negative");
    const tn_map *a = file_load(s, arguments, arguments->words[0]);
    const tn_map *b = file_load(s, arguments, arguments->words[1]);
    if (!b) return EXIT_FAILED;
    if (tn_map_count(a) == 1 && tn_map_count(b) == 1)
        return compare_tensors(s, "", tn_map_tensor(a, 0), tn_map_tensor(b, 0), given)
                   ? EXIT_DONE
                   : EXIT_FAILED;

    int differing = 0;
    for (int i = 0; i < tn_map_count(a); i++) {
        int other = tn_map_find(b, tn_map_name(a, i));
        if (other >= 0)
            differing += !compare_tensors(s, tn_map_name(a, i), tn_map_tensor(a, i),
                                          tn_map_tensor(b, other), given);
    }
    if (tn_scope_status(s) != TN_OK) return EXIT_FAILED;
    differing += report_unmatched(s, a, b, arguments->words[0]);
    int extra = report_unmatched(s, b, a, arguments->words[1]), total = tn_map_count(a) + extra;
    printf("%d of %d tensors agree\n", total - differing - extra, total);
    return differing + extra ? EXIT_FAILED : EXIT_DONE;
}

static int compare(tn_scope *s, cli_arguments *arguments) {
    const tn_format_info *format = tn_format_of(s, arguments->words[0]);
    tn_scope_clear_error(s); /* flags may yet say how to read it */
    if (file_is_model(s, arguments, arguments->words[0])) return compare_model(s, arguments);
    if (arguments->word_count == 2) return compare_files(s, arguments);
    if (!format) return compare_model(s, arguments);
    return cli_misuse(s, arguments, "compare needs two files of tensors, or a model");
}

const cli_command compare_command = {
    .name = "compare",
    .synopsis = "A B [--rtol X] [--atol X] | MODEL [[NAME=]FILE...] --backend NAME",
    .summary = "Compare the tensors of two files, or two backends on a model",
    .details =
        "Elements agree if |a - b| <= atol + rtol * |b|, or if both are NaN. Tensors are matched "
        "by\n"
        "name, and two lone ones whatever their names. The exit status is 1 if any disagree.\n\n"
        "A model is run node by node on --backend and on --against, and the first node that "
        "diverges is\n"
        "named. Inputs that are not given are made up.\n",
    .flags = {flags, file_flags, compare_model_flags, model_load_flags, model_input_flags},
    .least_words = 1,
    .most_words = -1,
    .run = compare,
};
