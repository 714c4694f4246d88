/* From lexemes to a tree, by recursive descent, with Jinja's precedence. */
#include "lib/text/jinja/lexer.h"

typedef struct parser {
    jinja *j;
    const lexeme *at;
    int loops; /* round the present statement, within its macro or captured block */
} parser;

static const lexeme *take(parser *p) {
    const lexeme *taken = p->at;
    p->at = taken->next;
    p->j->line = p->at->line;
    return taken;
}

static bool is_word(const lexeme *l, const char *word) {
    return (l->kind == LEXEME_NAME || l->kind == LEXEME_SYMBOL) && slice_is(l->text, word);
}

/* `words` has each between spaces. */
static bool is_among(const lexeme *l, const char *words) {
    char spaced[24];
    if ((l->kind != LEXEME_NAME && l->kind != LEXEME_SYMBOL) || l->text.length > 20) return false;
    snprintf(spaced, sizeof spaced, " %.*s ", (int)l->text.length, l->text.bytes);
    return strstr(words, spaced) != NULL;
}

static bool accept(parser *p, const char *word) { return is_word(p->at, word) && take(p); }

_Noreturn static void expected(const parser *p, const char *what) {
    if (p->at->kind == LEXEME_END) jinja_fail(p->j, "it ends where it needs %s", what);
    jinja_fail(p->j, "expected %s, but found \"%.*s\"", what, SHOWN(p->at->text));
}

static void expect(parser *p, const char *word) {
    if (!accept(p, word)) expected(p, word);
}

static slice take_name(parser *p) {
    if (p->at->kind != LEXEME_NAME) expected(p, "a name");
    return take(p)->text;
}

static node *new_node(const parser *p, node_kind kind, node *a, node *b) {
    node *n = jinja_alloc(p->j, 1, sizeof *n);
    *n = (node){.kind = kind, .line = p->j->line, .a = a, .b = b};
    return n;
}

static node *named_node(const parser *p, node_kind kind, slice name, node *a, node *b) {
    node *n = new_node(p, kind, a, b);
    n->name = name;
    return n;
}

static node *constant(const parser *p, value v) {
    node *n = new_node(p, NODE_CONSTANT, NULL, NULL);
    n->constant = v;
    return n;
}

static node *expression(parser *p);
static node *operand(parser *p, bool with_filters);

/* What lies between commas, up to and with `end`. */
static node *listed(parser *p, const char *end, node *(*item)(parser *p)) {
    node *first = NULL, **last = &first;
    while (!accept(p, end)) {
        for (*last = item(p); *last;) last = &(*last)->next;
        if (!accept(p, ",") && !is_word(p->at, end)) expected(p, end);
    }
    return first;
}

static node *entry(parser *p) {
    node *key = expression(p);
    expect(p, ":");
    key->next = expression(p);
    return key;
}

static node *argument(parser *p) {
    if (p->at->kind != LEXEME_NAME || !is_word(p->at->next, "=")) return expression(p);
    slice name = take_name(p);
    take(p);
    return named_node(p, NODE_KEYWORD, name, expression(p), NULL);
}

/* One item, or a tuple of several that needs no brackets. */
static node *tuple_of(parser *p, node *(*item)(parser *p)) {
    node *first = item(p), *last = first;
    if (!is_word(p->at, ",")) return first;
    while (accept(p, ",") && !is_among(p->at, " ) }} %} in = ")) last = last->next = item(p);
    return new_node(p, NODE_TUPLE, first, NULL);
}

static node *literal(parser *p) {
    if (p->at->kind == LEXEME_NUMBER) {
        value number = parse_number(p->at->text);
        if (number.kind == VALUE_UNDEFINED) expected(p, "a number of 64 bits");
        take(p);
        return constant(p, number);
    }
    builder text = {0};
    while (p->at->kind == LEXEME_STRING) write_by(p->j, &text, take(p)->text, BY_TEMPLATE);
    return constant(p, slice_value(built(&text).text));
}

static node *primary(parser *p) {
    if (p->at->kind == LEXEME_NUMBER || p->at->kind == LEXEME_STRING) return literal(p);
    if (accept(p, "true") || accept(p, "True")) return constant(p, bool_value(true));
    if (accept(p, "false") || accept(p, "False")) return constant(p, bool_value(false));
    if (accept(p, "none") || accept(p, "None")) return constant(p, none_value());
    if (p->at->kind == LEXEME_NAME) return named_node(p, NODE_NAME, take_name(p), NULL, NULL);
    if (accept(p, "[")) return new_node(p, NODE_LIST, listed(p, "]", expression), NULL);
    if (accept(p, "{")) return new_node(p, NODE_DICT, listed(p, "}", entry), NULL);
    if (!accept(p, "(")) expected(p, "an expression");
    node *inner =
        is_word(p->at, ")") ? new_node(p, NODE_TUPLE, NULL, NULL) : tuple_of(p, expression);
    expect(p, ")");
    return inner;
}

static node *bound(parser *p) { return is_among(p->at, " : ] ") ? NULL : expression(p); }

static node *subscript(parser *p, node *of) {
    node *n = new_node(p, NODE_ITEM, of, is_word(p->at, ":") ? NULL : expression(p));
    if (accept(p, ":")) {
        n->kind = NODE_SLICE;
        n->c = bound(p);
        if (accept(p, ":")) n->d = bound(p);
    }
    expect(p, "]");
    return n;
}

static node *postfixed(parser *p, node *n) {
    for (;;) {
        if (accept(p, "["))
            n = subscript(p, n);
        else if (accept(p, "("))
            n = new_node(p, NODE_CALL, n, listed(p, ")", argument));
        else if (!accept(p, "."))
            return n;
        else if (p->at->kind == LEXEME_NUMBER)
            n = new_node(p, NODE_ITEM, n, literal(p));
        else
            n = named_node(p, NODE_ATTRIBUTE, take_name(p), n, NULL);
    }
}

static node *filter(parser *p, node *of) {
    node *n = named_node(p, NODE_FILTER, take_name(p), of, NULL);
    if (accept(p, "(")) n->b = listed(p, ")", argument);
    return n;
}

/* Its one argument needs no brackets. */
static node *test(parser *p, node *of) {
    bool is_negated = accept(p, "not");
    node *n = named_node(p, NODE_TEST, take_name(p), of, NULL);
    bool starts_operand = p->at->kind == LEXEME_SYMBOL ? is_among(p->at, " [ { ")
                                                       : !is_among(p->at, " else or and if is ");
    if (accept(p, "("))
        n->b = listed(p, ")", argument);
    else if (starts_operand)
        n->b = postfixed(p, primary(p));
    return is_negated ? new_node(p, NODE_NOT, n, NULL) : n;
}

static node *operand(parser *p, bool with_filters) {
    jinja_enter(p->j);
    node *n;
    if (is_among(p->at, " - + ")) {
        slice sign = take(p)->text;
        n = named_node(p, NODE_OPERATOR, sign, constant(p, int_value(0)), operand(p, false));
    } else {
        n = postfixed(p, primary(p));
    }
    while (with_filters && is_among(p->at, " | is "))
        n = is_word(take(p), "|") ? filter(p, n) : test(p, n);
    jinja_leave(p->j);
    return n;
}

static node *arithmetic(parser *p, size_t level) {
    static const char *const levels[] = {" + - ", " ~ ", " * / // % ", " ** "};
    if (level == COUNT_OF(levels)) return operand(p, true);
    node *n = arithmetic(p, level + 1);
    while (is_among(p->at, levels[level])) {
        slice sign = take(p)->text;
        n = named_node(p, NODE_OPERATOR, sign, n, arithmetic(p, level + 1));
    }
    return n;
}

/* a < b < c is a < b and b < c. */
static node *comparison(parser *p) {
    node *left = arithmetic(p, 0), *all = NULL;
    for (;;) {
        bool is_negated = is_word(p->at, "not") && is_word(p->at->next, "in") && take(p);
        if (!is_among(p->at, " == != < <= > >= in ")) return all ? all : left;
        slice sign = take(p)->text;
        node *n = named_node(p, NODE_OPERATOR, sign, left, arithmetic(p, 0));
        left = n->b;
        if (is_negated) n = new_node(p, NODE_NOT, n, NULL);
        all = all ? new_node(p, NODE_AND, all, n) : n;
    }
}

static node *negation(parser *p) {
    if (!accept(p, "not")) return comparison(p);
    jinja_enter(p->j);
    node *n = new_node(p, NODE_NOT, negation(p), NULL);
    jinja_leave(p->j);
    return n;
}

static node *conjunction(parser *p) {
    node *n = negation(p);
    while (accept(p, "and")) n = new_node(p, NODE_AND, n, negation(p));
    return n;
}

static node *disjunction(parser *p) {
    node *n = conjunction(p);
    while (accept(p, "or")) n = new_node(p, NODE_OR, n, conjunction(p));
    return n;
}

static node *expression(parser *p) {
    jinja_enter(p->j);
    node *n = disjunction(p);
    while (accept(p, "if")) {
        n = new_node(p, NODE_CONDITIONAL, n, disjunction(p));
        if (accept(p, "else")) n->c = expression(p);
    }
    jinja_leave(p->j);
    return n;
}

/* A name, a namespace's attribute, or a tuple of such. */
static node *target(parser *p) {
    if (accept(p, "(")) {
        jinja_enter(p->j);
        node *inner = tuple_of(p, target);
        expect(p, ")");
        jinja_leave(p->j);
        return inner;
    }
    node *n = named_node(p, NODE_NAME, take_name(p), NULL, NULL);
    return accept(p, ".") ? named_node(p, NODE_ATTRIBUTE, take_name(p), n, NULL) : n;
}

static node *statements(parser *p, const char *ends);

/* From the end of one tag to the word of another, which is among `ends` and is left next. */
static node *body(parser *p, const char *ends) {
    accept(p, ":");
    expect(p, "%}");
    return statements(p, ends);
}

/* The same, where break and continue cannot reach an outer loop. It takes the one end. */
static node *closed_body(parser *p, const char *end) {
    int loops = p->loops;
    p->loops = 0;
    node *inner = body(p, end);
    p->loops = loops;
    take(p);
    return inner;
}

static node *if_statement(parser *p) {
    node *first = NULL, **last = &first;
    do {
        node *n = *last = new_node(p, NODE_IF, tuple_of(p, expression), NULL);
        n->b = body(p, " elif else endif ");
        last = &n->c;
    } while (accept(p, "elif"));
    if (accept(p, "else")) *last = body(p, " endif ");
    take(p);
    return first;
}

static node *for_statement(parser *p) {
    node *n = new_node(p, NODE_FOR, tuple_of(p, target), NULL);
    expect(p, "in");
    n->b = tuple_of(p, disjunction);
    if (accept(p, "if")) n->d = expression(p);
    p->loops++;
    n->c = body(p, " else endfor ");
    p->loops--;
    if (accept(p, "else")) n->e = body(p, " endfor ");
    take(p);
    return n;
}

/* What a block writes, through the filters that come before it. */
static node *captured(parser *p, bool starts_with_filter, const char *end) {
    node *capture = new_node(p, NODE_CAPTURE, NULL, NULL);
    node *n = starts_with_filter ? filter(p, capture) : capture;
    while (accept(p, "|")) n = filter(p, n);
    capture->a = closed_body(p, end);
    return n;
}

static node *set_statement(parser *p) {
    node *n = new_node(p, NODE_SET, tuple_of(p, target), NULL);
    n->b = accept(p, "=") ? tuple_of(p, expression) : captured(p, false, " endset ");
    return n;
}

static node *parameter(parser *p) {
    node *n = named_node(p, NODE_KEYWORD, take_name(p), NULL, NULL);
    if (accept(p, "=")) n->a = expression(p);
    return n;
}

static node *macro_statement(parser *p) {
    node *n = named_node(p, NODE_MACRO, take_name(p), NULL, NULL);
    expect(p, "(");
    n->a = listed(p, ")", parameter);
    n->b = closed_body(p, " endmacro ");
    return n;
}

/* From its word to just before the end of its last tag. */
static node *statement(parser *p) {
    if (accept(p, "if")) return if_statement(p);
    if (accept(p, "for")) return for_statement(p);
    if (accept(p, "set")) return set_statement(p);
    if (accept(p, "macro")) return macro_statement(p);
    if (accept(p, "do")) return new_node(p, NODE_SET, NULL, expression(p));
    if (accept(p, "filter")) return new_node(p, NODE_PRINT, captured(p, true, " endfilter "), NULL);
    if (accept(p, "generation"))
        return new_node(p, NODE_PRINT, captured(p, false, " endgeneration "), NULL);
    if (p->loops && accept(p, "break")) return new_node(p, NODE_BREAK, NULL, NULL);
    if (p->loops && accept(p, "continue")) return new_node(p, NODE_CONTINUE, NULL, NULL);
    jinja_fail(p->j, "the statement \"%.*s\" is out of place, or is not supported",
               SHOWN(p->at->text));
}

/* To the end of the source if `ends` is NULL. */
static node *statements(parser *p, const char *ends) {
    node *first = NULL;
    jinja_enter(p->j);
    for (node **last = &first; ends || p->at->kind != LEXEME_END; last = &(*last)->next) {
        if (p->at->kind == LEXEME_END)
            jinja_fail(p->j, "it ends before {%%%s%%}", strstr(ends, " end"));
        if (p->at->kind == LEXEME_TEXT) {
            *last = new_node(p, NODE_PRINT, constant(p, slice_value(take(p)->text)), NULL);
        } else if (accept(p, "{{")) {
            *last = new_node(p, NODE_PRINT, tuple_of(p, expression), NULL);
            expect(p, "}}");
        } else {
            expect(p, "{%");
            if (ends && is_among(p->at, ends)) break;
            *last = statement(p);
            expect(p, "%}");
        }
    }
    jinja_leave(p->j);
    return first;
}

node *jinja_parse(jinja *j, slice source) {
    parser p = {j, jinja_lex(j, source), 0};
    j->line = p.at->line;
    return statements(&p, NULL);
}
