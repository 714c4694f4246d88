/* A recursive-descent parser for TorchScript's source. */
#include <math.h>
#include <stdlib.h>

#include "plugins/pytorch/program.h"
#include "plugins/pytorch/script/syntax.h"

enum { MAX_NESTING = 200, MAX_NAME = 1000 };

/* The function that last used a name, and the name's slot there. */
typedef struct use {
    int function;
    int slot;
} use;

typedef struct parser {
    import_arena *arena;
    const char *start, *at, *end;
    int brackets; /* that are open, inside which a line does not end */
    int depth;
    name_table names;
    use *uses;
    int function;
    int slot_count;
    syntax spare; /* stands in for any node once the scope has failed */
} parser;

static bool is_ok(const parser *p) { return tn_scope_status(p->arena->s) == TN_OK; }

static syntax *refuse(parser *p, const char *problem) {
    int line = 1;
    for (const char *c = p->start; is_ok(p) && c < p->at; c++) line += *c == '\n';
    tn_fail(p->arena->s, TN_ERROR_FORMAT, "line %d: %s", line, problem);
    p->at = p->end;
    return &p->spare;
}

static syntax *make(parser *p, syntax content) {
    syntax *node = is_ok(p) ? arena_allocate(p->arena, 1, sizeof *node) : NULL;
    if (!node) return refuse(p, "");
    *node = content;
    return node;
}

static syntax *make_constant(parser *p, aten_value content) {
    aten_value *value = arena_allocate(p->arena, 1, sizeof *value);
    if (value) *value = content;
    return make(p, (syntax){SYNTAX_CONSTANT, .value = value});
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool is_in_name(char c) {
    return c == '_' || is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c & 0x80;
}

/* The next character that counts, or 0 at the end. */
static char peek(parser *p) {
    while (p->at < p->end && (*p->at == ' ' || *p->at == '\r' || (p->brackets && *p->at == '\n')))
        p->at++;
    return p->at < p->end ? *p->at : '\0';
}

static bool accept(parser *p, const char *token) {
    size_t length = strlen(token);
    if (peek(p) != *token || (size_t)(p->end - p->at) < length || memcmp(p->at, token, length) != 0)
        return false;
    if (is_in_name(*token) && p->at + length < p->end && is_in_name(p->at[length])) return false;
    p->at += length;
    return true;
}

static void expect(parser *p, const char *token) {
    char problem[32];
    snprintf(problem, sizeof problem, "expected '%s'", token);
    if (!accept(p, token)) refuse(p, problem);
}

/* With `is_dotted`, as far as dots and names go on. */
static const char *read_name(parser *p, bool is_dotted) {
    peek(p);
    const char *start = p->at;
    while (p->at < p->end && (is_in_name(*p->at) || (is_dotted && *p->at == '.'))) p->at++;
    size_t length = (size_t)(p->at - start);
    if (length == 0 || length > MAX_NAME || is_digit(*start)) refuse(p, "expected a name");
    return is_ok(p) ? arena_text(p->arena, (pb_bytes){(const uint8_t *)start, length}) : "";
}

/* The point is moved into the exponent, since strtod would look for that of the host's locale. */
static syntax *read_number(parser *p, bool is_negative) {
    char text[400] = "-";
    size_t length = is_negative;
    long exponent = 0;
    bool is_float = false;
    for (; p->at < p->end && (is_digit(*p->at) || (*p->at == '.' && !is_float)); p->at++) {
        if (length > sizeof text - 32) return refuse(p, "a number is too long");
        if (*p->at != '.') text[length++] = *p->at;
        exponent -= is_float;
        is_float |= *p->at == '.';
    }
    if (p->at < p->end && *p->at == 'e') {
        bool is_small = ++p->at < p->end && *p->at == '-';
        long size = 0;
        for (p->at += p->at < p->end && !is_digit(*p->at); p->at < p->end && is_digit(*p->at);
             p->at++)
            if (size < 100000) size = size * 10 + (*p->at - '0');
        exponent += is_small ? -size : size;
        is_float = true;
    }
    text[length] = '\0';
    int64_t whole = strtoll(text, NULL, 10);
    if (!is_float)
        return make_constant(p, (aten_value){ATEN_INT, .integer = whole, .real = (double)whole});
    snprintf(text + length, sizeof text - length, "e%ld", exponent);
    return make_constant(p, (aten_value){ATEN_FLOAT, .real = strtod(text, NULL)});
}

static syntax *read_string(parser *p) {
    char quote = *p->at++;
    const char *close = p->at;
    while (close < p->end && *close != quote) close += *close == '\\' && close + 1 < p->end ? 2 : 1;
    if (close >= p->end) return refuse(p, "a string does not end");
    char *text = arena_allocate(p->arena, (size_t)(close - p->at) + 1, 1);
    for (char *to = text; text && p->at < close; to++) {
        *to = *p->at++;
        if (*to != '\\') continue;
        *to = *p->at++;
        if (*to == 'n' || *to == 't') *to = *to == 'n' ? '\n' : '\t';
        if (!is_digit(*to) || close - p->at < 2) continue;
        *to = (char)((*to & 7) << 6 | (p->at[0] & 7) << 3 | (p->at[1] & 7));
        p->at += 2;
    }
    p->at = close + 1;
    return make_constant(p, (aten_value){ATEN_STRING, .text = text});
}

static syntax *local_name(parser *p, const char *name) {
    if (!is_ok(p)) return &p->spare;
    use *last = &p->uses[names_add(&p->names, name)];
    if (last->function != p->function) *last = (use){p->function, p->slot_count++};
    return make(p, (syntax){SYNTAX_NAME, .slot = last->slot, .text = name});
}

static syntax *read_word(parser *p) {
    static const aten_value words[] = {{.kind = ATEN_NONE},
                                       {.kind = ATEN_BOOL},
                                       {ATEN_BOOL, .integer = 1, .real = 1},
                                       {ATEN_FLOAT, .real = INFINITY},
                                       {ATEN_FLOAT, .real = NAN}};
    const char *start = p->at, *name = read_name(p, false);
    int which = position_among(name, "None False True inf nan");
    if (which >= 0) return make_constant(p, words[which]);
    if (peek(p) != '.' || position_among(name, "torch ops __torch__") < 0)
        return local_name(p, name);
    p->at = start;
    return make_constant(p, (aten_value){ATEN_NAME, .text = read_name(p, true)});
}

static syntax *read_expression(parser *p);

/* In a list that is being made, links the node and gives where the next goes. */
static syntax **append(syntax **tail, syntax *node) {
    *tail = node;
    return &node->next;
}

/* After an opening bracket: items up to the closing one. *is_tuple gets whether a comma came. */
static syntax *read_items(parser *p, const char *close, bool *is_tuple) {
    syntax *first = NULL, **tail = &first;
    *is_tuple = false;
    p->brackets++;
    while (is_ok(p) && peek(p) != *close) {
        syntax *item = read_expression(p);
        if (item->kind == SYNTAX_NAME && accept(p, "="))
            item =
                make(p, (syntax){SYNTAX_KEYWORD, .text = item->text, .first = read_expression(p)});
        tail = append(tail, item);
        if (*close == '}' && accept(p, ":")) continue;
        if (!accept(p, ",")) break;
        *is_tuple = true;
    }
    expect(p, close);
    p->brackets--;
    return first;
}

/* One item alone is itself, and any other number a tuple. */
static syntax *read_group(parser *p, const char *close) {
    bool is_tuple;
    syntax *first = read_items(p, close, &is_tuple);
    return first && !is_tuple ? first : make(p, (syntax){SYNTAX_LIST, .first = first});
}

static syntax *read_atom(parser *p) {
    bool is_negative = accept(p, "-"), has_comma;
    char next = peek(p);
    if (is_digit(next)) return read_number(p, is_negative);
    if (is_negative && accept(p, "inf"))
        return make_constant(p, (aten_value){ATEN_FLOAT, .real = -INFINITY});
    if (next == '"' || next == '\'') return read_string(p);
    if (is_in_name(next)) return read_word(p);
    if (accept(p, "(")) return read_group(p, ")");
    if (accept(p, "["))
        return make(p, (syntax){SYNTAX_LIST, .first = read_items(p, "]", &has_comma)});
    if (accept(p, "{"))
        return make(p, (syntax){SYNTAX_DICT, .first = read_items(p, "}", &has_comma)});
    return refuse(p, "expected an expression");
}

static bool enter(parser *p) {
    if (++p->depth > MAX_NESTING) refuse(p, "the source nests over 200 deep");
    return is_ok(p);
}

static syntax *read_expression(parser *p) {
    syntax *node = enter(p) ? read_atom(p) : &p->spare;
    for (bool has_comma; is_ok(p);) {
        if (accept(p, "."))
            node = make(p, (syntax){SYNTAX_ATTRIBUTE, .text = read_name(p, false), .first = node});
        else if (accept(p, "("))
            node = make(
                p, (syntax){SYNTAX_CALL, .first = node, .second = read_items(p, ")", &has_comma)});
        else if (accept(p, "["))
            node = make(p, (syntax){SYNTAX_SUBSCRIPT, .first = node, .second = read_group(p, "]")});
        else
            break;
    }
    p->depth--;
    return node;
}

/* Expressions with commas between them and no brackets. */
static syntax *read_expressions(parser *p) {
    syntax *first = read_expression(p), **tail = &first->next;
    if (peek(p) != ',') return first;
    while (accept(p, ",") && !strchr("=\n", peek(p))) tail = append(tail, read_expression(p));
    return make(p, (syntax){SYNTAX_LIST, .first = first});
}

/* Goes to the start of the next line that has anything on it, and gives its indentation, or -1. */
static int next_line(parser *p) {
    for (;;) {
        const char *line = p->at;
        char first = peek(p);
        if (first != '\n' && first != '#') {
            int indentation = p->at < p->end ? (int)(p->at - line) : -1;
            p->at = line;
            return indentation;
        }
        while (p->at < p->end && *p->at++ != '\n') continue;
    }
}

static void end_line(parser *p) {
    if (peek(p)) expect(p, "\n");
}

static syntax *read_block(parser *p, int outer);

static syntax *read_body(parser *p, int indentation) {
    expect(p, ":");
    end_line(p);
    return read_block(p, indentation);
}

/* `target: type = value`, with any of the three. */
static syntax *read_assignment(parser *p, syntax *(*read)(parser *p)) {
    syntax assignment = {SYNTAX_ASSIGN, .first = read(p)};
    if (accept(p, ":")) assignment.third = read_expression(p);
    if (accept(p, "=")) assignment.second = read(p);
    return make(p, assignment);
}

static syntax *read_function(parser *p, int indentation) {
    syntax function = {SYNTAX_FUNCTION, .text = read_name(p, false)}, **tail = &function.first;
    p->function++;
    p->slot_count = 0;
    expect(p, "(");
    p->brackets++;
    while (is_ok(p) && peek(p) != ')') {
        if (!accept(p, "*")) tail = append(tail, read_assignment(p, read_expression));
        if (!accept(p, ",")) break;
    }
    expect(p, ")");
    p->brackets--;
    for (const syntax *parameter = function.first; is_ok(p) && parameter;
         parameter = parameter->next)
        if (parameter->first->kind != SYNTAX_NAME) refuse(p, "expected a parameter's name");
    if (accept(p, "->")) read_expression(p);
    int own = p->function;
    function.second = read_body(p, indentation);
    function.slot = p->slot_count;
    if (p->function != own) refuse(p, "a function is defined inside another");
    return make(p, function);
}

static syntax *read_if(parser *p, int indentation) {
    syntax node = {SYNTAX_IF, .first = read_expression(p)};
    node.second = read_body(p, indentation);
    const char *line = next_line(p) == indentation ? p->at : NULL;
    if (line && accept(p, "else"))
        node.third = read_body(p, indentation);
    else if (line)
        p->at = line;
    return make(p, node);
}

static syntax *read_statement(parser *p, int indentation) {
    syntax node = {.kind = SYNTAX_ASSIGN};
    if (accept(p, "def")) return read_function(p, indentation);
    if (accept(p, "if")) return read_if(p, indentation);
    if (accept(p, "class")) {
        node = (syntax){SYNTAX_CLASS, .text = read_name(p, false)};
        if (accept(p, "(")) read_group(p, ")");
        node.second = read_body(p, indentation);
    } else if (accept(p, "for")) {
        node = (syntax){SYNTAX_FOR, .first = read_expression(p)};
        expect(p, "in");
        node.second = read_expression(p);
        node.third = read_body(p, indentation);
    } else if (accept(p, "while")) {
        node = (syntax){SYNTAX_WHILE, .first = read_expression(p)};
        node.second = read_body(p, indentation);
    } else if (accept(p, "with")) {
        /* The block of a mode, such as no_grad, is one that is always taken. */
        node = (syntax){SYNTAX_IF, .text = "with", .first = read_expression(p)};
        if (accept(p, "as")) read_expression(p);
        node.second = read_body(p, indentation);
    } else {
        if (accept(p, "return"))
            node = (syntax){SYNTAX_RETURN, .first = read_expressions(p)};
        else if (accept(p, "import"))
            read_name(p, true);
        else if (!accept(p, "pass"))
            node = *read_assignment(p, read_expressions);
        end_line(p);
    }
    return make(p, node);
}

/* The statements that are indented further than `outer`. */
static syntax *read_block(parser *p, int outer) {
    syntax *first = NULL, **tail = &first;
    enter(p);
    for (int indentation; is_ok(p) && (indentation = next_line(p)) > outer;)
        tail = append(tail, read_statement(p, indentation));
    p->depth--;
    return first;
}

syntax *syntax_parse(import_arena *arena, const char *text, size_t size) {
    parser p = {arena, text, text, text + size, .function = 1};
    size_t words = 1;
    for (size_t i = 0; i < size; i++)
        words += is_in_name(text[i]) && (i == 0 || !is_in_name(text[i - 1]));
    p.uses = arena_allocate(arena, words, sizeof *p.uses);
    if (!names_init(arena, &p.names, words) || !is_ok(&p)) return NULL;
    syntax *statements = read_block(&p, -1);
    return is_ok(&p) ? statements : NULL;
}
