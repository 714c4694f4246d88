/* The late-bound operator that stands for a call whose translation needs a size or a value that is
 * not known yet. The arguments travel as a list of words, and their tensors as inputs. */
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

/* A value is its kind, then its own word: a constant's bits, or the length of a string or a list,
 * whose characters or items follow. */
enum { IS_INPUT = 16 };

typedef struct encoder {
    int64_t *words; /* NULL while counting */
    tn_tensor **inputs;
    int word_count;
    int input_count;
} encoder;

static void put(encoder *e, int64_t word) {
    if (e->words) e->words[e->word_count] = word;
    e->word_count++;
}

static void encode(encoder *e, const aten_value *value) {
    int64_t word = value->integer;
    if (value->kind == ATEN_FLOAT) memcpy(&word, &value->real, sizeof word);
    if (value->kind == ATEN_STRING) word = (int64_t)strnlen(value->text, 4096);
    if (value->kind == ATEN_LIST) word = value->count;
    put(e, value->kind | (value->tensor ? IS_INPUT : 0));
    put(e, word);
    if (value->tensor && e->inputs) e->inputs[e->input_count] = value->tensor;
    e->input_count += value->tensor != NULL;
    for (int i = 0; value->kind == ATEN_STRING && i < word; i++) put(e, value->text[i]);
    for (int i = 0; value->kind == ATEN_LIST && i < word; i++) encode(e, value->items[i]);
}

static void encode_call(encoder *e, const aten_call *c) {
    for (int i = 0; i < c->parameter_count; i++) {
        const aten_parameter *p = &c->parameters[i];
        aten_value value = p->type == '_' ? *aten_none() : p->value;
        if (i == 0 && c->x) value.tensor = c->x;
        if (p->type == 'a') tn_fail(c->s, TN_ERROR_STATE, "its arguments must be constants");
        if (p->type != 'a') encode(e, &value);
    }
}

aten_value *aten_defer(aten_call *c) {
    tn_scope *s = c->s;
    size_t count = (size_t)c->result_count;
    encoder e = {0};
    encode_call(&e, c);
    e = (encoder){.words = tn_scope_alloc(s, (size_t)e.word_count + 1, sizeof *e.words),
                  .inputs = tn_scope_alloc(s, (size_t)e.input_count + 1, sizeof *e.inputs)};
    tn_promise *promises = tn_scope_alloc(s, count, sizeof *promises);
    tn_tensor **outputs = tn_scope_alloc(s, count, sizeof *outputs);
    if (tn_scope_status(s) != TN_OK) return aten_none();
    encode_call(&e, c);
    for (size_t i = 0; i < count; i++)
        promises[i] = (tn_promise){c->promises[i].dtype, aten_promised_shape(&c->promises[i])};
    tn_defer(s, tn_op_find(aten_deferred_op.name), e.inputs, e.input_count,
             ATTRS(tn_attr_int("operator", c->op_number),
                   tn_attr_ints("arguments", e.words, e.word_count)),
             promises, (int)count, outputs, (int)count);
    if (count == 1 && !(c->result && c->result->kind == ATEN_LIST))
        return aten_tensor(c->importer, outputs[0]);
    aten_results(c, outputs, (int)count);
    return c->result;
}

typedef struct decoder {
    aten_importer *importer;
    const int64_t *words;
    tn_tensor *const *inputs;
    int words_left;
    int inputs_left;
} decoder;

static aten_value *damaged(decoder *d) {
    tn_fail(d->importer->s, TN_ERROR_ARGUMENT, "the arguments are not those of the operator");
    return aten_none();
}

static aten_value *decode_input(decoder *d, int64_t kind) {
    if (d->inputs_left-- <= 0) return damaged(d);
    tn_tensor *t = *d->inputs++;
    if (kind != ATEN_TENSOR) return aten_number(d->importer, t);
    aten_value *value = aten_tensor(d->importer, t);
    if (value->cell) value->tensor = t;
    return value;
}

/* Anyone may call the operator, so the words are checked. */
static aten_value *decode(decoder *d, bool is_item) {
    aten_importer *importer = d->importer;
    if (d->words_left < 2) return damaged(d);
    int64_t kind = d->words[0], word = d->words[1];
    d->words += 2;
    d->words_left -= 2;
    double real;
    memcpy(&real, &word, sizeof real);
    if (kind & IS_INPUT) return decode_input(d, kind & ~IS_INPUT);
    if (kind == ATEN_NONE) return aten_none();
    if (kind == ATEN_BOOL) return aten_bool(importer, word);
    if (kind == ATEN_INT) return aten_int(importer, word);
    if (kind == ATEN_FLOAT) return aten_float(importer, real);
    if (is_item || word < 0 || word > d->words_left) return damaged(d);
    if (kind == ATEN_STRING) {
        char *text = arena_allocate(&importer->arena, (size_t)word + 1, 1);
        for (int i = 0; text && i < word; i++, d->words_left--) text[i] = (char)*d->words++;
        return aten_string(importer, text);
    }
    aten_value *list = aten_new(importer, ATEN_LIST);
    for (int i = 0; i < word; i++) aten_append(importer, list, decode(d, true));
    return list;
}

static tn_status translate(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    const tn_attr *words = tn_job_attr(job, "arguments");
    int64_t number = tn_job_int(job, "operator");
    aten_importer importer = {.s = s, .eager = s, .arena = {.s = s}};
    decoder d = {&importer, words->as.ints, inputs, words->count, job->input_count};
    aten_call c = {&importer, s, .op = aten_op_at(number == (int)number ? (int)number : -1),
                   .result_count = job->output_count};
    if (!c.op) return tn_fail(s, TN_ERROR_ARGUMENT, "there is no such operator");
    aten_set_defaults(&c);
    for (int i = 0; i < c.parameter_count; i++) c.parameters[i].value = *decode(&d, false);
    if (c.parameter_count && c.parameters[0].value.cell) c.x = c.parameters[0].value.tensor;

    aten_value *result = aten_translate(&c);
    for (int i = 0; i < job->output_count; i++) {
        tn_tensor *t =
            aten_read(&importer, result->kind == ATEN_LIST ? aten_item(result, i) : result);
        outputs[i] = cast_to(s, t, job->outputs[i]->dtype);
    }
    return tn_fail_context(s, "aten::%.*s", (int)strcspn(c.op->names, " "), c.op->names);
}

const tn_op_def aten_deferred_op = {
    .size = sizeof(tn_op_def),
    .name = "aten.Deferred",
    .summary = "A call of PyTorch's that is translated by a plan or on each run, because a size or "
               "a value that decides its translation is not known earlier. Only the importer calls "
               "it.",
    .inputs = "inputs*",
    .output_count = TN_UNKNOWN,
    .attrs = (const tn_attr[]){{.name = "operator", .kind = TN_ATTR_INT},
                               {.name = "arguments", .kind = TN_ATTR_INTS},
                               TN_PROMISES_ATTR},
    .attr_count = 3,
    .flags = TN_OP_EVALUATED | TN_OP_LATE_BOUND | TN_OP_MIXED_DTYPES,
    .dtypes = TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE,
    .types = tn_job_describe_promises,
    .decompose = translate,
};
