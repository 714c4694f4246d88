/* Assert and CheckNumerics, which fail the run unless their condition holds.
 *
 * A plan keeps only what its outputs need. So the checks of a recording form a chain, whose end is
 * the importer's `checked`; a branch or a loop gives its own as one more output, and the model's
 * outputs pass through the outermost one. */
#include "plugins/savedmodel/import.h"

static tn_tensor *provided_that(tn_scope *s, tn_tensor *x, tn_tensor *holds, const char *message) {
    return tn_apply(s, tf_assert_op.name, INPUTS(x, holds),
                    ATTRS(tn_attr_string("message", message)));
}

tn_tensor *tf_after(tn_scope *s, tn_tensor *x, tn_tensor *checked) {
    return checked ? provided_that(s, x, checked, "") : x;
}

void tf_add_checks(tn_scope *s, tf_importer *importer, tn_tensor *checked) {
    if (checked) importer->checked = tf_after(s, checked, importer->checked);
}

void tf_require(const tf_node *n, tn_tensor *conditions, const char *message) {
    tn_scope *s = n->s;
    tn_tensor *holds = tn_all(s, conditions, TN_DIMS(), false);
    int64_t is_true = 0;
    if (read_known(s, holds, 0, &is_true, TN_I64, 1, 1) == 1 && is_true) return;
    holds = provided_that(s, holds, holds, message);
    if (n->frame)
        tf_add_checks(s, n->frame->importer, holds);
    else if (tn_is_recording(
                 s)) /* a plan is binding the node, and has no chain to hold the check */
        tn_fail(s, TN_ERROR_STATE, "only a run can check this node");
}

/* The constant strings among an Assert's data, which say what went wrong. */
static const char *assertion_text(const tf_node *n) {
    import_arena *arena = n->frame->importer->library.arena;
    const char *message = "assertion failed:";
    for (int i = 1; i < n->input_count; i++) {
        pb_bytes value = attr_of(tf_source(n->def->inputs[i]).node->message, "value");
        pb_bytes text = field_bytes(field_bytes(value, ATTR_TENSOR), TENSOR_STRINGS);
        if (text.size) message = arena_format(arena, "%s %s", message, arena_text(arena, text));
    }
    return message;
}

static void assert_true(tf_node *n) {
    tf_importer *importer = n->frame->importer;
    tf_value condition = tf_read(n->s, importer, n->given[0]);
    if (condition.tensor)
        tf_require(n, condition.tensor, assertion_text(n));
    else
        importer->lack = condition.lack;
    n->results[0].lack = "the value of a node that has none";
}

static void check_numerics(tf_node *n) {
    import_arena *arena = n->frame->importer->library.arena;
    const char *text = tf_string(n, "message", "CheckNumerics");
    tf_require(n, tn_isfinite(n->s, n->inputs[0]),
               arena_format(arena, "%s: the tensor has NaN or an infinity", text));
    n->results[0] = n->given[0];
}

const tf_translator tf_check_translators[] = {
    /* summarize says how many numbers TensorFlow's message shows. */
    TRANSLATE("Assert", assert_true, 1, .flags = TF_TAKES_VALUES | TF_VARIADIC,
              .attributes = "summarize"),
    TRANSLATE("CheckNumerics", check_numerics, 1, .attributes = "message"),
    TRANSLATE("CheckNumericsV2", check_numerics, 1, .attributes = "message"),
    {0},
};

static tn_status like_first_input(tn_job *job) {
    job->outputs[0]->shape = job->inputs[0]->shape;
    return TN_OK;
}

static tn_status pass_on_or_fail(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                 tn_tensor **outputs) {
    outputs[0] = inputs[0];
    if (tn_item_as_int64(s, inputs[1])) return tn_scope_status(s);
    return tn_fail(s, TN_ERROR_ARGUMENT, "%s", tn_job_string(job, "message"));
}

const tn_op_def tf_assert_op = {
    .size = sizeof(tn_op_def),
    .name = "tensorflow.Assert",
    .summary = "Its input, if the condition holds; else it fails with the message. Only the "
               "importer calls it.",
    .inputs = "input condition",
    .attrs = (const tn_attr[]){{.name = "message", .kind = TN_ATTR_STRING, .as.string = ""}},
    .attr_count = 1,
    .flags = TN_OP_EVALUATED | TN_OP_MIXED_DTYPES,
    .types = like_first_input,
    .shapes = like_first_input,
    .decompose = pass_on_or_fail,
};
