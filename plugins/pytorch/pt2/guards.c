/* A program's guards: the conditions on sizes under which Python took the path that was traced.
 * The file has them as Python's expressions, such as `L['x'].size()[0] % 2 == 0`. They are parsed
 * into calls on tensors of rank 0, and become checks of each run. */
#include <math.h>

#include "plugins/pytorch/ops/ops.h"
#include "plugins/pytorch/pt2/pt2.h"

enum { MOST_GUARD_CALLS = 1 << 17 };

typedef struct parser {
    pt2 *file;
    tn_scope *s;
    const aten_value *arguments; /* the leaves of forward's arguments */
    json_t *places;              /* the place among those, by a leaf's keys joined by dots */
    tn_map *known;               /* the calls so far, since guards repeat one another's parts */
    const char *at;
    int depth;
    int call_count;
} parser;

static bool is_ok(const parser *p) { return aten_ok(&p->file->program.importer); }

static tn_tensor *refuse(parser *p, const char *what, const char *text) {
    tn_fail(p->s, TN_ERROR_FORMAT, "%s '%s' is not understood", what,
            excerpt_of(text, strlen(text)).text);
    p->at = "";
    return NULL;
}

static const char name_characters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

/* Bytes that are not ASCII are letters. */
static size_t name_length(const char *text) {
    size_t length = 0;
    while (text[length] && (text[length] & 0x80 || strchr(name_characters, text[length]))) length++;
    return length;
}

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " \n");
    const char *rest = after(p->at, token);
    if (!rest || name_length(p->at) > strlen(token)) return false;
    p->at = rest;
    return true;
}

static void expect(parser *p, const char *token) {
    if (!accept(p, token)) refuse(p, "the text", p->at);
}

static const char *take(parser *p, size_t length) {
    p->at += length;
    return arena_text(&p->file->program.importer.arena,
                      (pb_bytes){(const uint8_t *)p->at - length, length});
}

/* The first value that was made under this key. */
static tn_tensor *remembered(parser *p, const char *key, tn_tensor *t) {
    int index = tn_map_find(p->known, key);
    if (index >= 0) return tn_map_tensor(p->known, index);
    tn_map_set(p->s, p->known, key, t);
    return t;
}

/* As in Python, a bool counts as an int, and an int beside a float as a float. */
static tn_tensor *call(parser *p, const char *op, tn_dtype least, tn_tensor *a, tn_tensor *b) {
    char key[80];
    snprintf(key, sizeof key, "%s %d %p %p", op, (int)least, (void *)a, (void *)b);
    int index = tn_map_find(p->known, key);
    if (index >= 0) return tn_map_tensor(p->known, index);
    if (++p->call_count > MOST_GUARD_CALLS)
        tn_fail(p->s, TN_ERROR_FORMAT, "the guards make over %d calls", MOST_GUARD_CALLS);
    if (!is_ok(p)) return NULL;
    bool has_float = tn_dtype_of(a) == TN_F64 || (b && tn_dtype_of(b) == TN_F64);
    tn_dtype dtype = has_float && least != TN_BOOL ? TN_F64 : least;
    tn_tensor *inputs[] = {cast_to(p->s, a, dtype), b ? cast_to(p->s, b, dtype) : NULL};
    return remembered(p, key, tn_apply(p->s, op, inputs, b ? 2 : 1, NO_ATTRS));
}

static tn_tensor *read_number(parser *p) {
    size_t length = strspn(p->at, "0123456789.");
    if (p->at[length] == 'e') length += 1 + (p->at[length + 1] == '-' || p->at[length + 1] == '+');
    const char *text = take(p, length + strspn(p->at + length, "0123456789"));
    json_t *number = json_loads(text, JSON_DECODE_ANY, NULL);
    aten_value value = {json_is_real(number) ? ATEN_FLOAT : ATEN_INT,
                        .integer = json_integer_value(number), .real = json_number_value(number)};
    if (!number) return refuse(p, "the number", text);
    json_decref(number);
    return remembered(p, text, aten_scalar(p->s, &value, TN_DTYPE_DEFAULT));
}

/* `['name']`, `[2]` or `.field`, but not a method; else NULL. */
static const char *read_key(parser *p) {
    if (*p->at == '.' && p->at[1 + name_length(p->at + 1)] != '(')
        return take(p, 1 + name_length(p->at + 1)) + is_ok(p);
    if (!accept(p, "[")) return NULL;
    const char *quote = accept(p, "'") ? "'" : accept(p, "\"") ? "\"" : NULL;
    const char *key = take(p, strcspn(p->at, quote ? quote : "]"));
    if (quote && *p->at) p->at++;
    expect(p, "]");
    return key;
}

/* The parameter `*args` is called args_0, args_1 and so on, and `**kwargs` by its keys alone. */
static const aten_value *read_argument(parser *p) {
    program *owner = &p->file->program;
    const char *path = "";
    for (const char *key; is_ok(p) && (key = read_key(p));)
        path = program_path(owner, path, &(aten_value){ATEN_STRING, .text = key});
    const json_t *place = field(p->places, path);
    char *joined = string_of(p->s, path, strlen(path)), *dot = joined ? strchr(joined, '.') : NULL;
    if (dot) *dot = '_';
    if (dot && !place) place = field(p->places, joined);
    if (dot && !place) place = field(p->places, dot + 1);
    if (!json_is_integer(place)) refuse(p, "the input", path);
    return aten_item(p->arguments, (int)json_integer_value(place));
}

static tn_tensor *read_source(parser *p) {
    const aten_value *argument = read_argument(p);
    if (aten_is_number(argument)) return aten_scalar(p->s, argument, TN_DTYPE_DEFAULT);
    if (!argument->cell || !accept(p, ".size()")) return refuse(p, "the text", p->at);
    const char *digits = read_key(p);
    tn_tensor *t = argument->cell->tensor;
    char key[64];
    for (int dim = 0; digits && dim < tn_ndim(t); dim++) {
        int length = snprintf(key, sizeof key, "%d", dim);
        if (strcmp(digits, key) != 0) continue;
        snprintf(key + length, sizeof key - (size_t)length, " of %p", (void *)t);
        int index = tn_map_find(p->known, key);
        return index < 0 ? remembered(p, key, size_of(p->s, t, dim))
                         : tn_map_tensor(p->known, index);
    }
    return refuse(p, "the dimension", digits ? digits : "");
}

/* Python's, from the loosest. */
enum { OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SUM, PRODUCT, SIGN, POWER };

static tn_tensor *read_expression(parser *p, int loosest);

static tn_tensor *read_function(parser *p) {
    bool has_module = accept(p, "math.") || accept(p, "torch.");
    const char *name = take(p, name_length(p->at)), *op = name;
    if (has_module && strcmp(name, "inf") == 0) return tn_scalar(p->s, INFINITY, TN_F64);
    if (after(op, "_")) op++;
    if (after(op, "sym_")) op = after(op, "sym_");
    int extreme = position_among(op, "max min");
    bool gives_int = position_among(op, "floor ceil trunc round") >= 0;
    bool is_real = position_among(op, "sqrt log2 sin cos tan sinh cosh tanh asin acos atan") >= 0;
    int conversion = position_among(op, "abs float int cast_symbool_to_symint_guardless");
    if (extreme < 0 && !gives_int && !is_real && conversion < 0) return refuse(p, "the name", name);
    expect(p, "(");
    tn_tensor *t = read_expression(p, OR);
    while (extreme >= 0 && accept(p, ","))
        t = call(p, extreme ? "minimum" : "maximum", TN_I64, t, read_expression(p, OR));
    expect(p, ")");
    if (is_real || conversion == 0) t = call(p, op, is_real ? TN_F64 : TN_I64, t, NULL);
    if (gives_int && tn_dtype_of(t) == TN_F64) t = call(p, op, TN_F64, t, NULL);
    if (gives_int || conversion > 0) t = cast_to(p->s, t, conversion == 1 ? TN_F64 : TN_I64);
    return t;
}

static tn_tensor *read_operand(parser *p) {
    if (accept(p, "not")) return call(p, "bitwise_not", TN_BOOL, read_expression(p, NOT), NULL);
    if (accept(p, "-")) return call(p, "neg", TN_I64, read_expression(p, SIGN), NULL);
    if (accept(p, "L")) return read_source(p);
    if (accept(p, "True")) return tn_scalar(p->s, 1, TN_BOOL);
    if (accept(p, "False")) return tn_scalar(p->s, 0, TN_BOOL);
    if (*p->at >= '0' && *p->at <= '9') return read_number(p);
    if (!accept(p, "(")) return read_function(p);
    tn_tensor *t = read_expression(p, OR);
    expect(p, ")");
    return t;
}

/* A token comes before those that it starts with. */
static const struct {
    char token[4];
    char op[14];
    signed char level;
    signed char least; /* the operands' dtype, unless one is a float */
} operators[] = {{"or", "bitwise_or", OR, TN_BOOL},
                 {"and", "bitwise_and", AND, TN_BOOL},
                 {"==", "eq", COMPARISON, TN_I64},
                 {"!=", "ne", COMPARISON, TN_I64},
                 {"<=", "le", COMPARISON, TN_I64},
                 {">=", "ge", COMPARISON, TN_I64},
                 {"<", "lt", COMPARISON, TN_I64},
                 {">", "gt", COMPARISON, TN_I64},
                 {"|", "bitwise_or", BIT_OR, TN_I64},
                 {"^", "bitwise_xor", BIT_XOR, TN_I64},
                 {"&", "bitwise_and", BIT_AND, TN_I64},
                 {"+", "add", SUM, TN_I64},
                 {"-", "sub", SUM, TN_I64},
                 {"**", "pow", POWER, TN_I64},
                 {"*", "mul", PRODUCT, TN_I64},
                 {"//", "floor_divide", PRODUCT, TN_I64},
                 {"/", "div", PRODUCT, TN_F64},
                 {"%", "remainder", PRODUCT, TN_I64}};

/* Goes on for as long as the operators are no looser than `loosest`. */
static tn_tensor *read_expression(parser *p, int loosest) {
    if (++p->depth > 4 * PROGRAM_MAX_DEPTH)
        tn_fail(p->s, TN_ERROR_FORMAT, "it nests over %d deep", 4 * PROGRAM_MAX_DEPTH);
    tn_tensor *t = is_ok(p) ? read_operand(p) : NULL;
    for (bool has_compared = false; is_ok(p);) {
        const char *start = p->at;
        int i = 0;
        while (i < COUNT_OF(operators) && !accept(p, operators[i].token)) i++;
        int level = i < COUNT_OF(operators) ? operators[i].level : -1;
        /* Python's `a < b < c` is no comparison of a bool, and PyTorch does not write it. */
        if (level < loosest || (level == COMPARISON && has_compared)) {
            p->at = start;
            break;
        }
        has_compared = level == COMPARISON;
        tn_tensor *right = read_expression(p, level == POWER ? SIGN : level + 1);
        t = call(p, operators[i].op, (tn_dtype)operators[i].least, t, right);
    }
    p->depth--;
    return t;
}

static void note_leaf(pt2 *file, const char *path, int place, void *context) {
    json_t *places = context;
    /* Keys with dots in them may spell one path twice. */
    if (json_object_set_new_nocheck(places, path,
                                    field(places, path) ? json_null() : json_integer(place)))
        tn_fail(file->program.importer.s, TN_ERROR_MEMORY, "out of memory");
}

/* The description of the inputs is that of the pair (args, kwargs). */
static void note_leaves(pt2 *file, json_t *places) {
    const json_t *call = pt2_call_signature(file);
    json_t *described = json_loads(text_of(field(call, "in_spec")), 0, NULL), *child;
    const json_t *pair = field(json_array_get(described, 1), "children_spec");
    int next = 0;
    size_t i;
    json_array_foreach(field(json_array_get(pair, 0), "children_spec"), i, child) {
        const char *name = text_of(json_array_get(field(call, "forward_arg_names"), i));
        pt2_visit_leaves(file, child, name, &next, note_leaf, places);
    }
    if (pair) pt2_visit_leaves(file, json_array_get(pair, 1), "", &next, note_leaf, places);
    json_decref(described);
}

/* An input is taken by its values, and then has the example's order in memory. */
static bool is_about_layout(const char *guard) {
    return strstr(guard, ".stride()") || strstr(guard, ".storage_offset()");
}

void pt2_check_guards(pt2 *file, const aten_value *arguments) {
    aten_importer *importer = &file->program.importer;
    const json_t *guards = field(file->model, "guards_code");
    if (!json_array_size(guards)) return;
    parser p = {file, importer->s, arguments, json_object(), .known = tn_map_new(importer->s)};
    note_leaves(file, p.places);
    for (size_t i = 0; i < json_array_size(guards) && is_ok(&p); i++) {
        const char *guard = p.at = text_of(json_array_get(guards, i));
        if (is_about_layout(guard)) continue;
        tn_tensor *holds = read_expression(&p, OR);
        if (*(p.at += strspn(p.at, " \n"))) refuse(&p, "the text", p.at);
        excerpt shown = excerpt_of(guard, strlen(guard));
        char message[sizeof shown + 128];
        snprintf(message, sizeof message,
                 "the program was exported only for inputs with %s (the option check_guards=0 "
                 "leaves such tests out)",
                 shown.text);
        if (is_ok(&p)) aten_check(importer, holds, message);
        tn_fail_context(p.s, "guard \"%s\", which the option check_guards=0 leaves out",
                        shown.text);
    }
    json_decref(p.places);
}
