/* Each path of the kernels that reduce, scan, sort, move and factorise, on the smallest ragged
 * shapes that reach it. The conformance kit draws the inputs, and judges against `reference`.
 *
 *   lines [--once] [DEVICE [WORD]]
 *
 * Each call runs in a few dtypes, layouts and kinds of values. With --once, which is cheap enough
 * for oclgrind, only the first call of each quick case runs, and once. WORD picks cases by their
 * text. */
#include <string.h>

#include "conformance/experiment.h"
#include "tests/opencl/support.h"

#define F16 TN_DTYPE_BIT(TN_F16)
#define F32 TN_DTYPE_BIT(TN_F32)
#define F64 TN_DTYPE_BIT(TN_F64)
#define I64 TN_DTYPE_BIT(TN_I64)
#define U8 TN_DTYPE_BIT(TN_U8)
#define SLOW TN_DTYPE_BIT(TN_DTYPE_DEFAULT) /* among a case's dtypes */

static const struct {
    const char *name, *calls;
    tn_dtypes dtypes;
} cases[] = {
    {"rows are reduced in chunks", "sum [5,131] dims=1; amin [3,700] dims=1", F32 | F16 | U8},
    {"columns are reduced side by side", "amax [70,37] dims=0; sum [300,3] dims=0", F32 | U8},
    {"short lines are reduced across", "argmin [300,3] dim=1; mean [2,300] dims=0", F32 | F16},
    {"long lines are reduced in parts", "sum [2,9000] dims=1; amax [2100,5] dims=0", F32 | I64},
    {"an extreme's index is found in parts",
     "argmax [34000]; argmin [34000] last=1; argmax [2100,5] last=1", F32 | U8 | SLOW},
    {"lines of several rows are reduced", "var [40,3,67] dims=0,2; sum [40,3,67] dims=0,2",
     F32 | F16},
    {"statistics take one pass",
     "var [9000]; logsumexp [9000]; nanmean [9000]; var [2100,5] dims=0; vector_norm [9000]", F32},
    {"group_norm reads twice", "group_norm [2,6,9,11]:-2..2 [6]:-2..2 [6]:-2..2 groups=2",
     F32 | F16},
    {"rows and columns are scanned", "cumsum [5,531] dim=1; cummax [70,37] dim=0", F32 | F16 | U8},
    {"long lines are scanned in parts", "cumsum [2,15001] dim=1; cummin [4000,3]",
     F32 | I64 | SLOW},

    {"short lines are sorted many to a tile",
     "sort [50,7]; sort [19,30] dim=0 descending=1; sort [3,1000]", F32 | F16 | I64},
    {"long lines are sorted by radix", "sort [4500] descending=1; sort [2000,2] dim=0",
     F32 | I64 | U8},
    {"ranks are selected within a group",
     "topk [3,2500] (7); topk [2000,2] (1) dim=0 largest=0; kthvalue [2,700] k=300; median "
     "[2,2500]; "
     "median [2,700] skip_nan=1",
     F32 | I64 | U8},
    {"ranks are selected in parts",
     "topk [33000] (2000); topk [33001] (250); topk [40000,2] (3) dim=0; median [33000]",
     F32 | U8 | SLOW},
    {"values are searched for", "searchsorted i8{-7,-1,0,0,1,2,8} [700]", F32},
    {"equal slices are found", "unique [2500]:0..99; unique [70,3]:0..2 sorted=0", F32 | U8},
    {"what is not zero is found", "nonzero [3,50,61]:0..1", F32 | U8},
    {"elements are repeated", "repeat_interleave [700]:0..3", I64},
    {"elements are counted into bins",
     "histc [9000] bins=7; histc [900] bins=5000 min=-1 max=1; bincount [9000]:0..200; "
     "bincount [2500]:0..9 f32[2500]",
     F32 | I64},
    {"boxes are suppressed in rounds",
     "nms [1,300,4]:0..9 [1,2,300] (0.2); nms [2,200,4]:0..9 [2,1,200]:0..1 (0.1) (0.1) (150)",
     F32},

    {"rows are copied from any alignment",
     "copy [5,131]; cat [3,7] [3,50] [3,1] [3,9] dim=1; cat [9] [9] [9] [9] [9] [9] [9] [9]",
     F32 | U8},
    {"tiles are transposed", "copy [2,67,70]; copy [80,64]", F32 | F16 | U8},
    {"dimensions are padded, flipped and cut to triangles",
     "pad [3,5,37] {0,1,3,0,2,40} (1); pad [5,37] {7,3,1,80} mode=reflect; "
     "pad [5,37] {-1,3,6,-2} mode=circular; flip [3,5,37] dims=0,2; tril [2,37,41] (2)",
     F32 | U8},
    {"rows are gathered and scattered",
     "index_select [33,41] i64[21]:0..32; index_put [9,41] [3,41] {3,0,-1} dims=0", F32 | U8},
    {"elements are gathered",
     "gather [5,300] i64[5,270]:0..299 dim=1; index [7,9] i64[300]:0..6 i64[300]:-9..8 dims=0,1",
     F32},
    {"values that meet are combined within a tile",
     "scatter [5,33] i64[5,2100]:0..32 [5,2100] dim=1 reduce=sum; "
     "scatter [33,20] i64[40,20]:0..32 [40,20] reduce=amax",
     F32 | I64},
    {"values that meet are combined in segments",
     "scatter [300] i64[4500]:0..299 [4500] reduce=sum; scatter [3] i64[4500]:1..1 [4500] "
     "reduce=amin; "
     "index_put [5,4,7] [300,7] i64[300]:0..4 i64[300]:0..1 dims=0,1 accumulate=1",
     F32 | I64},

    {"small systems are solved many to a group",
     "solve [50,3,3]:regular [50,3,2]:-2..2; det [50,4,4]:regular; cholesky [9,12,12]:definite",
     F32 | F64},
    {"large systems are solved step by step",
     "inv [2,61,61]:regular; slogdet [83,83]:regular; cholesky [83,83]:definite upper=1; "
     "solve_triangular [5,5]:definite [5,1500]:-2..2; solve_triangular [83,83]:definite "
     "[83,2]:-2..2",
     F32 | SLOW},
    {"small matrices are factorised many to a group",
     "qr [20,6,4]:definite; eigh [20,5,5]:definite; svd [20,4,7]:regular; svd [5,5]:regular "
     "mode=full",
     F32 | F64},
    {"large matrices are factorised step by step",
     "qr [100,7]:definite; svd [100,5]:regular; svd [6,100]:regular mode=values", F32 | SLOW},
    {"distances are taken by tiles", "cdist [2,37,19] [40,19]; cdist [5,3] [7,3] p=3", F32},
    {"short signals are transformed in one pass",
     "fft [5,360,2]:-1..1; rfft [3,101]:-1..1; irfft [3,33,2]:-1..1; stft [700]:-1..1 [64]:0..1 "
     "hop=25",
     F32 | F16},
    {"long signals are transformed in passes",
     "fft [2,2310,2]:-1..1 inverse=1; rfft [2048]:-1..1; irfft [1103,2]:-1..1 odd=1", F32 | SLOW},
};

static const struct {
    layout layout;
    value_kind values;
} trials[] = {{LAYOUT_OFFSET, VALUES_ORDINARY},
              {LAYOUT_TRANSPOSED, VALUES_TIED},
              {LAYOUT_CHANNELS_LAST, VALUES_NAN},
              {LAYOUT_PADDED, VALUES_MINUS_INFINITY}};

/* Gives how many trials proved something, or -1 if one failed. */
static int try_recipe(const subject *device, const recipe *r, tn_dtype dtype, bool once,
                      report *findings) {
    int proven = 0;
    for (size_t i = 0; i < (once ? 1 : sizeof trials / sizeof *trials); i++) {
        const trial t = {r, .tier = TIER_VARIED, .route = i % 2 ? ROUTE_CALL : ROUTE_INTO,
                         .layout = trials[i].layout,
                         .values = r->arguments[0].ranged ? VALUES_ORDINARY : trials[i].values};
        if (!trial_takes(&t, dtype)) continue;
        experiment e;
        experiment_begin(&e, device, &t, dtype, 0, findings);
        const outcome result = experiment_consult(&e) ? experiment_perform(&e) : OUTCOME_INVALID;
        experiment_end(&e);
        proven += result == OUTCOME_NATIVE;
        if (result != OUTCOME_FAILED) continue;
        describe_trial(device, &t, dtype, findings);
        return -1;
    }
    return proven;
}

static void check(tn_scope *s, const subject *device, size_t index, bool once) {
    report findings = {0};
    for (const recipe *r = parse_recipes(s, NULL, cases[index].calls); r;
         r = once ? NULL : r->next) {
        int proven = 0;
        for (tn_dtype dtype = TN_F64; dtype >= TN_BOOL && findings.length == 0; dtype--)
            if (tn_dtype_in(dtype, cases[index].dtypes) && !(once && proven))
                proven += try_recipe(device, r, dtype, once, &findings);
        if (proven == 0 && findings.length == 0) say(&findings, "no kernel ran %s", r->text);
    }
    if (!tap_ok(findings.length == 0 && tn_scope_status(s) == TN_OK, "%s", cases[index].name))
        tap_note("%s%s", findings.text, tn_scope_message(s));
}

/* The gradient of a table of 9 rows, whose `count` lookups all name row 4 or are spread. */
static tn_tensor *table_gradient(tn_scope *s, tn_tensor *of_rows, bool are_equal) {
    const int64_t count = tn_size(of_rows, 0);
    tn_tensor *table = tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(9, 5)));
    tn_tensor *rows = tn_remainder(s, tn_arange(s, 0, (double)count, 1, TN_I64), tn_int(s, 9));
    if (are_equal) rows = tn_full(s, 4, TN_I64, TN_DIMS(count));
    tn_backward(
        s, tn_sum(s, tn_mul(s, tn_index_select(s, table, 0, rows), of_rows), TN_DIMS(), false));
    return tn_grad(s, table);
}

static void test_embedding_gradient(tn_scope *s) {
    tn_tensor *ones = tn_ones(s, TN_F32, TN_DIMS(14000, 5));
    tap_tensor(s, tn_amax(s, table_gradient(s, ones, true), TN_DIMS(1), false), TN_DIMS(9),
               VALUES(0, 0, 0, 0, 14000, 0, 0, 0, 0), 0,
               "equal indices add up in an embedding's gradient");
    tn_tensor *uneven = tn_sin(s, tn_cumsum(s, ones, 0));
    tap_ok(tn_equal(s, table_gradient(s, uneven, false), table_gradient(s, uneven, false)),
           "which has the same bits in every run");
}

static void test_errors(tn_scope *s) {
    tn_tensor *eye = tn_eye(s, 2, 2, TN_F32), *ones = tn_ones(s, TN_F32, TN_DIMS(2, 2));
    tn_tensor *batch = tn_stack(s, (tn_tensor *[]){eye, eye, ones, ones}, 4, 0);
    tn_inv(s, batch);
    tap_failed(s, TN_ERROR_ARGUMENT, "item [2] is singular", "inv names the first singular matrix");
    tn_cholesky(s, batch, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "item [2] is not positive definite", "and cholesky");
    tn_svdvals(s, tn_div(s, ones, batch));
    tap_failed(s, TN_ERROR_ARGUMENT, "item [0] has a NaN or an infinity", "and svd");

    tn_tensor *counts = tn_arange(s, 3, -3, -1, TN_I64);
    tn_bincount(s, counts, TN_NONE, 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "there is no bin -", "bincount refuses a negative element");
    tn_repeat_interleave(s, counts, counts, 0);
    tap_failed(s, TN_ERROR_ARGUMENT, "cannot repeat -", "and repeat_interleave a negative count");

    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(3));
    tn_index_put_(s, x, &counts, 1, tn_ones(s, TN_F32, TN_DIMS()), false);
    tn_synchronize(s);
    tap_failed(s, TN_ERROR_INDEX, "3", "an update in place reports an index out of range");
    tap_tensor(s, x, TN_DIMS(3), VALUES(0, 0, 0), 0, "and writes nothing");
}

int main(int argc, char **argv) {
    const bool once = argc > 1 && strcmp(argv[1], "--once") == 0;
    const char *name = argc > 1 + once ? argv[1 + once] : "opencl";
    const char *word = argc > 2 + once ? argv[2 + once] : "";
    if (strcmp(name, "opencl") == 0) require_opencl();

    tn_scope *s = tn_scope_new(NULL);
    const tn_backend_info info = {.name = name};
    subject device = {&info, .precision_bits = 24, .tested = scope_on(name),
                      .oracle = tn_scope_new(s)};
    device.device = tn_scope_device(device.tested);
    tn_scope_set_backends(device.oracle, "reference");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const bool is_picked = strstr(cases[i].name, word) || strstr(cases[i].calls, word);
        if (is_picked && !(once && cases[i].dtypes & SLOW)) check(s, &device, i, once);
    }
    if (!*word && !once) {
        test_embedding_gradient(device.tested);
        test_errors(device.tested);
    }
    tn_scope_free(device.tested);
    tn_scope_free(s);
    return tap_done();
}
