/* Turns the text of text.h into protobuf. The field numbers are those of onnx.proto. */
#include "tests/onnx/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/plugin.h>

#include "plugins/protobuf/writer.h"

enum { MOST_VALUES = 256 };

typedef struct parser {
    tn_scope *s;
    const char *at;
    pb_writer *model;
} parser;

typedef struct word {
    char text[96];
} word;

static const char *const dtype_names[] = {
    "",       "f32",      "u8",         "i8",     "u16",        "i16", "i32", "i64",
    "string", "bool",     "f16",        "f64",    "u32",        "u64", "c64", "c128",
    "bf16",   "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "u4",  "i4"};

static bool going(const parser *p) { return tn_scope_status(p->s) == TN_OK; }

static char peek(parser *p) {
    while (isspace((unsigned char)*p->at)) p->at++;
    return going(p) ? *p->at : '\0';
}

static bool take(parser *p, char mark) {
    if (peek(p) != mark) return false;
    p->at++;
    return true;
}

static void expect(parser *p, char mark) {
    if (!take(p, mark))
        tn_fail(p->s, TN_ERROR_STATE, "test text: expected %c at %.30s", mark, p->at);
}

/* A name or a number, which may be empty, or any text in quotes. */
static word take_word(parser *p) {
    word w = {""};
    bool is_quoted = take(p, '\'');
    size_t length = strcspn(p->at, is_quoted ? "'" : " \n,;:=<>()[]{}@");
    snprintf(w.text, sizeof w.text, "%.*s", (int)length, p->at);
    p->at += length + is_quoted;
    return w;
}

static bool take_keyword(parser *p, const char *keyword) {
    const char *before = p->at;
    if (strcmp(take_word(p).text, keyword) == 0) return true;
    p->at = before;
    return false;
}

/* For `while (next_item(p, ']', &count))`, over a list that is separated by commas. */
static bool next_item(parser *p, char end, int *count) {
    if (take(p, end)) return false;
    if ((*count)++) expect(p, ',');
    return going(p);
}

static void put_message(pb_writer *outer, uint32_t number, const pb_writer *inner) {
    pb_put_bytes(outer, number, pb_written(inner));
}

static void put_pair(pb_writer *outer, uint32_t number, const char *key, const char *value) {
    pb_writer pair = {.s = outer->s};
    pb_put_string(&pair, 1, key);
    pb_put_string(&pair, 2, value);
    put_message(outer, number, &pair);
}

static void put_float(pb_writer *w, uint32_t number, float value) {
    uint8_t field[5] = {(uint8_t)(number << 3 | PB_FIXED32)};
    memcpy(field + 1, &value, sizeof value);
    pb_put_raw(w, (pb_bytes){field, sizeof field});
}

static int dtype_code(parser *p, const char *name) {
    for (int code = 1; code < (int)(sizeof dtype_names / sizeof *dtype_names); code++)
        if (strcmp(dtype_names[code], name) == 0) return code;
    tn_fail(p->s, TN_ERROR_STATE, "test text: no dtype '%s' before %.30s", name, p->at);
    return 0;
}

/* Reads "{1,2}" into `data` as that dtype, and gives the count. */
static int take_values(parser *p, tn_dtype dtype, void *data) {
    int64_t whole[MOST_VALUES];
    double real[MOST_VALUES];
    int count = 0;
    expect(p, '{');
    while (count < MOST_VALUES && next_item(p, '}', &count)) {
        word w = take_word(p);
        whole[count - 1] = strtoll(w.text, NULL, 10);
        real[count - 1] = strtod(w.text, NULL);
    }
    if (going(p) && count)
        tn_convert(data, dtype, dtype == TN_I64 ? (void *)whole : real,
                   dtype == TN_I64 ? TN_I64 : TN_F64, count);
    return count;
}

static void put_listed(pb_writer *w, tn_dtype dtype, const uint8_t *data, size_t bytes) {
    size_t width = ((size_t)tn_dtype_bits(dtype) + 7) / 8;
    for (size_t at = 0; at < bytes; at += width) {
        int64_t bits = 0;
        memcpy(&bits, data + at, width);
        if (dtype == TN_F32)
            put_float(w, 4, pb_float((uint64_t)bits));
        else
            pb_put_int(w, dtype == TN_I64 ? 7 : 5, bits);
    }
}

static pb_writer take_tensor(parser *p) {
    pb_writer w = {.s = p->s};
    word dtype_name = take_word(p);
    expect(p, '[');
    for (int rank = 0; next_item(p, ']', &rank);)
        pb_put_int(&w, 1, strtoll(take_word(p).text, NULL, 10));
    pb_put_int(&w, 2, dtype_code(p, dtype_name.text));
    if (take_keyword(p, "external")) {
        put_pair(&w, 13, "location", take_word(p).text);
        put_pair(&w, 13, "offset", take_word(p).text);
        pb_put_int(&w, 14, 1);
        return w;
    }
    if (strcmp(dtype_name.text, "string") == 0) {
        expect(p, '{');
        for (int count = 0; next_item(p, '}', &count);) pb_put_string(&w, 6, take_word(p).text);
        return w;
    }
    bool is_listed = take_keyword(p, "listed");
    uint8_t data[MOST_VALUES * 8] = {0};
    tn_dtype dtype = tn_dtype_from_name(dtype_name.text);
    size_t bytes = (size_t)(take_values(p, dtype, data) * tn_dtype_bits(dtype) + 7) / 8;
    if (is_listed)
        put_listed(&w, dtype, data, bytes);
    else
        pb_put_bytes(&w, 9, (pb_bytes){data, bytes});
    return w;
}

static pb_writer take_type(parser *p) {
    pb_writer type = {.s = p->s}, inner = {.s = p->s}, shape = {.s = p->s};
    word kind = take_word(p);
    if (strcmp(kind.text, "sequence") == 0 || strcmp(kind.text, "optional") == 0) {
        pb_writer element = take_type(p);
        put_message(&inner, 1, &element);
        put_message(&type, kind.text[0] == 's' ? 4 : 9, &inner);
        return type;
    }
    pb_put_int(&inner, 1, dtype_code(p, kind.text));
    if (take(p, '[')) {
        for (int rank = 0; next_item(p, ']', &rank);) {
            pb_writer dim = {.s = p->s};
            word size = take_word(p);
            if (isalpha((unsigned char)size.text[0]))
                pb_put_string(&dim, 2, size.text);
            else if (size.text[0] != '?')
                pb_put_int(&dim, 1, strtoll(size.text, NULL, 10));
            put_message(&shape, 1, &dim);
        }
        put_message(&inner, 2, &shape);
    }
    put_message(&type, 1, &inner);
    return type;
}

static pb_writer take_statements(parser *p, bool is_function);

/* Writes a number into the field for its kind, and gives the attribute's type. */
static int put_number(pb_writer *w, word number, bool is_listed) {
    if (strchr(number.text, '.')) {
        put_float(w, is_listed ? 7 : 2, strtof(number.text, NULL));
        return is_listed ? 6 : 1;
    }
    pb_put_int(w, is_listed ? 8 : 3, strtoll(number.text, NULL, 10));
    return is_listed ? 7 : 2;
}

static pb_writer take_attribute(parser *p) {
    pb_writer w = {.s = p->s};
    int type = 7;
    pb_put_string(&w, 1, take_word(p).text);
    expect(p, '=');
    if (take(p, '@')) {
        pb_put_string(&w, 21, take_word(p).text);
        return w;
    }
    if (take(p, '[')) {
        for (int count = 0; next_item(p, ']', &count);) {
            bool is_text = peek(p) == '\'';
            if (is_text) pb_put_string(&w, 9, take_word(p).text);
            type = is_text ? 8 : put_number(&w, take_word(p), true);
        }
    } else if (take(p, '{')) {
        pb_writer graph = take_statements(p, false);
        expect(p, '}');
        put_message(&w, 6, &graph);
        type = 5;
    } else if (peek(p) == '\'') {
        pb_put_string(&w, 4, take_word(p).text);
        type = 3;
    } else if (isalpha((unsigned char)peek(p))) {
        pb_writer tensor = take_tensor(p);
        put_message(&w, 5, &tensor);
        type = 4;
    } else {
        type = put_number(&w, take_word(p), false);
    }
    pb_put_int(&w, 20, type);
    return w;
}

static void put_operator(pb_writer *w, word name, uint32_t name_number, uint32_t domain_number) {
    char *dot = strrchr(name.text, '.');
    pb_put_string(w, name_number, dot ? dot + 1 : name.text);
    if (dot)
        pb_put_bytes(w, domain_number, (pb_bytes){(uint8_t *)name.text, (size_t)(dot - name.text)});
}

static pb_writer take_node(parser *p) {
    pb_writer w = {.s = p->s};
    const char *start = p->at;
    word name = take_word(p);
    if (take(p, ':'))
        pb_put_string(&w, 3, name.text);
    else
        p->at = start;
    for (int count = 0; next_item(p, '=', &count);) pb_put_string(&w, 2, take_word(p).text);
    put_operator(&w, take_word(p), 4, 7);
    bool has_attributes = take(p, '<');
    for (int count = 0; has_attributes && next_item(p, '>', &count);) {
        pb_writer attribute = take_attribute(p);
        put_message(&w, 5, &attribute);
    }
    expect(p, '(');
    for (int count = 0; next_item(p, ')', &count);) pb_put_string(&w, 1, take_word(p).text);
    return w;
}

static void take_value(parser *p, pb_writer *graph, bool is_function, bool is_output) {
    word name = take_word(p);
    if (is_function) {
        pb_put_string(graph, 4 + is_output, name.text);
        return;
    }
    pb_writer value = {.s = p->s};
    pb_put_string(&value, 1, name.text);
    if (isalpha((unsigned char)peek(p))) {
        pb_writer type = take_type(p);
        put_message(&value, 2, &type);
    }
    put_message(graph, 11 + is_output, &value);
}

static void take_statement(parser *p, pb_writer *graph, bool is_function) {
    pb_writer w = {.s = p->s};
    if (take_keyword(p, "opset")) {
        pb_put_int(&w, 2, strtoll(take_word(p).text, NULL, 10));
        put_message(is_function ? graph : p->model, is_function ? 9 : 8, &w);
    } else if (take_keyword(p, "meta")) {
        word key = take_word(p);
        put_pair(p->model, 14, key.text, take_word(p).text);
    } else if (take_keyword(p, "in")) {
        take_value(p, graph, is_function, false);
    } else if (take_keyword(p, "out")) {
        take_value(p, graph, is_function, true);
    } else if (take_keyword(p, "const")) {
        word name = take_word(p);
        w = take_tensor(p);
        pb_put_string(&w, 8, name.text);
        put_message(graph, 5, &w);
    } else if (take_keyword(p, "default")) {
        w = take_attribute(p);
        put_message(graph, 11, &w);
    } else if (take_keyword(p, "function")) {
        word name = take_word(p);
        expect(p, '{');
        w = take_statements(p, true);
        expect(p, '}');
        put_operator(&w, name, 1, 10);
        put_message(p->model, 25, &w);
    } else {
        w = take_node(p);
        put_message(graph, is_function ? 7 : 1, &w);
    }
}

static pb_writer take_statements(parser *p, bool is_function) {
    pb_writer graph = {.s = p->s};
    while (peek(p) && peek(p) != '}') {
        take_statement(p, &graph, is_function);
        if (peek(p) && peek(p) != '}') expect(p, ';');
    }
    return graph;
}

pb_bytes text_model(tn_scope *s, const char *text) {
    pb_writer model = {.s = s};
    parser p = {s, text, &model};
    pb_put_int(&model, 1, 10);
    pb_writer graph = take_statements(&p, false);
    put_message(&model, 7, &graph);
    return pb_written(&model);
}

pb_bytes text_tensor(tn_scope *s, const char *text) {
    pb_writer tensor = take_tensor(&(parser){s, text, NULL});
    return pb_written(&tensor);
}

int text_tensors(tn_scope *s, const char *text, tn_tensor **tensors, int most) {
    parser p = {s, text, NULL};
    int count = 0;
    for (; count < most && peek(&p); count++) {
        tn_dtype dtype = tn_dtype_from_name(take_word(&p).text);
        tn_dims shape = TN_DIMS();
        uint8_t data[MOST_VALUES * 8] = {0};
        expect(&p, '[');
        while (next_item(&p, ']', &shape.rank))
            shape.size[shape.rank - 1] = strtoll(take_word(&p).text, NULL, 10);
        if (take_values(&p, dtype, data) != tn_dims_product(&shape))
            tn_fail(s, TN_ERROR_STATE, "test text: the values before '%.30s' miss their shape",
                    p.at);
        tensors[count] = tn_from_data(s, data, dtype, shape);
    }
    return count;
}

bool text_write(const char *path, pb_bytes bytes) {
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    bool is_written = fwrite(bytes.data, 1, bytes.size, file) == bytes.size;
    return fclose(file) == 0 && is_written;
}
