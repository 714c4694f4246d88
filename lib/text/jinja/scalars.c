/* The tests, the filters of numbers and of any value, and what transformers adds to Jinja. */
#include <math.h>
#include <time.h>

#include "lib/text/jinja/jinja.h"

#define KIND(name) (1 << VALUE_##name)
enum { HAS_ITEMS = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(DICT) };

/* The variant is a set of kinds. */
static value is_of_kind(const call *c) {
    return bool_value(c->builtin->variant >> c->self.kind & 1);
}

static value is_truth(const call *c) {
    return bool_value(c->self.kind == VALUE_BOOL && c->self.integer == c->builtin->variant);
}

static value has_remainder(const call *c) {
    value divisor = *c->builtin->parameters ? c->at[0] : int_value(2);
    value remainder = apply_operator(c->j, slice_of("%"), c->self, divisor);
    return bool_value(values_equal(c->j, remainder, int_value(c->builtin->variant)));
}

enum { EQ, NE, LT, LE, GT, GE, IN };

static value compare(const call *c) {
    static const char *const signs[] = {"==", "!=", "<", "<=", ">", ">=", "in"};
    return apply_operator(c->j, slice_of(signs[c->builtin->variant]), c->self, c->at[0]);
}

static value is_same(const call *c) {
    value a = c->self, b = c->at[0];
    if (a.kind != b.kind) return bool_value(false);
    return bool_value(is_list(a) || has_entries(a) ? a.items == b.items : values_equal(c->j, a, b));
}

static value or_default(const call *c) {
    if (c->self.kind != VALUE_UNDEFINED && (is_true(c->self) || !is_true(c->at[1]))) return c->self;
    return c->given->count || c->at[0].kind != VALUE_UNDEFINED ? c->at[0] : text_value("");
}

/* The variant is the kind that it gives. */
static value as_number(const call *c) {
    value number = c->self;
    if (number.kind == VALUE_UNDEFINED) refuse_value(c->j, number, "");
    if (number.kind == VALUE_STRING)
        number = parse_number(filtered(c->j, "trim", number).string.text);
    bool is_float = c->builtin->variant == VALUE_FLOAT;
    if (is_numeric(number) && is_float) return float_value(real_of(number));
    if (is_integer(number)) return int_value(number.integer);
    if (is_numeric(number) && fabs(number.real) < 0x1p63) return int_value((int64_t)number.real);
    if (c->at[0].kind != VALUE_UNDEFINED) return c->at[0];
    return is_float ? float_value(0) : int_value(0);
}

static value absolute(const call *c) {
    bool is_negative = values_order(c->j, c->self, int_value(0)) < 0;
    return apply_operator(c->j, slice_of(is_negative ? "-" : "+"), int_value(0), c->self);
}

static value rounded(const call *c) {
    if (!is_numeric(c->self)) refuse_value(c->j, c->self, "cannot be rounded");
    double scale = is_absent(c->at[0]) ? 1 : pow(10, (double)integer_of(c->j, c->at[0]));
    double scaled = real_of(c->self) * scale;
    if (values_equal(c->j, c->at[1], text_value("ceil"))) return float_value(ceil(scaled) / scale);
    if (values_equal(c->j, c->at[1], text_value("floor")))
        return float_value(floor(scaled) / scale);
    return is_integer(c->self) && scale >= 1 ? c->self : float_value(rint(scaled) / scale);
}

static value to_json(const call *c) {
    json_style style = {.ascii = is_true(c->at[0]),
                        .sort_keys = is_true(c->at[3]),
                        .indents = !is_absent(c->at[1])};
    if (style.indents) style.indent = indentation(c->j, c->at[1]);
    style.item_separator.text = slice_of(style.indents ? "," : ", ");
    style.key_separator.text = slice_of(": ");
    if (!is_absent(c->at[2])) {
        style.item_separator = string_of(c->j, get_item(c->j, c->at[2], int_value(0)));
        style.key_separator = string_of(c->j, get_item(c->j, c->at[2], int_value(1)));
    }
    builder b = {0};
    write_json(c->j, &b, c->self, &style);
    return string_value(built(&b));
}

static value from_json(const call *c) {
    slice text = string_of(c->j, c->self).text;
    jinja_spend(c->j, 100 + 4 * text.length);
    uint64_t mark = tn_mark(c->j->s);
    json_t *json = json_parse(c->j->s, text);
    if (!json) {
        tn_fail_context(c->j->s, "the chat template, line %d", c->j->line);
        longjmp(c->j->on_error, 1);
    }
    value parsed = value_from_json(c->j, json, BY_USER, false);
    tn_drop_since(c->j->s, mark, NULL);
    return parsed;
}

static value raise_exception(const call *c) {
    slice text = to_string(c->j, c->at[0]).text;
    tn_fail(c->j->s, TN_ERROR_ARGUMENT, "the chat template refuses these messages: %.*s",
            (int)MIN(text.length, 1000), text.bytes);
    longjmp(c->j->on_error, 1);
}

static value format_time(const call *c) {
    enum { ROOM = 256 };
    string given = string_of(c->j, c->at[0]);
    char *format =
        memcpy(jinja_alloc(c->j, given.text.length + 1, 1), given.text.bytes, given.text.length);
    char *text = jinja_alloc(c->j, ROOM, 1);
    time_t now = time(NULL);
    struct tm local;
    slice written = {text, localtime_r(&now, &local) ? strftime(text, ROOM, format, &local) : 0};
    written.length = utf8_valid_length(written);
    builder b = {0};
    write_by(c->j, &b, written, given.authors ? BY_USER : BY_TEMPLATE);
    return string_value(built(&b));
}

const builtin scalar_builtins[] = {
    {"defined", TEST, "", is_of_kind, ~KIND(UNDEFINED) & INT16_MAX},
    {"undefined", TEST, "", is_of_kind, KIND(UNDEFINED)},
    {"none", TEST, "", is_of_kind, KIND(NONE)},
    {"string", TEST, "", is_of_kind, KIND(STRING)},
    {"mapping", TEST, "", is_of_kind, KIND(DICT)},
    {"iterable", TEST, "", is_of_kind, HAS_ITEMS},
    {"sequence", TEST, "", is_of_kind, HAS_ITEMS},
    {"boolean", TEST, "", is_of_kind, KIND(BOOL)},
    {"integer", TEST, "", is_of_kind, KIND(INT)},
    {"float", TEST, "", is_of_kind, KIND(FLOAT)},
    {"number", TEST, "", is_of_kind, KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"callable", TEST, "", is_of_kind, KIND(FUNCTION) | KIND(MACRO) | KIND(UNDEFINED)},
    {"true", TEST, "", is_truth, true},
    {"false", TEST, "", is_truth, false},
    {"odd", TEST, "", has_remainder, 1},
    {"even", TEST, "", has_remainder, 0},
    {"divisibleby", TEST, "num ", has_remainder, 0},
    {"sameas", TEST, "other ", is_same, 0},
    {"in", TEST, "seq ", compare, IN},
    {"eq", TEST, "other ", compare, EQ},
    {"equalto", TEST, "other ", compare, EQ},
    {"==", TEST, "other ", compare, EQ},
    {"ne", TEST, "other ", compare, NE},
    {"!=", TEST, "other ", compare, NE},
    {"lt", TEST, "other ", compare, LT},
    {"lessthan", TEST, "other ", compare, LT},
    {"<", TEST, "other ", compare, LT},
    {"le", TEST, "other ", compare, LE},
    {"<=", TEST, "other ", compare, LE},
    {"gt", TEST, "other ", compare, GT},
    {"greaterthan", TEST, "other ", compare, GT},
    {">", TEST, "other ", compare, GT},
    {"ge", TEST, "other ", compare, GE},
    {">=", TEST, "other ", compare, GE},
    {"default", FILTER, "default_value boolean ", or_default, 0},
    {"d", FILTER, "default_value boolean ", or_default, 0},
    {"int", FILTER, "default ", as_number, VALUE_INT},
    {"float", FILTER, "default ", as_number, VALUE_FLOAT},
    {"abs", FILTER, "", absolute, 0},
    {"round", FILTER, "precision method ", rounded, 0},
    {"tojson", FILTER, "ensure_ascii indent separators sort_keys ", to_json, 0},
    {"from_json", FILTER, "", from_json, 0},
    {"raise_exception", GLOBAL, "message ", raise_exception, 0},
    {"strftime_now", GLOBAL, "format ", format_time, 0},
    {0}};
