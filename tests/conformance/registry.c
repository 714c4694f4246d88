/* Every operator is defined well enough to be documented and judged. reference.sh checks that each
 * has valid cases and a reference kernel. */
#include "conformance/suite.h"
#include "tests/tap.h"

static bool lacks_summary(const tn_op_def *def) { return !def->summary || !*def->summary; }

static bool lacks_reason(const tn_op_def *def) {
    return def->tolerance != 0 && (!def->tolerance_reason || !*def->tolerance_reason);
}

static bool is_primitive(const tn_op_def *def) { return (def->flags & TN_OP_PRIMITIVE) != 0; }

static bool is_both(const tn_op_def *def) { return is_primitive(def) && def->decompose; }

static int count_where(bool (*holds)(const tn_op_def *), bool name_them) {
    int count = 0;
    for (int i = 0; tn_op_at(i); i++) {
        if (!holds(tn_op_definition(tn_op_at(i)))) continue;
        if (name_them) tap_note("%s", tn_op_name(tn_op_at(i)));
        count++;
    }
    return count;
}

static void test_notation(tn_scope *s) {
    const tn_op *convolution = tn_op_find("convolution");
    const recipe *r = parse_recipes(
        s, convolution, "@f32,f64 [1,4,N]:-1..0.5 f16[6,2,3] - {1,2} groups=2 stride=2; (0.5) []");
    if (tap_succeeded(s, "cases in the documented notation parse")) {
        const argument *a = r->arguments;
        tn_dims shape = shape_with(&a[0], 9), expected = TN_DIMS(1, 4, 9);
        tap_ok(r->dtypes == (TN_DTYPE_BIT(TN_F32) | TN_DTYPE_BIT(TN_F64)), "@ limits the dtypes");
        tap_ok(tn_dims_equal(&shape, &expected) && a[0].low == -1 && a[0].high == 0.5,
               "an input has its shape and its range");
        tap_ok(a[1].dtype == TN_F16 && r->steps[0].inputs[2].kind == FROM_NOWHERE && a[2].host &&
                   a[2].integers[1] == 2,
               "inputs may have a dtype, be absent or be literal");
        tap_ok(r->next->arguments[0].reals[0] == 0.5 && !r->next->next, "; separates cases");
    }
    static const char *const malformed[] = {
        "[2,3",           "[-1]",      "[2]:3", "[2]:3..1", "f33[2]", "@f33 [2]", "[2] colour=1",
        "[2] groups=1,2", "(1,2)",     "%0",    "$0",       "[x]",    "2",        "[2]x",
        "- - - - - - -",  "outputs=99"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        parse_recipes(s, convolution, malformed[i]);
        tap_failed(s, TN_ERROR_ARGUMENT, malformed[i], "the case %s is refused", malformed[i]);
    }
}

int main(void) {
    int primitives = count_where(is_primitive, false);
    tap_ok(primitives > 0 && primitives <= 30, "the %d primitives are at most 30", primitives);
    tap_int(count_where(is_both, true), 0, "no primitive has a decomposition");
    tap_int(count_where(lacks_summary, true), 0, "every operator has a summary");
    tap_int(count_where(lacks_reason, true), 0, "every tolerance has a reason");
    tn_scope *s = tn_scope_new(NULL);
    test_notation(s);
    tn_scope_free(s);
    return tap_done();
}
