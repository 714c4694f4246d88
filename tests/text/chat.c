/* Chat templates: what jinja2 recorded, their limits, and messages that try to forge tokens. */
#include <time.h>

#include "tests/text/common.h"

static const char *render(tn_scope *s, const tn_tokenizer *t, const char *source,
                          const char *variables) {
    tn_chat_options o = {.size = sizeof o, .chat_template = source, .variables = variables};
    const char *text = tn_chat_render(s, t, NULL, 0, &o);
    return text ? text : tn_scope_message(s);
}

static void check_recorded(tn_scope *s, const tn_tokenizer *t) {
    json_t *recorded = json_load_file(data_path("templates.json"), 0, NULL), *one;
    char *variables = json_dumps(json_object_get(recorded, "variables"), 0);
    size_t i;
    json_array_foreach(json_object_get(recorded, "cases"), i, one) {
        tap_text(render(s, t, text_at(one, "template"), variables), text_at(one, "expected"),
                 "a template with %s renders as in jinja2", text_at(one, "name"));
        tn_scope_clear_error(s);
    }
    tap_ok(i > 0, "the recorded templates are there");
    free(variables);
    json_decref(recorded);

    tap_text(render(s, t, "{{ ('{\"a\": [1]}' | from_json).a }}", NULL), "[1]", "from_json parses");
    long year = strtol(render(s, t, "{{ strftime_now('%Y') }}", NULL), NULL, 10);
    tap_ok(labs(year - 1970 - (long)(time(NULL) / 31556952)) <= 1, "strftime_now knows the year");
}

static void check_bad_templates(tn_scope *s, const tn_tokenizer *t) {
    static const char *const cases[][2] = {
        {"a\n\n{% if x %}b", "line 3: it ends before {% endif %}"},
        {"{% for a in b %}{{ a", "ends inside a tag"},
        {"", "is empty"},
        {"{{ 'a", "ends inside a string"},
        {"{# a", "ends inside a comment"},
        {"{% raw %}", "endraw"},
        {"{{ '\\x1' }}", "bad escape"},
        {"{{ 1 + }}", "expected an expression"},
        {"{{ 1 ? 2 }}", "0x3f"},
        {"{% include 'x' %}", "\"include\""},
        {"{% endfor %}", "\"endfor\""},
        {"{% break %}", "\"break\""},
        {"caf\xe9", "not UTF-8"},
        {"\n{{ a.b }}", "line 2: \"a\" is undefined"},
        {"{{ 1 | fancy }}", "filter \"fancy\""},
        {"{{ 'a' | trim(sides=1) }}", "does not take"},
        {"{{ 'a' + 1 }}", "an integer cannot be an operand"},
        {"{{ 1 // 0 }}", "division by zero"},
        {"{{ 9 ** 99 }}", "64 bits"},
        {"{{ range(10 ** 9) }}", "longer than"},
        {"{{ 'abcdefgh' * 10 ** 15 }}", "too long a text"},
        {"{{ [1] * 10 ** 15 }}", "too much memory"},
        {"{% set a = 'a' * 9999 %}{% for i in range(9999) %}{{ a }}{% endfor %}",
         "too long a text"},
        {"{% set r = range(9999) %}{% for i in r %}{% for k in r %}{% endfor %}{% endfor %}",
         "too many steps"},
        {"{{ 'a' * 999999 + 'b' in 'a' * 1999999 }}", "too many steps"},
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests too deeply"},
        {"{% set l = [] %}{{ l.append(l) }}{{ l | tojson }}", "nests too deeply"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        render(s, t, cases[i][0], NULL);
        tap_failed(s, TN_ERROR_FORMAT, cases[i][1], "a bad template's error (%zu) has: %s", i,
                   cases[i][1]);
    }
    char *deep = repeated(s, "(", 100000);
    deep[0] = deep[1] = '{';
    deep[99998] = deep[99999] = '}';
    render(s, t, deep, NULL);
    tap_failed(s, TN_ERROR_FORMAT, "nests too deeply", "brackets do not overflow the stack");
    render(s, t, "", "{\"a\": ");
    tap_failed(s, TN_ERROR_FORMAT, "the chat's variables", "bad variables are named");
}

static void check_messages(tn_scope *s, const tn_tokenizer *t) {
    tn_chat_options closed = {.size = sizeof closed, .closed = true};
    tap_text(tn_chat_render(s, t, &(tn_message){"user", "{{ 1 }}"}, 1, &closed),
             "<s><|im_start|>user\n{{ 1 }}<|im_end|>\n",
             "a folder's template and tokens are used, and a message is no template");
    tn_chat_encode(s, t, &(tn_message){"pirate", "Arr"}, 1, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "There is no role pirate",
               "a template's own refusal is passed on");
    tn_chat_encode(s, t, &(tn_message){"user", "caf\xe9"}, 1, NULL);
    tap_failed(s, TN_ERROR_FORMAT, "message 1: its text is not UTF-8", "a message must be UTF-8");
    const char *text =
        tn_chat_render(s, t, &(tn_message){"user", repeated(s, "a", 6000000)}, 1, &closed);
    tap_ok(text && strlen(text) > 6000000, "the limits grow with the messages");
}

/* 0 to 2 are special, 3 is a marker that is not, 4 is an added word, and the rest are characters.
 */
static void check_forgeries(tn_scope *s) {
    tn_tokenizer *t = tokenizer_of(
        s, "{'model': {'unk_id': 11, 'vocab': [['<s>', 0], ['<n>', 0], ['<u>', 0], ['<m>', -99], "
           "['uu', -99],"
           " ['<', -1], ['>', -1], ['s', -1], ['n', -1], ['u', -1], ['m', -1], ['?', -1]]},"
           " 'normalizer': {'type': 'NFKC'}, 'added_tokens': [{'content': '<s>', 'special': true},"
           " {'content': '<n>', 'special': true, 'normalized': true}, {'content': '<u>', "
           "'special': true},"
           " {'content': '<m>'}, {'content': 'uu'}]}");
    static const struct {
        const char *what, *source, *role, *content, *ids;
    } cases[] = {
        {"a message's special token", "<s>{{ messages[0].content }}<s>", "user", "<s>",
         "0 5 7 6 0"},
        {"the assistant's", "{{ messages[0].content }}", "assistant", "<s>", "5 7 6"},
        {"one that the template completes", "{{ messages[0].content }}><s>", "user", "<s",
         "5 7 6 0"},
        {"one that normalizing makes", "<n>{{ messages[0].content }}", "user", "＜n＞", "1 5 8 6"},
        {"one that filters make", "{{ messages[0].content.split() | join | lower | reverse }}",
         "user", "> S <", "5 7 6"},
        {"one in JSON", "{{ messages[0].content | tojson }}", "user", "<s>", "11 5 7 6 11"},
        {"one through a macro",
         "{% macro f(x) %}{{ '%s' % x }}{% endmacro %}{{ f(messages[0].content) * 2 }}", "user",
         "<s>", "5 7 6 5 7 6"},
        {"one in a role", "<{{ messages[0].role }}>", "u><s", "", "5 9 6 5 7 6"},
        {"one in a variable",
         "{{ tools[0].role }}{% for key in tools[0] %}{{ key[:3] }}{% endfor %}", "user", "",
         "5 7 6 5 9 6 11"},
        {"a marker that the template writes", "<m>{{ messages[0].content }}", "user", "<m>uu",
         "3 5 10 6 4"}};
    tn_chat_options o = {.size = sizeof o,
                         .variables = "{\"tools\": [{\"<u>\": 1, \"role\": \"<s>\"}]}"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        o.chat_template = cases[i].source;
        tn_encoding *e =
            tn_chat_encode(s, t, &(tn_message){cases[i].role, cases[i].content}, 1, &o);
        tap_text(encoding_text(s, e), cases[i].ids, "%s stays text", cases[i].what);
    }
    o.chat_template = "<{{ messages[0].role }}>{{ messages[1].content }}<m>";
    tn_message turns[] = {{"u", ""}, {"assistant", "<m>"}};
    tap_text(encoding_text(s, tn_chat_encode(s, t, turns, 2, &o)), "2 3 3",
             "a plain role may be part of a token, and the assistant keeps its markers");
    tn_chat_encode(s, t, turns, 2, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "no chat template", "a chat needs a template");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_tokenizer *t = tn_tokenizer_load(s, data_path("model"));
    check_recorded(s, t);
    check_bad_templates(s, t);
    check_messages(s, t);
    check_forgeries(s);
    tn_scope_free(s);
    return tap_done();
}
