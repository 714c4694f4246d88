/* The filters and methods of strings. As a filter, each takes any value by its text. */
#include <utf8proc.h>

#include "lib/text/jinja/jinja.h"

enum { LEFT = 1, RIGHT = 2 };
enum { LOWER, UPPER, CAPITALIZE, TITLE, TITLE_FILTER };

static string self_text(const call *c) { return to_string(c->j, c->self); }

/* Python counts four control characters as well. */
static bool is_space(int32_t code) {
    return is_white_space(code) || (code >= 0x1c && code <= 0x1f);
}

/* `set` is a string of characters, or else it stands for white space. */
static bool is_in_set(jinja *j, int32_t code, value set) {
    char room[4];
    jinja_spend(j, 1);
    if (is_absent(set)) return is_space(code);
    return find_text(j, string_of(j, set).text, utf8_encode(code, room), 0) != NOT_FOUND;
}

static string stripped(jinja *j, string text, value set, int sides) {
    size_t start = 0, end = text.text.length;
    for (size_t at = 0; sides & LEFT && start < end; start = at)
        if (!is_in_set(j, utf8_next(text.text.bytes, &at), set)) break;
    for (size_t at = end; sides & RIGHT && start < end; end = at)
        if (!is_in_set(j, utf8_previous(text.text.bytes, &at), set)) break;
    return string_part(text, start, end);
}

static value strip(const call *c) {
    return string_value(stripped(c->j, self_text(c), c->at[0], c->builtin->variant));
}

static bool wants_upper(int variant, int32_t previous) {
    if (variant == TITLE) return previous < 0 || !is_of_class(previous, 'L');
    if (variant == TITLE_FILTER)
        return previous < 0 || is_space(previous) ||
               (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
    return variant == UPPER || (variant == CAPITALIZE && previous < 0);
}

static value change_case(const call *c) {
    string text = self_text(c);
    builder b = {0};
    int32_t previous = -1;
    jinja_spend(c->j, text.text.length);
    for (size_t at = 0; at < text.text.length;) {
        char room[4];
        uint8_t author = author_at(text, at);
        int32_t code = utf8_next(text.text.bytes, &at), mapped[3] = {utf8proc_toupper(code)};
        int count = 1;
        if (!wants_upper(c->builtin->variant, previous)) {
            count = map_lowercase(code, mapped);
        } else if (code == 0xdf) { /* sharp s */
            mapped[0] = 'S';
            mapped[count++] = c->builtin->variant == UPPER ? 'S' : 's';
        }
        for (int i = 0; i < count; i++) write_by(c->j, &b, utf8_encode(mapped[i], room), author);
        previous = code;
    }
    return string_value(built(&b));
}

static int64_t count_or_all(jinja *j, value count) {
    return is_absent(count) || integer_of(j, count) < 0 ? INT64_MAX : count.integer;
}

static value replace(const call *c) {
    string text = self_text(c), old = to_string(c->j, c->at[0]), with = to_string(c->j, c->at[1]);
    builder b = {0};
    size_t done = 0, from = 0;
    for (int64_t left = count_or_all(c->j, c->at[2]); left > 0; left--) {
        size_t at = find_text(c->j, text.text, old.text, from);
        if (at == NOT_FOUND) break;
        write_string(c->j, &b, string_part(text, done, at));
        write_string(c->j, &b, with);
        from = done = at + old.text.length;
        if (!old.text.length) from += at < text.text.length ? utf8_width(text.text.bytes[at]) : 1;
    }
    write_string(c->j, &b, string_part(text, done, text.text.length));
    return string_value(built(&b));
}

/* Where the first separator from one side starts, with *end set; NOT_FOUND if there is none. */
static size_t find_separator(jinja *j, slice text, value separator, int side, size_t *end) {
    slice part = is_absent(separator) ? slice_of("") : string_of(j, separator).text;
    if (!is_absent(separator) && side == LEFT) {
        size_t at = find_text(j, text, part, 0);
        *end = at + part.length;
        return at;
    }
    for (size_t i = 0; i <= text.length; i++) {
        size_t at = side == LEFT ? i : text.length - i;
        jinja_spend(j, 1 + part.length / 64);
        *end = at + part.length;
        if (!is_absent(separator) ? slice_starts_with(slice_from(text, at), part)
                                  : at < text.length && !utf8_continues(text.bytes[at]) &&
                                        is_space(utf8_next(text.bytes, end)))
            return at;
    }
    return NOT_FOUND;
}

static value split(const call *c) {
    int side = c->builtin->variant;
    string rest = self_text(c);
    value parts = new_collection(c->j, VALUE_LIST), separator = c->at[0];
    if (!is_absent(separator) && !is_true(separator)) jinja_fail(c->j, "the separator is empty");
    for (int64_t left = count_or_all(c->j, c->at[1]);; left--) {
        if (is_absent(separator)) rest = stripped(c->j, rest, separator, side);
        size_t end,
            start = left ? find_separator(c->j, rest.text, separator, side, &end) : NOT_FOUND;
        if (start == NOT_FOUND) break;
        string before = string_part(rest, 0, start),
               after = string_part(rest, end, rest.text.length);
        list_add(c->j, parts.items, string_value(side == LEFT ? before : after));
        rest = side == LEFT ? after : before;
    }
    if (rest.text.length || !is_absent(separator)) list_add(c->j, parts.items, string_value(rest));
    const value backwards[] = {none_value(), none_value(), int_value(-1)};
    return side == LEFT ? parts : get_slice(c->j, parts, backwards);
}

static value lines_of(jinja *j, string text) {
    value lines = new_collection(j, VALUE_LIST);
    size_t start = 0, length = text.text.length;
    jinja_spend(j, length / 4);
    for (size_t at = 0; at < length;) {
        size_t end = at;
        int32_t code = utf8_next(text.text.bytes, &at);
        if ((code < '\n' || code > '\r') && (code < 0x1c || code > 0x1e) && code != 0x85 &&
            code != 0x2028 && code != 0x2029)
            continue;
        if (code == '\r' && at < length && text.text.bytes[at] == '\n') at++;
        list_add(j, lines.items, string_value(string_part(text, start, end)));
        start = at;
    }
    if (start < length) list_add(j, lines.items, string_value(string_part(text, start, length)));
    return lines;
}

static value split_lines(const call *c) { return lines_of(c->j, self_text(c)); }

string indentation(jinja *j, value width) {
    if (width.kind == VALUE_STRING) return width.string;
    return apply_operator(j, slice_of("*"), text_value(" "), int_value(integer_of(j, width)))
        .string;
}

static value indent(const call *c) {
    string spaces = indentation(c->j, is_absent(c->at[0]) ? int_value(4) : c->at[0]);
    value ended = apply_operator(c->j, slice_of("~"), c->self, text_value("\n"));
    const list *lines = lines_of(c->j, ended.string).items;
    builder b = {0};
    for (size_t i = 0; i < lines->count; i++) {
        if (i) write_text(c->j, &b, "\n");
        if (i ? is_true(lines->at[i]) || is_true(c->at[2]) : is_true(c->at[1]))
            write_string(c->j, &b, spaces);
        write_string(c->j, &b, lines->at[i].string);
    }
    return string_value(built(&b));
}

/* Of one string, or of any in a tuple. */
static value has_affix(const call *c) {
    slice text = self_text(c).text;
    value given = c->at[0];
    const list *affixes = is_list(given) ? given.items : &(list){&given, 1, 1};
    for (size_t i = 0; i < affixes->count; i++) {
        slice affix = string_of(c->j, affixes->at[i]).text;
        jinja_spend(c->j, 1 + affix.length / 16);
        if (c->builtin->variant == LEFT ? slice_starts_with(text, affix)
                                        : slice_ends_with(text, affix))
            return bool_value(true);
    }
    return bool_value(false);
}

static value remove_affix(const call *c) {
    string text = self_text(c);
    size_t length = text.text.length,
           cut = is_true(has_affix(c)) ? string_of(c->j, c->at[0]).text.length : 0;
    return string_value(c->builtin->variant == LEFT ? string_part(text, cut, length)
                                                    : string_part(text, 0, length - cut));
}

static value find(const call *c) {
    string text = self_text(c);
    value part = string_value(string_of(c->j, c->at[0]));
    size_t end, at = find_separator(c->j, text.text, part, c->builtin->variant, &end);
    if (at == NOT_FOUND) return int_value(-1);
    return int_value((int64_t)length_of(c->j, string_value(string_part(text, 0, at))));
}

static value count(const call *c) { return int_value((int64_t)split(c).items->count - 1); }

/* Whether it is not empty, and all of one class. */
static value is_all(const call *c) {
    slice text = self_text(c).text;
    char major = (char)c->builtin->variant;
    jinja_spend(c->j, text.length);
    for (size_t at = 0; at < text.length;) {
        int32_t code = utf8_next(text.bytes, &at);
        if (major == ' ' ? !is_space(code) : !is_of_class(code, major)) return bool_value(false);
    }
    return bool_value(text.length > 0);
}

static value escape(const call *c) {
    static const char marks[5] = {"&<>'\""};
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (c->self.is_markup) return c->self;
    string text = self_text(c);
    builder b = {0};
    jinja_spend(c->j, text.text.length);
    for (size_t at = 0; at < text.text.length; at++) {
        const char *mark = memchr(marks, text.text.bytes[at], sizeof marks);
        write_by(c->j, &b,
                 mark ? slice_of(entities[mark - marks]) : (slice){text.text.bytes + at, 1},
                 author_at(text, at));
    }
    return (value){VALUE_STRING, true, .string = built(&b)};
}

/* The argument that {}, {0} or {name} stands for. */
static value field_value(const call *c, slice field, size_t *next) {
    value number = field.length ? parse_number(field) : int_value((int64_t)(*next)++);
    if (number.kind == VALUE_INT && (uint64_t)number.integer < c->given->count)
        return c->given->at[number.integer];
    const value *named = dict_find(c->j, c->named, slice_value(field));
    if (!named) jinja_fail(c->j, "format has no value for the field \"%.*s\"", SHOWN(field));
    return *named;
}

/* The method has fields in braces, and the filter has %s and %d. Neither takes a width. */
static value format(const call *c) {
    string text = self_text(c);
    const char *bytes = text.text.bytes;
    size_t length = text.text.length, next = 0;
    builder b = {0};
    jinja_spend(c->j, length);
    for (size_t at = 0; at < length; at++) {
        bool is_mark =
            c->builtin->uses == FILTER ? bytes[at] == '%' : bytes[at] == '{' || bytes[at] == '}';
        if (!is_mark || (at + 1 < length && bytes[at + 1] == bytes[at])) {
            at += is_mark;
            write_string(c->j, &b, string_part(text, at, at + 1));
            continue;
        }
        size_t end = bytes[at] == '{' ? slice_find(text.text, slice_of("}"), at) : at + 1;
        if (end >= length || bytes[at] == '}' ||
            (bytes[at] == '%' && bytes[end] != 's' && bytes[end] != 'd'))
            jinja_fail(c->j, "the format \"%.*s\" is not supported", SHOWN(text.text));
        value field = field_value(c, string_part(text, at + 1, end).text, &next);
        if (bytes[end] == 'd') field = filtered(c->j, "int", field);
        write_value(c->j, &b, field);
        at = end;
    }
    return string_value(built(&b));
}

/* The variant says whether it becomes markup. */
static value as_string(const call *c) {
    return (value){VALUE_STRING, c->builtin->variant || c->self.is_markup, .string = self_text(c)};
}

const builtin string_builtins[] = {{"trim", FILTER, "chars ", strip, LEFT | RIGHT},
                                   {"strip", OF_STRING, "chars ", strip, LEFT | RIGHT},
                                   {"lstrip", OF_STRING, "chars ", strip, LEFT},
                                   {"rstrip", OF_STRING, "chars ", strip, RIGHT},
                                   {"string", FILTER, "", as_string, false},
                                   {"safe", FILTER, "", as_string, true},
                                   {"lower", FILTER | OF_STRING, "", change_case, LOWER},
                                   {"upper", FILTER | OF_STRING, "", change_case, UPPER},
                                   {"capitalize", FILTER | OF_STRING, "", change_case, CAPITALIZE},
                                   {"title", OF_STRING, "", change_case, TITLE},
                                   {"title", FILTER, "", change_case, TITLE_FILTER},
                                   {"replace", FILTER | OF_STRING, "old new count ", replace, 0},
                                   {"split", OF_STRING, "sep maxsplit ", split, LEFT},
                                   {"rsplit", OF_STRING, "sep maxsplit ", split, RIGHT},
                                   {"splitlines", OF_STRING, "", split_lines, 0},
                                   {"indent", FILTER, "width first blank ", indent, 0},
                                   {"startswith", OF_STRING, "prefix ", has_affix, LEFT},
                                   {"endswith", OF_STRING, "suffix ", has_affix, RIGHT},
                                   {"removeprefix", OF_STRING, "prefix ", remove_affix, LEFT},
                                   {"removesuffix", OF_STRING, "suffix ", remove_affix, RIGHT},
                                   {"find", OF_STRING, "sub ", find, LEFT},
                                   {"rfind", OF_STRING, "sub ", find, RIGHT},
                                   {"count", OF_STRING, "sub ", count, LEFT},
                                   {"isdigit", OF_STRING, "", is_all, 'N'},
                                   {"isalpha", OF_STRING, "", is_all, 'L'},
                                   {"isspace", OF_STRING, "", is_all, ' '},
                                   {"escape", FILTER, "", escape, 0},
                                   {"e", FILTER, "", escape, 0},
                                   {"format", FILTER, NULL, format, 0},
                                   {"format", OF_STRING, NULL, format, 0},
                                   {0}};
