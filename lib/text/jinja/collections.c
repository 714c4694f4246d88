/* The filters and methods of lists and dicts, and the functions that make them. */
#include "lib/text/jinja/jinja.h"

enum { KEYS = 1, VALUES = 2 };
enum { REJECTS = 1, BY_ATTRIBUTE = 2 };
enum { LONGEST_RANGE = 100000 }; /* as in Jinja's sandbox */

static value length(const call *c) { return int_value((int64_t)length_of(c->j, c->self)); }

static value as_list(const call *c) {
    const list *items = items_of(c->j, c->self);
    value copy = new_collection(c->j, VALUE_LIST);
    for (size_t i = 0; i < items->count; i++) list_add(c->j, copy.items, items->at[i]);
    return copy;
}

/* The variant is the index. */
static value end_item(const call *c) {
    return get_item(c->j, as_list(c), int_value(c->builtin->variant));
}

static value reverse(const call *c) {
    const value backwards[] = {none_value(), none_value(), int_value(-1)};
    return get_slice(c->j, c->self.kind == VALUE_STRING ? c->self : as_list(c), backwards);
}

/* `path` is an index, or names with dots between them; without one, the item itself. */
static value attribute_at(jinja *j, value item, value path) {
    if (is_absent(path)) return item;
    if (path.kind != VALUE_STRING) return get_item(j, item, path);
    for (slice rest = path.string.text;;) {
        size_t dot = find_text(j, rest, slice_of("."), 0);
        slice name = {rest.bytes, MIN(dot, rest.length)};
        value index = parse_number(name);
        item = get_item(j, item, index.kind == VALUE_INT ? index : slice_value(name));
        if (dot == NOT_FOUND) return item;
        rest = slice_from(rest, dot + 1);
    }
}

static list *keys_for(jinja *j, const list *items, value path, bool case_sensitive) {
    list *keys = new_collection(j, VALUE_LIST).items;
    for (size_t i = 0; i < items->count; i++) {
        value key = attribute_at(j, items->at[i], path);
        list_add(j, keys,
                 key.kind == VALUE_STRING && !case_sensitive ? filtered(j, "lower", key) : key);
    }
    return keys;
}

static value joined(jinja *j, const list *items, string separator) {
    builder b = {0};
    jinja_spend(j, items->count);
    for (size_t i = 0; i < items->count; i++) {
        if (i) write_string(j, &b, separator);
        write_value(j, &b, items->at[i]);
    }
    return string_value(built(&b));
}

static value join(const call *c) {
    return joined(c->j, keys_for(c->j, items_of(c->j, c->self), c->at[1], true),
                  to_string(c->j, c->at[0]));
}

static value join_method(const call *c) {
    return joined(c->j, items_of(c->j, c->at[0]), c->self.string);
}

static value sort(const call *c) {
    const list *items = items_of(c->j, c->self);
    return sorted_by(c->j, items, keys_for(c->j, items, c->at[2], is_true(c->at[1])),
                     is_true(c->at[0]));
}

/* The variant says whether it is the largest. */
static value extreme(const call *c) {
    const list *items = items_of(c->j, c->self),
               *keys = keys_for(c->j, items, c->at[1], is_true(c->at[0]));
    return get_item(c->j, sorted_by(c->j, items, keys, c->builtin->variant), int_value(0));
}

static value unique(const call *c) {
    const list *items = items_of(c->j, c->self),
               *keys = keys_for(c->j, items, c->at[1], is_true(c->at[0]));
    value seen = new_collection(c->j, VALUE_LIST), kept = new_collection(c->j, VALUE_LIST);
    for (size_t i = 0; i < items->count; i++) {
        if (value_contains(c->j, seen, keys->at[i])) continue;
        list_add(c->j, seen.items, keys->at[i]);
        list_add(c->j, kept.items, items->at[i]);
    }
    return kept;
}

static value sum(const call *c) {
    const list *terms = keys_for(c->j, items_of(c->j, c->self), c->at[0], true);
    value total = is_absent(c->at[1]) ? int_value(0) : c->at[1];
    for (size_t i = 0; i < terms->count; i++)
        total = apply_operator(c->j, slice_of("+"), total, terms->at[i]);
    return total;
}

/* Calls the filter or test that argument `first` names, with the arguments after that. */
static value call_given(const call *c, size_t first, int use, value item) {
    list rest = {c->given->at + first + 1, c->given->count - first - 1, 0};
    return call_named(c->j, string_of(c->j, c->given->at[first]).text, use, item, &rest, c->named);
}

static const list *items_if_any(const call *c) {
    return is_true(c->self) ? items_of(c->j, c->self) : new_collection(c->j, VALUE_LIST).items;
}

static value select_items(const call *c) {
    size_t first = c->builtin->variant & BY_ATTRIBUTE ? 1 : 0;
    if (c->given->count < first) jinja_fail(c->j, "%s needs an attribute", c->builtin->name);
    const list *items = items_if_any(c);
    const list *keys = keys_for(c->j, items, first ? c->given->at[0] : none_value(), true);
    value kept = new_collection(c->j, VALUE_LIST);
    for (size_t i = 0; i < items->count; i++) {
        value verdict =
            c->given->count > first ? call_given(c, first, TEST, keys->at[i]) : keys->at[i];
        if (is_true(verdict) != (c->builtin->variant & REJECTS))
            list_add(c->j, kept.items, items->at[i]);
    }
    return kept;
}

static value map(const call *c) {
    const value *path = dict_find(c->j, c->named, text_value("attribute"));
    const value *otherwise = dict_find(c->j, c->named, text_value("default"));
    if (!path && !c->given->count) jinja_fail(c->j, "map needs a filter or an attribute");
    list *items = keys_for(c->j, items_if_any(c), c->given->count ? none_value() : *path, true);
    for (size_t i = 0; i < items->count; i++) {
        if (c->given->count)
            items->at[i] = call_given(c, 0, FILTER, items->at[i]);
        else if (otherwise && items->at[i].kind == VALUE_UNDEFINED)
            items->at[i] = *otherwise;
    }
    return (value){VALUE_LIST, .items = items};
}

static value entries(const call *c) {
    value all = new_collection(c->j, VALUE_LIST);
    if (c->self.kind == VALUE_UNDEFINED) return all;
    if (c->self.kind != VALUE_DICT) refuse_value(c->j, c->self, "stands where a dict must");
    for (size_t i = 0; i < c->self.items->count; i += 2) {
        const value *entry = &c->self.items->at[i];
        value item = entry[c->builtin->variant == VALUES];
        if (c->builtin->variant == (KEYS | VALUES)) {
            item = new_collection(c->j, VALUE_TUPLE);
            list_add(c->j, item.items, entry[0]);
            list_add(c->j, item.items, entry[1]);
        }
        list_add(c->j, all.items, item);
    }
    return all;
}

static value sort_entries(const call *c) {
    const list *pairs = entries(c).items;
    value place = int_value(values_equal(c->j, c->at[1], text_value("value")));
    return sorted_by(c->j, pairs, keys_for(c->j, pairs, place, is_true(c->at[0])),
                     is_true(c->at[2]));
}

static value get(const call *c) {
    const value *found = dict_find(c->j, c->self.items, c->at[0]);
    return found ? *found : c->given->count > 1 ? c->at[1] : none_value();
}

/* From dicts or lists of pairs, and then from the named arguments. */
static void add_entries(const call *c, list *to) {
    for (size_t i = 0; i <= c->given->count; i++) {
        const list *from = c->named;
        bool is_pairs = i < c->given->count && c->given->at[i].kind != VALUE_DICT;
        if (i < c->given->count)
            from = is_pairs ? items_of(c->j, c->given->at[i]) : c->given->at[i].items;
        for (size_t k = 0; k < from->count; k++) {
            value first = from->at[k];
            if (is_pairs)
                dict_set(c->j, to, get_item(c->j, first, int_value(0)),
                         get_item(c->j, first, int_value(1)));
            else
                dict_set(c->j, to, first, from->at[++k]);
        }
    }
}

static value update(const call *c) {
    add_entries(c, c->self.items);
    return none_value();
}

/* The variant is its kind. */
static value new_dict(const call *c) {
    value made = new_collection(c->j, (value_kind)c->builtin->variant);
    add_entries(c, made.items);
    return made;
}

static value append(const call *c) {
    list_add(c->j, c->self.items, c->at[0]);
    return none_value();
}

static value pop(const call *c) {
    list *items = c->self.items;
    int64_t count = (int64_t)items->count,
            i = is_absent(c->at[0]) ? -1 : integer_of(c->j, c->at[0]);
    if (i < -count || i >= count) jinja_fail(c->j, "pop finds no such item");
    if (i < 0) i += count;
    value item = items->at[i];
    jinja_spend(c->j, (size_t)(count - i));
    memmove(&items->at[i], &items->at[i + 1], (--items->count - (size_t)i) * sizeof item);
    return item;
}

static value range(const call *c) {
    bool has_start = c->given->count > 1;
    int64_t at = has_start ? integer_of(c->j, c->at[0]) : 0,
            end = integer_of(c->j, c->at[has_start]);
    int64_t stride = c->given->count > 2 ? integer_of(c->j, c->at[2]) : 1;
    value numbers = new_collection(c->j, VALUE_LIST);
    if (!stride) jinja_fail(c->j, "a range's step is 0");
    while (stride > 0 ? at < end : at > end) {
        if (numbers.items->count == LONGEST_RANGE)
            jinja_fail(c->j, "a range is longer than %d", LONGEST_RANGE);
        list_add(c->j, numbers.items, int_value(at));
        if (__builtin_add_overflow(at, stride, &at)) break;
    }
    return numbers;
}

const builtin collection_builtins[] = {
    {"length", FILTER, "", length, 0},
    {"count", FILTER, "", length, 0},
    {"list", FILTER, "", as_list, 0},
    {"first", FILTER, "", end_item, 0},
    {"last", FILTER, "", end_item, -1},
    {"reverse", FILTER, "", reverse, 0},
    {"join", FILTER, "d attribute ", join, 0},
    {"join", OF_STRING, "iterable ", join_method, 0},
    {"sort", FILTER, "reverse case_sensitive attribute ", sort, 0},
    {"min", FILTER, "case_sensitive attribute ", extreme, false},
    {"max", FILTER, "case_sensitive attribute ", extreme, true},
    {"unique", FILTER, "case_sensitive attribute ", unique, 0},
    {"sum", FILTER, "attribute start ", sum, 0},
    {"select", FILTER, NULL, select_items, 0},
    {"reject", FILTER, NULL, select_items, REJECTS},
    {"selectattr", FILTER, NULL, select_items, BY_ATTRIBUTE},
    {"rejectattr", FILTER, NULL, select_items, BY_ATTRIBUTE | REJECTS},
    {"map", FILTER, NULL, map, 0},
    {"items", FILTER | OF_DICT, "", entries, KEYS | VALUES},
    {"keys", OF_DICT, "", entries, KEYS},
    {"values", OF_DICT, "", entries, VALUES},
    {"dictsort", FILTER, "case_sensitive by reverse ", sort_entries, KEYS | VALUES},
    {"get", OF_DICT, "key default ", get, 0},
    {"update", OF_DICT, NULL, update, 0},
    {"append", OF_LIST, "object ", append, 0},
    {"pop", OF_LIST, "index ", pop, 0},
    {"namespace", GLOBAL, NULL, new_dict, VALUE_NAMESPACE},
    {"dict", GLOBAL, NULL, new_dict, VALUE_DICT},
    {"range", GLOBAL, "start stop step ", range, 0},
    {0}};
