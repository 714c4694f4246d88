/* Values as text: as Python prints them, and as its json module does. */
#include <math.h>
#include <stdlib.h>

#include "lib/text/jinja/jinja.h"

/* The fewest digits that give the number back, without a point; `*point` of them come before it. */
static void shortest_digits(double number, char digits[32], int *point) {
    for (int precision = 0; precision < 17; precision++) {
        snprintf(digits, 32, "%.*e", precision, number);
        if (strtod(digits, NULL) == number) break;
    }
    char *end = strchr(digits, 'e'), *to = digits;
    *point = (int)strtol(end + 1, NULL, 10) + 1;
    for (const char *from = digits; from < end; from++)
        if (*from >= '0' && *from <= '9') *to++ = *from;
    *to = '\0';
}

static void write_float(jinja *j, builder *b, double number, bool is_json) {
    static const char zeros[] = "0000000000000000";
    char digits[32], text[80];
    int point;
    jinja_spend(j, 200);
    if (signbit(number) && !isnan(number)) write_text(j, b, "-");
    if (!isfinite(number)) {
        write_text(j, b,
                   isnan(number) ? (is_json ? "NaN" : "nan") : (is_json ? "Infinity" : "inf"));
        return;
    }
    shortest_digits(fabs(number), digits, &point);
    int count = (int)strlen(digits);
    if (point < -3 || point > 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1,
                 point - 1);
    else if (point <= 0)
        snprintf(text, sizeof text, "0.%.*s%s", -point, zeros, digits);
    else if (point >= count)
        snprintf(text, sizeof text, "%s%.*s.0", digits, point - count, zeros);
    else
        snprintf(text, sizeof text, "%.*s.%s", point, digits, digits + point);
    write_text(j, b, text);
}

/* Empty if the character stands for itself. */
static void escape_character(int32_t c, char quote, const json_style *json, char text[16]) {
    static const char plain[] = "\n\r\t\\\b\f", letters[] = "nrt\\bf";
    const char *known = c < 0x80 ? memchr(plain, c, json ? 6 : 4) : NULL;
    *text = '\0';
    if (known || c == quote)
        snprintf(text, 16, "\\%c", known ? letters[known - plain] : quote);
    else if (json && json->ascii && c > 0xffff)
        snprintf(text, 16, "\\u%04x\\u%04x", 0xd7c0 + (c >> 10 & 0x7ff), 0xdc00 + (c & 0x3ff));
    else if (json && (c < ' ' || (json->ascii && c >= 0x7f)))
        snprintf(text, 16, "\\u%04x", c);
    else if (!json && c != ' ' && (is_of_class(c, 'C') || is_of_class(c, 'Z')))
        snprintf(text, 16, c > 0xffff ? "\\U%08x" : c > 0xff ? "\\u%04x" : "\\x%02x", c);
}

static void write_quoted(jinja *j, builder *b, string text, const json_style *json) {
    const char *bytes = text.text.bytes;
    size_t length = text.text.length, done = 0;
    bool is_double = json || (memchr(bytes, '\'', length) && !memchr(bytes, '"', length));
    const char *quote = is_double ? "\"" : "'";
    write_text(j, b, quote);
    for (size_t at = 0; at < length;) {
        char escape[16];
        size_t start = at;
        escape_character(utf8_next(bytes, &at), *quote, json, escape);
        if (!*escape) continue;
        write_string(j, b, string_part(text, done, start));
        write_by(j, b, slice_of(escape), author_at(text, start));
        done = at;
    }
    write_string(j, b, string_part(text, done, length));
    write_text(j, b, quote);
}

static void write_collection(jinja *j, builder *b, value v) {
    const char *brackets = v.kind == VALUE_LIST ? "[]" : v.kind == VALUE_TUPLE ? "()" : "{}";
    jinja_enter(j);
    write_by(j, b, (slice){brackets, 1}, BY_TEMPLATE);
    for (size_t i = 0; i < v.items->count; i++) {
        value item = v.items->at[i];
        if (i) write_text(j, b, has_entries(v) && i % 2 ? ": " : ", ");
        if (item.kind == VALUE_STRING)
            write_quoted(j, b, item.string, NULL);
        else
            write_value(j, b, item.kind == VALUE_UNDEFINED ? text_value("Undefined") : item);
    }
    if (v.kind == VALUE_TUPLE && v.items->count == 1) write_text(j, b, ",");
    write_text(j, b, brackets + 1);
    jinja_leave(j);
}

void write_value(jinja *j, builder *b, value v) {
    char digits[24];
    switch (v.kind) {
    case VALUE_UNDEFINED: break;
    case VALUE_NONE: write_text(j, b, "None"); break;
    case VALUE_BOOL: write_text(j, b, v.integer ? "True" : "False"); break;
    case VALUE_INT:
        snprintf(digits, sizeof digits, "%" PRId64, v.integer);
        write_text(j, b, digits);
        break;
    case VALUE_FLOAT: write_float(j, b, v.real, false); break;
    case VALUE_STRING: write_string(j, b, v.string); break;
    case VALUE_FUNCTION:
    case VALUE_MACRO: refuse_value(j, v, "cannot be printed");
    default: write_collection(j, b, v);
    }
}

string to_string(jinja *j, value v) {
    if (v.kind == VALUE_STRING) return v.string;
    builder b = {0};
    write_value(j, &b, v);
    return built(&b);
}

static void new_line(jinja *j, builder *b, const json_style *style, int level) {
    if (!style->indents) return;
    write_text(j, b, "\n");
    jinja_spend(j, (size_t)level);
    for (; level > 0; level--) write_string(j, b, style->indent);
}

static void write_json_at(jinja *j, builder *b, value v, const json_style *style, int level);

static void write_json_key(jinja *j, builder *b, value key, const json_style *style) {
    builder spelt = {0};
    if (key.kind != VALUE_STRING) write_json_at(j, &spelt, key, style, 0);
    write_quoted(j, b, key.kind == VALUE_STRING ? key.string : built(&spelt), style);
    write_string(j, b, style->key_separator);
}

static void write_json_collection(jinja *j, builder *b, value v, const json_style *style,
                                  int level) {
    bool is_dict = v.kind == VALUE_DICT, sorts = is_dict && style->sort_keys;
    const list *items = items_of(j, v);
    if (sorts) items = sorted_by(j, items, items, false).items;
    jinja_enter(j);
    write_text(j, b, is_dict ? "{" : "[");
    for (size_t i = 0; i < items->count; i++) {
        value item = items->at[i];
        if (i) write_string(j, b, style->item_separator);
        new_line(j, b, style, level + 1);
        if (is_dict) write_json_key(j, b, item, style);
        if (is_dict) item = sorts ? get_item(j, v, item) : v.items->at[2 * i + 1];
        write_json_at(j, b, item, style, level + 1);
    }
    if (items->count) new_line(j, b, style, level);
    write_text(j, b, is_dict ? "}" : "]");
    jinja_leave(j);
}

static void write_json_at(jinja *j, builder *b, value v, const json_style *style, int level) {
    switch (v.kind) {
    case VALUE_NONE: write_text(j, b, "null"); break;
    case VALUE_BOOL: write_text(j, b, v.integer ? "true" : "false"); break;
    case VALUE_INT: write_value(j, b, v); break;
    case VALUE_FLOAT: write_float(j, b, v.real, true); break;
    case VALUE_STRING: write_quoted(j, b, v.string, style); break;
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_DICT: write_json_collection(j, b, v, style, level); break;
    default: refuse_value(j, v, "cannot be written as JSON");
    }
}

void write_json(jinja *j, builder *b, value v, const json_style *style) {
    write_json_at(j, b, v, style, 0);
}
