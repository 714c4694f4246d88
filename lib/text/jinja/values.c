/* Python's values: comparing them, looking into them, and arithmetic. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "lib/text/jinja/jinja.h"

/* So many bytes that are only compared or searched count as a step. */
enum { BYTES_IN_STEP = 16 };

value new_collection(jinja *j, value_kind kind) {
    return (value){kind, .items = jinja_alloc(j, 1, sizeof(list))};
}

void list_add(jinja *j, list *to, value item) {
    if (to->count == to->capacity) {
        value *larger = jinja_alloc(j, to->capacity = 2 * to->capacity + 2, sizeof *larger);
        to->at = to->count ? memcpy(larger, to->at, to->count * sizeof *larger) : larger;
    }
    to->at[to->count++] = item;
}

value *dict_find(jinja *j, const list *dict, value key) {
    for (size_t i = 0; i < dict->count; i += 2)
        if (values_equal(j, dict->at[i], key)) return &dict->at[i + 1];
    return NULL;
}

void dict_set(jinja *j, list *dict, value key, value item) {
    value *found = dict_find(j, dict, key);
    if (found) {
        *found = item;
        return;
    }
    list_add(j, dict, key);
    list_add(j, dict, item);
}

static value authored(jinja *j, slice text, uint8_t author) {
    builder b = {0};
    write_by(j, &b, text, author);
    return string_value(built(&b));
}

/* Some templates make a token of a role, as in '<|' + role + '|>'. */
static bool is_plain_role(slice key, slice text) {
    return slice_is(key, "role") &&
           strspn(text.bytes, "abcdefghijklmnopqrstuvwxyz_") == text.length;
}

static value dict_from_json(jinja *j, json_t *json, uint8_t author, bool is_message) {
    value dict = new_collection(j, VALUE_DICT);
    if (is_message && slice_is(json_slice(json_object_get(json, "role")), "assistant"))
        author = BY_MODEL;
    const char *key;
    size_t length;
    json_t *item;
    json_object_keylen_foreach(json, key, length, item) {
        bool is_role = is_message && is_plain_role((slice){key, length}, json_slice(item));
        list_add(j, dict.items, authored(j, (slice){key, length}, author));
        list_add(j, dict.items, value_from_json(j, item, is_role ? BY_TEMPLATE : author, false));
    }
    return dict;
}

value value_from_json(jinja *j, json_t *json, uint8_t author, bool is_message) {
    if (json_is_string(json)) return authored(j, json_slice(json), author);
    if (json_is_integer(json)) return int_value(json_integer_value(json));
    if (json_is_real(json)) return float_value(json_real_value(json));
    if (json_is_boolean(json)) return bool_value(json_is_true(json));
    if (json_is_null(json)) return none_value();
    jinja_enter(j);
    value made = json_is_object(json) ? dict_from_json(j, json, author, is_message)
                                      : new_collection(j, VALUE_LIST);
    for (size_t i = 0; i < json_array_size(json); i++)
        list_add(j, made.items, value_from_json(j, json_array_get(json, i), author, is_message));
    jinja_leave(j);
    return made;
}

void refuse_value(jinja *j, value v, const char *complaint) {
    static const char *const kinds[] = {"",        "none",        "a bool",     "an integer",
                                        "a float", "a string",    "a list",     "a tuple",
                                        "a dict",  "a namespace", "a function", "a macro"};
    if (v.kind != VALUE_UNDEFINED) jinja_fail(j, "%s %s", kinds[v.kind], complaint);
    if (!v.string.text.length) jinja_fail(j, "a value is undefined");
    jinja_fail(j, "\"%.*s\" is undefined", SHOWN(v.string.text));
}

bool is_true(value v) {
    if (is_numeric(v)) return real_of(v) != 0;
    if (v.kind == VALUE_STRING) return v.string.text.length > 0;
    return is_list(v) || v.kind == VALUE_DICT ? v.items->count > 0 : !is_absent(v);
}

static bool collections_equal(jinja *j, value a, value b) {
    bool equal = a.items->count == b.items->count;
    jinja_enter(j);
    for (size_t i = 0; equal && i < a.items->count; i++) {
        const value *other = is_list(a) ? &b.items->at[i] : dict_find(j, b.items, a.items->at[i++]);
        equal = other && values_equal(j, a.items->at[i], *other);
    }
    jinja_leave(j);
    return equal;
}

bool values_equal(jinja *j, value a, value b) {
    jinja_spend(j, 1);
    if (is_integer(a) && is_integer(b)) return a.integer == b.integer;
    if (is_numeric(a) && is_numeric(b)) return real_of(a) == real_of(b);
    if (a.kind != b.kind) return false;
    if (a.kind == VALUE_STRING) {
        if (a.string.text.length == b.string.text.length)
            jinja_spend(j, a.string.text.length / BYTES_IN_STEP);
        return slice_equal(a.string.text, b.string.text);
    }
    if (is_list(a) || a.kind == VALUE_DICT) return a.items == b.items || collections_equal(j, a, b);
    return is_absent(a) || (a.kind == VALUE_NAMESPACE && a.items == b.items);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int values_order(jinja *j, value a, value b) {
    jinja_spend(j, 1);
    if (is_integer(a) && is_integer(b)) return ORDER(a.integer, b.integer);
    if (is_numeric(a) && is_numeric(b)) return ORDER(real_of(a), real_of(b));
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        slice x = a.string.text, y = b.string.text;
        jinja_spend(j, MIN(x.length, y.length) / BYTES_IN_STEP);
        int order = memcmp(x.bytes, y.bytes, MIN(x.length, y.length));
        return order ? order : ORDER(x.length, y.length);
    }
    if (!is_list(a) || a.kind != b.kind)
        refuse_value(j, b.kind == VALUE_UNDEFINED ? b : a, "cannot be put in order with that");
    int order = 0;
    jinja_enter(j);
    for (size_t i = 0; !order && i < MIN(a.items->count, b.items->count); i++)
        if (!values_equal(j, a.items->at[i], b.items->at[i]))
            order = values_order(j, a.items->at[i], b.items->at[i]);
    jinja_leave(j);
    return order ? order : ORDER(a.items->count, b.items->count);
}

/* A stretch at a time, since a long part may be compared at every byte. */
size_t find_text(jinja *j, slice text, slice part, size_t start) {
    enum { STRETCH = 256 };
    for (; start <= text.length && text.length - start >= part.length; start += STRETCH) {
        size_t end = MIN(text.length, start + STRETCH + part.length);
        size_t found = slice_find((slice){text.bytes, end}, part, start);
        size_t tried = MIN(found, end - part.length) - start + 1;
        jinja_spend(j, 1 + tried * (1 + part.length / 64) / BYTES_IN_STEP);
        if (found != NOT_FOUND) return found;
    }
    return NOT_FOUND;
}

bool value_contains(jinja *j, value container, value item) {
    if (container.kind == VALUE_STRING)
        return find_text(j, container.string.text, string_of(j, item).text, 0) != NOT_FOUND;
    if (container.kind == VALUE_DICT) return dict_find(j, container.items, item) != NULL;
    const list *items = items_of(j, container);
    for (size_t i = 0; i < items->count; i++)
        if (values_equal(j, items->at[i], item)) return true;
    return false;
}

int64_t integer_of(jinja *j, value v) {
    if (!is_integer(v)) refuse_value(j, v, "stands where an integer must");
    return v.integer;
}

string string_of(jinja *j, value v) {
    if (v.kind != VALUE_STRING) refuse_value(j, v, "stands where a string must");
    return v.string;
}

const list *items_of(jinja *j, value v) {
    if (is_list(v)) return v.items;
    list *items = new_collection(j, VALUE_LIST).items;
    if (v.kind == VALUE_DICT) {
        for (size_t i = 0; i < v.items->count; i += 2) list_add(j, items, v.items->at[i]);
    } else if (v.kind == VALUE_STRING) {
        for (size_t at = 0, end; at < v.string.text.length; at = end) {
            end = at + utf8_width(v.string.text.bytes[at]);
            list_add(j, items, string_value(string_part(v.string, at, end)));
        }
    } else if (v.kind != VALUE_UNDEFINED) {
        refuse_value(j, v, "has no items");
    }
    return items;
}

size_t length_of(jinja *j, value v) {
    if (v.kind == VALUE_DICT) return v.items->count / 2;
    if (v.kind != VALUE_STRING) return items_of(j, v)->count;
    jinja_spend(j, v.string.text.length / 4);
    return utf8_count(v.string.text);
}

static value method_of(jinja *j, value v, slice name) {
    int use = v.kind == VALUE_STRING ? OF_STRING
              : is_list(v)           ? OF_LIST
              : v.kind == VALUE_DICT ? OF_DICT
                                     : 0;
    const builtin *method = use ? find_builtin(j, name, use) : NULL;
    if (!method) return undefined_value(name);
    value *self = jinja_alloc(j, 1, sizeof *self);
    *self = v;
    return (value){VALUE_FUNCTION, .function = {method, self}};
}

/* A method goes before an entry of the same name, and in get_item after it. */
value get_attribute(jinja *j, value v, slice name) {
    if (v.kind == VALUE_UNDEFINED) refuse_value(j, v, "");
    value method = method_of(j, v, name);
    const value *found =
        has_entries(v) && is_absent(method) ? dict_find(j, v.items, slice_value(name)) : NULL;
    return found ? *found : method;
}

/* The characters [first, first + count). */
static value characters_of(string text, int64_t first, int64_t count) {
    size_t start = 0;
    for (; first > 0; first--) start += utf8_width(text.text.bytes[start]);
    size_t end = start;
    for (; count > 0; count--) end += utf8_width(text.text.bytes[end]);
    return string_value(string_part(text, start, end));
}

value get_item(jinja *j, value v, value key) {
    if (v.kind == VALUE_UNDEFINED) refuse_value(j, v, "");
    const value *found = has_entries(v) ? dict_find(j, v.items, key) : NULL;
    if (found) return *found;
    if (is_integer(key) && (is_list(v) || v.kind == VALUE_STRING)) {
        int64_t length = (int64_t)length_of(j, v),
                i = key.integer < 0 ? key.integer + length : key.integer;
        if (i >= 0 && i < length)
            return is_list(v) ? v.items->at[i] : characters_of(v.string, i, 1);
    }
    return key.kind == VALUE_STRING ? method_of(j, v, key.string.text)
                                    : undefined_value(slice_of(""));
}

static int64_t clamped_bound(jinja *j, value bound, int64_t length, bool is_backward,
                             bool is_start) {
    int64_t least = is_backward ? -1 : 0, most = least + length;
    if (bound.kind == VALUE_NONE) return is_start != is_backward ? least : most;
    int64_t at = integer_of(j, bound);
    return at < 0 ? MAX(at + length, least) : MIN(at, most);
}

value get_slice(jinja *j, value v, const value bounds[3]) {
    if (!is_list(v) && v.kind != VALUE_STRING) refuse_value(j, v, "cannot be sliced");
    int64_t length = (int64_t)length_of(j, v),
            stride = bounds[2].kind == VALUE_NONE ? 1 : integer_of(j, bounds[2]);
    if (!stride) jinja_fail(j, "a slice's step is 0");
    stride = MAX(MIN(stride, length + 1), -length - 1);
    int64_t start = clamped_bound(j, bounds[0], length, stride < 0, true);
    int64_t end = clamped_bound(j, bounds[1], length, stride < 0, false);
    if (v.kind == VALUE_STRING && stride == 1) return characters_of(v.string, start, end - start);
    const list *items = items_of(j, v);
    value part = new_collection(j, v.kind);
    builder text = {0};
    for (int64_t i = start; stride > 0 ? i < end : i > end; i += stride) {
        if (is_list(v))
            list_add(j, part.items, items->at[i]);
        else
            write_string(j, &text, items->at[i].string);
    }
    return is_list(v) ? part : string_value(built(&text));
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return false;
    }
    return true;
}

/* The operators of two characters are known here by one: f is // and p is **. */
static value integer_arithmetic(jinja *j, char sign, int64_t a, int64_t b) {
    int64_t result = 0;
    bool overflows;
    switch (sign) {
    case '+': overflows = __builtin_add_overflow(a, b, &result); break;
    case '-': overflows = __builtin_sub_overflow(a, b, &result); break;
    case '*': overflows = __builtin_mul_overflow(a, b, &result); break;
    case 'p': overflows = !integer_power(a, b, &result); break;
    default:
        if ((overflows = a == INT64_MIN && b == -1)) break;
        bool rounds_down = a % b && (a < 0) != (b < 0);
        result = sign == 'f' ? a / b - rounds_down : a % b + (rounds_down ? b : 0);
    }
    if (overflows) jinja_fail(j, "an integer passes 64 bits");
    return int_value(result);
}

static value arithmetic(jinja *j, char sign, value a, value b) {
    double x = real_of(a), y = real_of(b);
    if (y == 0 && strchr("/f%", sign)) jinja_fail(j, "division by zero");
    if (is_integer(a) && is_integer(b) && sign != '/' && (sign != 'p' || y >= 0))
        return integer_arithmetic(j, sign, a.integer, b.integer);
    switch (sign) {
    case '+': return float_value(x + y);
    case '-': return float_value(x - y);
    case '*': return float_value(x * y);
    case '/': return float_value(x / y);
    case 'f': return float_value(floor(x / y));
    case 'p': return float_value(pow(x, y));
    default: return float_value(fmod(x, y) + (fmod(x, y) != 0 && (x < 0) != (y < 0) ? y : 0));
    }
}

/* `parts`, which are all strings or all lists of one kind, end to end and `times` over. */
static value concatenation(jinja *j, const value *parts, int count, int64_t times) {
    value joined = is_list(parts[0]) ? new_collection(j, parts[0].kind) : none_value();
    builder text = {0};
    for (; times > 0; times--)
        for (int i = 0; i < count; i++) {
            jinja_spend(j, 1);
            if (!is_list(joined)) write_string(j, &text, parts[i].string);
            for (size_t k = 0; is_list(joined) && k < parts[i].items->count; k++)
                list_add(j, joined.items, parts[i].items->at[k]);
        }
    return is_list(joined) ? joined : string_value(built(&text));
}

value apply_operator(jinja *j, slice sign, value a, value b) {
    char first = sign.bytes[0];
    if (first == '=' || first == '!') return bool_value(values_equal(j, a, b) == (first == '='));
    if (first == 'i') return bool_value(value_contains(j, b, a));
    if (first == '<' || first == '>') {
        int order = first == '<' ? values_order(j, a, b) : values_order(j, b, a);
        return bool_value(order < 0 || (order == 0 && sign.length == 2));
    }
    if (first == '~')
        return concatenation(
            j, (value[]){string_value(to_string(j, a)), string_value(to_string(j, b))}, 2, 1);
    if (sign.length == 2) first = first == '/' ? 'f' : 'p';
    if (is_numeric(a) && is_numeric(b)) return arithmetic(j, first, a, b);
    bool is_sequence = is_list(a) || a.kind == VALUE_STRING;
    if (first == '+' && a.kind == b.kind && (a.is_markup || b.is_markup)) {
        value escaped[] = {filtered(j, "escape", a), filtered(j, "escape", b)};
        return filtered(j, "safe", concatenation(j, escaped, 2, 1));
    }
    if (first == '+' && is_sequence && a.kind == b.kind)
        return concatenation(j, (value[]){a, b}, 2, 1);
    if (first == '*' && is_sequence && is_integer(b)) return concatenation(j, &a, 1, b.integer);
    if (first == '*' && is_integer(a) && (is_list(b) || b.kind == VALUE_STRING))
        return concatenation(j, &b, 1, a.integer);
    if (first == '%' && a.kind == VALUE_STRING)
        return call_named(j, slice_of("format"), FILTER, a,
                          b.kind == VALUE_TUPLE ? b.items : &(list){&b, 1, 1}, &(list){0});
    char complaint[48];
    snprintf(complaint, sizeof complaint, "cannot be an operand of this %.*s", (int)sign.length,
             sign.bytes);
    refuse_value(j, is_sequence || is_numeric(a) ? b : a, complaint);
}

/* The point goes into the exponent, since strtod would want the locale's. */
value parse_number(slice text) {
    char digits[96];
    size_t count = 0, at = 0;
    long exponent = 0;
    bool has_point = false, has_digit = false;
    if (text.length > 64) return undefined_value(text);
    if (text.length && (text.bytes[0] == '-' || text.bytes[0] == '+'))
        digits[count++] = text.bytes[at++];
    for (; at < text.length && (text.bytes[at] | 0x20) != 'e'; at++) {
        char c = text.bytes[at];
        if (c >= '0' && c <= '9') {
            digits[count++] = c;
            exponent -= has_point;
            has_digit = true;
        } else if (c == '.' && !has_point) {
            has_point = true;
        } else if (c != '_') {
            return undefined_value(text);
        }
    }
    digits[count] = '\0';
    errno = 0;
    if (!has_digit) return undefined_value(text);
    if (at == text.length && !has_point) {
        int64_t number = strtoll(digits, NULL, 10);
        return errno ? undefined_value(text) : int_value(number);
    }
    value power = at < text.length ? parse_number(slice_from(text, at + 1)) : int_value(0);
    if (power.kind != VALUE_INT) return undefined_value(text);
    exponent += (long)MAX(MIN(power.integer, 9999), -9999);
    snprintf(digits + count, sizeof digits - count, "e%ld", exponent);
    return float_value(strtod(digits, NULL));
}

/* A merge sort of places. */
value sorted_by(jinja *j, const list *items, const list *keys, bool reverse) {
    size_t count = items->count, *from = jinja_alloc(j, count, sizeof *from),
           *to = jinja_alloc(j, count, sizeof *to);
    for (size_t i = 0; i < count; i++) from[i] = i;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start < count; start += 2 * width) {
            size_t middle = MIN(start + width, count), end = MIN(middle + width, count);
            for (size_t i = start, a = start, b = middle; i < end; i++) {
                int order = a == middle ? 1
                            : b == end  ? -1
                                        : values_order(j, keys->at[from[reverse ? b : a]],
                                                       keys->at[from[reverse ? a : b]]);
                to[i] = from[order > 0 ? b++ : a++];
            }
        }
        memcpy(from, to, count * sizeof *from);
    }
    value sorted = new_collection(j, VALUE_LIST);
    for (size_t i = 0; i < count; i++) list_add(j, sorted.items, items->at[from[i]]);
    return sorted;
}
