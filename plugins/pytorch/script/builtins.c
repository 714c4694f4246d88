/* What TorchScript does with lists, dicts, strings, devices and modes. */
#include <inttypes.h>

#include "plugins/pytorch/script/script.h"

void script_refuse_branch(script *file) {
    tn_fail(file->program.importer.s, TN_ERROR_UNSUPPORTED,
            "the program branches or loops on a value that only a run knows, such as a size that "
            "the option inputs does not fix");
}

int64_t script_constant(script *file, const aten_value *value) {
    if (value->tensor) script_refuse_branch(file);
    if (value->kind != ATEN_INT && value->kind != ATEN_BOOL)
        tn_fail(file->program.importer.s, TN_ERROR_FORMAT, "expected an int, not %s",
                aten_kind_name(value));
    return script_ok(file) ? value->integer : 0;
}

static void note_change(script *file, const aten_value *container) {
    if (container->epoch < file->oldest_changed) file->oldest_changed = container->epoch;
}

static bool is_same_key(script *file, const aten_value *a, const aten_value *b) {
    if (a->tensor || b->tensor) script_refuse_branch(file);
    if (aten_is_number(a) && aten_is_number(b))
        return a->integer == b->integer && a->real == b->real;
    if (a->kind != b->kind) return false;
    if (a->kind == ATEN_STRING || a->kind == ATEN_NAME) return strcmp(a->text, b->text) == 0;
    return a->kind == ATEN_NONE || (a->cell ? a->cell == b->cell : a == b);
}

aten_value **script_find(script *file, const aten_value *container, const aten_value *key) {
    int stride = container->kind == ATEN_LIST ? 1 : 2, count = container->count / stride;
    if (container->kind == ATEN_LIST || (container->kind == ATEN_OBJECT && key->kind == ATEN_INT)) {
        int64_t index = script_constant(file, key);
        if (index < -count || index >= count) return NULL;
        return &container->items[(index < 0 ? index + count : index) * stride + stride - 1];
    }
    script_step(file, count / 64);
    for (int i = 0; i < count; i++)
        if (is_same_key(file, container->items[2 * i], key)) return &container->items[2 * i + 1];
    return NULL;
}

/* The next run sees a module's new tensor as it sees a write to the old one. Whoever holds the old
 * one in this run keeps its values. */
static void replace_attribute(script *file, aten_value **place, const aten_value *key,
                              const aten_value *item) {
    aten_importer *importer = &file->program.importer;
    tn_tensor *old = place && (*place)->cell ? aten_read(importer, *place) : NULL;
    tn_tensor *fresh = item->cell ? aten_read(importer, item) : NULL;
    tn_dims before = tn_shape(old), now = tn_shape(fresh);
    if (!old || !fresh || tn_dtype_of(old) != tn_dtype_of(fresh) || !tn_dims_equal(&before, &now)) {
        tn_fail(
            importer->s, TN_ERROR_UNSUPPORTED,
            "the program changes the attribute '%s', which a graph can do only to a tensor that "
            "keeps its dtype and shape",
            key->text ? key->text : "");
        return;
    }
    aten_value *held = *place, *attribute = aten_new(importer, ATEN_TENSOR);
    const aten_value *former = aten_tensor(importer, old);
    if (!aten_ok(importer)) return;
    attribute->cell = held->cell;
    held->cell = former->cell;
    *place = attribute;
    aten_write(importer, attribute->cell, fresh);
}

void script_store(script *file, aten_value *container, aten_value *key, aten_value *item) {
    aten_importer *importer = &file->program.importer;
    aten_value **place = script_find(file, container, key);
    bool is_module = container->kind == ATEN_OBJECT &&
                     script_find(file, container, &(aten_value){ATEN_STRING, .text = ""});
    note_change(file, container);
    if (is_module && !(place && is_same_key(file, *place, item))) {
        replace_attribute(file, place, key, item);
    } else if (place) {
        *place = item;
    } else if (container->kind == ATEN_DICT || container->kind == ATEN_OBJECT) {
        aten_append(importer, container, key);
        aten_append(importer, container, item);
    } else {
        tn_fail(importer->s, TN_ERROR_INDEX, "%s has no such place", aten_kind_name(container));
    }
}

/* A call's positional arguments, with None for those that are left out. */
typedef struct builtin_call {
    script *file;
    aten_importer *importer;
    const aten_argument *arguments;
    int count;
    int variant;
    aten_value *a, *b, *c;
} builtin_call;

static aten_value *nothing(builtin_call *c) {
    (void)c;
    return aten_none();
}

static aten_value *first(builtin_call *c) { return c->a; }

static aten_value *truth(builtin_call *c) { return aten_bool(c->importer, c->variant); }

static aten_value *strided(builtin_call *c) { return aten_int(c->importer, 0); }

/* A graph belongs to no device. */
static aten_value *device(builtin_call *c) { return aten_string(c->importer, "cpu"); }

static aten_value *identical(builtin_call *c) {
    bool is_none = c->a->kind == ATEN_NONE || c->b->kind == ATEN_NONE;
    bool same = is_none ? c->a->kind == c->b->kind : is_same_key(c->file, c->a, c->b);
    return aten_bool(c->importer, same == c->variant);
}

static aten_value *are_equal(script *file, aten_value *a, aten_value *b, int depth) {
    aten_importer *importer = &file->program.importer;
    if (aten_is_number(a) && aten_is_number(b)) return script_apply(file, "eq", a, b);
    if (a->kind != ATEN_LIST || b->kind != ATEN_LIST || depth > PROGRAM_MAX_DEPTH)
        return aten_bool(importer, is_same_key(file, a, b));
    aten_value *all = aten_bool(importer, a->count == b->count);
    for (int i = 0; a->count == b->count && i < a->count && script_step(file, 1); i++)
        all = script_apply(file, "__and__", all,
                           are_equal(file, a->items[i], b->items[i], depth + 1));
    return all;
}

static aten_value *equal(builtin_call *c) {
    aten_value *same = are_equal(c->file, c->a, c->b, 0);
    return c->variant ? same : script_apply(c->file, "__not__", same, NULL);
}

static aten_value *contains(builtin_call *c) {
    if (c->a->kind == ATEN_STRING)
        return aten_bool(c->importer, c->b->text && strstr(c->a->text, c->b->text));
    if (c->a->kind != ATEN_LIST)
        return aten_bool(c->importer, script_find(c->file, c->a, c->b) != NULL);
    aten_value *any = aten_bool(c->importer, false);
    for (int i = 0; i < c->a->count && script_step(c->file, 1); i++)
        any = script_apply(c->file, "__or__", any, are_equal(c->file, c->a->items[i], c->b, 0));
    return any;
}

static aten_value *length(builtin_call *c) {
    if (c->a->kind == ATEN_STRING) return aten_int(c->importer, (int64_t)strlen(c->a->text));
    return aten_int(c->importer, c->a->count / (c->a->kind == ATEN_LIST ? 1 : 2));
}

static aten_value *extended(builtin_call *c, aten_value *list, const aten_value *more, int start,
                            int step) {
    int count = more->count;
    for (int i = start; i < count && script_step(c->file, 1); i += step)
        aten_append(c->importer, list, more->items[i]);
    return list;
}

static aten_value *copy(builtin_call *c) {
    bool is_dict = c->variant || c->a->kind == ATEN_DICT;
    aten_value *made = aten_new(c->importer, is_dict ? ATEN_DICT : ATEN_LIST);
    if (!is_dict || c->a->kind == ATEN_DICT) return extended(c, made, c->a, 0, 1);
    for (int i = 0; i < c->a->count && script_step(c->file, 1); i++)
        script_store(c->file, made, aten_item(c->a->items[i], 0), aten_item(c->a->items[i], 1));
    return made;
}

static aten_value *join_text(builtin_call *c, const char *a, const char *b) {
    enum { MAX_TEXT = 1024 };
    char text[MAX_TEXT];
    snprintf(text, sizeof text, "%s%s", a, b);
    script_step(c->file, 16);
    return aten_string(c->importer,
                       arena_text(&c->importer->arena, (pb_bytes){(uint8_t *)text, strlen(text)}));
}

static aten_value *add(builtin_call *c) {
    if (c->a->kind == ATEN_STRING) return join_text(c, c->a->text, c->b->text ? c->b->text : "");
    return extended(c, copy(c), c->b, 0, 1);
}

static aten_value *repeat(builtin_call *c) {
    aten_value *list = aten_new(c->importer, ATEN_LIST);
    for (int64_t i = script_constant(c->file, c->b); i > 0 && script_step(c->file, 1); i--)
        extended(c, list, c->a, 0, 1);
    return list;
}

static aten_value *extend(builtin_call *c) {
    note_change(c->file, c->a);
    return extended(c, c->a, c->b, 0, 1);
}

static aten_value *append(builtin_call *c) {
    note_change(c->file, c->a);
    aten_append(c->importer, c->a, c->b);
    return c->a;
}

/* An index as Python's slices take it, between `least` and `least` + the list's length. */
static int clamped(builtin_call *c, const aten_value *index, int least, int otherwise) {
    if (index->kind == ATEN_NONE) return otherwise;
    int64_t place = script_constant(c->file, index), most = least + c->a->count;
    if (place < 0) place += c->a->count;
    return (int)(place < least ? least : place > most ? most : place);
}

static aten_value *insert(builtin_call *c) {
    int place = clamped(c, c->b, 0, 0), count = c->a->count;
    c->b = c->c;
    append(c);
    for (int i = count; i > place && script_step(c->file, 1); i--)
        c->a->items[i] = c->a->items[i - 1];
    if (script_ok(c->file)) c->a->items[place] = c->c;
    return aten_none();
}

static aten_value *get(builtin_call *c) {
    aten_value **place = script_find(c->file, c->a, c->b);
    return place ? *place : c->c;
}

static aten_value *pop(builtin_call *c) {
    aten_value **place =
        script_find(c->file, c->a, c->count > 1 ? c->b : aten_int(c->importer, -1));
    if (!place && c->count < 3) tn_fail(c->importer->s, TN_ERROR_INDEX, "there is no item to pop");
    if (!place) return c->c;
    aten_value *item = *place, **end = c->a->items + c->a->count;
    int width = c->a->kind == ATEN_LIST ? 1 : 2;
    memmove(place + 1 - width, place + 1, (size_t)(end - place - 1) * sizeof *place);
    c->a->count -= width;
    note_change(c->file, c->a);
    script_step(c->file, c->a->count / 64);
    return item;
}

static aten_value *set_item(builtin_call *c) {
    script_store(c->file, c->a, c->b, c->c);
    return c->a;
}

static aten_value *slice(builtin_call *c) {
    int64_t step = c->count > 3 ? script_constant(c->file, c->arguments[3].value) : 1;
    int back = step < 0, count = c->a->count;
    int start = clamped(c, c->b, -back, back ? count - 1 : 0),
        end = clamped(c, c->c, -back, back ? -1 : count);
    if (step == 0 || step > INT32_MAX || step < -INT32_MAX)
        tn_fail(c->importer->s, TN_ERROR_ARGUMENT, "a slice's step is out of range");
    aten_value *part = aten_new(c->importer, ATEN_LIST);
    for (int64_t i = start; (back ? i > end : i < end) && script_step(c->file, 1); i += step)
        aten_append(c->importer, part, c->a->items[i]);
    return part;
}

static aten_value *reverse(builtin_call *c) {
    aten_value *old = copy(c);
    for (int i = 0; i < old->count; i++) c->a->items[i] = old->items[old->count - 1 - i];
    note_change(c->file, c->a);
    return aten_none();
}

/* The variant is 0 for keys, and 1 for values. */
static aten_value *column(builtin_call *c) {
    return extended(c, aten_new(c->importer, ATEN_LIST), c->a, c->variant, 2);
}

static aten_value *items(builtin_call *c) {
    aten_value *pairs = aten_new(c->importer, ATEN_LIST);
    for (int i = 0; i + 1 < c->a->count && script_step(c->file, 1); i += 2) {
        aten_value *pair = aten_new(c->importer, ATEN_LIST);
        aten_append(c->importer, pair, c->a->items[i]);
        aten_append(c->importer, pair, c->a->items[i + 1]);
        aten_append(c->importer, pairs, pair);
    }
    return pairs;
}

static aten_value *fold(builtin_call *c) {
    enum { SUM, MIN, MAX, ALL, ANY };
    static const char *const steps[] = {"add", "prim::min", "prim::max", "__and__", "__or__"};
    aten_value *result = c->variant == SUM  ? aten_int(c->importer, 0)
                         : c->variant < ALL ? aten_item(c->a, 0)
                                            : aten_bool(c->importer, c->variant == ALL);
    for (int i = 0; i < c->a->count && script_step(c->file, 1); i++) {
        aten_value *item = c->a->items[i];
        if (c->variant >= ALL) item = script_apply(c->file, "Bool", item, NULL);
        result = script_apply(c->file, steps[c->variant], result, item);
    }
    return result;
}

/* Of range(a, b, c). */
static aten_value *range_length(builtin_call *c) {
    script *file = c->file;
    aten_value *back = script_apply(file, "floordiv", script_apply(file, "sub", c->a, c->b), c->c);
    return script_apply(file, "prim::max", script_apply(file, "neg", back, NULL),
                        aten_int(c->importer, 0));
}

/* Item `a` of range(b, ..., c). */
static aten_value *range_item(builtin_call *c) {
    return script_apply(c->file, "add", c->b, script_apply(c->file, "mul", c->a, c->c));
}

/* What is not a known int or a string shows as "?". */
static aten_value *as_text(builtin_call *c, const aten_value *value) {
    char number[32] = "?";
    if (value->kind == ATEN_INT && !value->tensor)
        snprintf(number, sizeof number, "%" PRId64, value->integer);
    return join_text(c, value->kind == ATEN_STRING ? value->text : number, "");
}

static aten_value *str(builtin_call *c) { return as_text(c, c->a); }

static aten_value *format(builtin_call *c) {
    aten_value *text = aten_string(c->importer, "");
    const char *rest = c->a->text, *gap;
    for (int i = 1; i < c->count && (gap = strstr(rest, "{}")) && script_ok(c->file);
         i++, rest = gap + 2) {
        const pb_bytes before = {(const uint8_t *)rest,
                                 gap - rest < 1024 ? (size_t)(gap - rest) : 1024};
        text = join_text(c, text->text, arena_text(&c->importer->arena, before));
        aten_value *part = as_text(c, c->arguments[i].value);
        if (script_ok(c->file)) text = join_text(c, text->text, part->text);
    }
    return script_ok(c->file) ? join_text(c, text->text, rest) : text;
}

static aten_value *raise_exception(builtin_call *c) {
    const char *message =
        join_text(c, "the program raises an exception: ", c->a->text ? c->a->text : "")->text;
    if (c->file->branch_depth)
        c->file->raised = c->file->last_raised = message;
    else
        tn_fail(c->importer->s, TN_ERROR_ARGUMENT, "%s", message ? message : "");
    return aten_none();
}

#define LIST (1U << ATEN_LIST)
#define DICT (1U << ATEN_DICT)
#define STRING (1U << ATEN_STRING)
#define ANYTHING (~0U)

/* The modes are those in which Python calls a module unless it is told otherwise. */
static const struct {
    const char *names;
    unsigned kinds; /* of the first argument; with another, the name is an ATen operator's */
    aten_value *(*function)(builtin_call *c);
    int variant;
} builtins[] = {
    {"__is__", ANYTHING, identical, true},
    {"__isnot__", ANYTHING, identical, false},
    {"eq", LIST | STRING | 1U << ATEN_NAME, equal, true},
    {"ne", LIST | STRING | 1U << ATEN_NAME, equal, false},
    {"__contains__", LIST | DICT | STRING, contains, 0},
    {"len", LIST | DICT | STRING, length, 0},
    {"list copy", LIST | DICT, copy, false},
    {"dict", ANYTHING, copy, true},
    {"add", LIST | STRING, add, 0},
    {"mul", LIST, repeat, 0},
    {"extend add_", LIST, extend, 0},
    {"append", LIST, append, 0},
    {"insert", LIST, insert, 0},
    {"get", DICT, get, 0},
    {"pop Delete", LIST | DICT, pop, 0},
    {"_set_item", LIST | DICT, set_item, 0},
    {"slice", LIST, slice, 0},
    {"reverse", LIST, reverse, 0},
    {"keys", DICT, column, 0},
    {"values", DICT, column, 1},
    {"items", DICT, items, 0},
    {"sum", LIST, fold, 0},
    {"prim::min", LIST, fold, 1},
    {"prim::max", LIST, fold, 2},
    {"all", LIST, fold, 3},
    {"any", LIST, fold, 4},
    {"__range_length", ANYTHING, range_length, 0},
    {"__derive_index", ANYTHING, range_item, 0},
    {"str", ANYTHING, str, 0},
    {"format", STRING, format, 0},
    {"prim::RaiseException", ANYTHING, raise_exception, 0},
    {"warn set_grad_enabled", ANYTHING, nothing, 0},
    {"_unwrap_optional prim::unchecked_unwrap_optional", ANYTHING, first, 0},
    {"device prim::device prim::type", ANYTHING, device, 0},
    {"prim::layout", ANYTHING, strided, 0},
    {"is_grad_enabled prim::requires_grad prim::is_cpu", ANYTHING, truth, true},
    {"is_autocast_enabled is_autocast_cpu_enabled prim::is_cuda prim::is_mps prim::is_xpu "
     "prim::is_meta prim::is_nested prim::is_sparse prim::is_quantized prim::is_mkldnn",
     ANYTHING, truth, false},
};

static int find_builtin(const char *name, unsigned kind) {
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (builtins[i].kinds & kind && position_among(name, builtins[i].names) >= 0) return i;
    return -1;
}

bool script_is_builtin(const char *name) { return find_builtin(name, ANYTHING) >= 0; }

aten_value *script_builtin(script *file, const char *name, const aten_argument *arguments,
                           int count) {
    aten_value *given[3];
    for (int i = 0; i < 3; i++) given[i] = i < count ? arguments[i].value : aten_none();
    int index = find_builtin(name, 1U << given[0]->kind);
    if (index < 0) return NULL;
    builtin_call c = {file,
                      &file->program.importer,
                      arguments,
                      count,
                      builtins[index].variant,
                      given[0],
                      given[1],
                      given[2]};
    return builtins[index].function(&c);
}
