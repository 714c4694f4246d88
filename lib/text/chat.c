/* From messages to what a model expects, by its template. */
#include "lib/text/jinja/jinja.h"

typedef struct chat {
    const tn_tokenizer *t;
    json_t *variables;
    slice source;
    size_t input_bytes;
    bool closed;
} chat;

static bool add_message(tn_scope *s, chat *c, json_t *all, const tn_message *m) {
    if (!needs(s, m->role, "chat", "its role") || !needs(s, m->content, "chat", "its content") ||
        !utf8_check(s, slice_of(m->role), "its role") ||
        !utf8_check(s, slice_of(m->content), "its text"))
        return false;
    c->input_bytes += 64 + strlen(m->role) + strlen(m->content);
    return !json_array_append_new(all,
                                  json_pack("{ss ss}", "role", m->role, "content", m->content)) ||
           FAIL(s, TN_ERROR_MEMORY, "out of memory for JSON");
}

static bool read_chat(tn_scope *s, chat *c, const tn_message *messages, int count,
                      const tn_chat_options *given) {
    tn_chat_options o;
    if (!needs(s, c->t, "chat", "the tokenizer") ||
        (count && !needs(s, messages, "chat", "the list of messages")) ||
        !read_options(s, &o, sizeof o, given, "tn_chat_options"))
        return false;
    slice variables = slice_of(o.variables ? o.variables : "{}");
    c->variables = json_parse(s, variables);
    c->input_bytes = variables.length;
    c->closed = o.closed;
    if (tn_fail_context(s, "the chat's variables") != TN_OK) return false;

    bool has_messages = json_object_get(c->variables, "messages");
    if (count < 0 || (count && has_messages))
        return FAIL(s, TN_ERROR_ARGUMENT,
                    "chat: the count is negative, or the variables give messages too");
    if (!has_messages && json_object_set_new(c->variables, "messages", json_array()))
        return FAIL(s, TN_ERROR_MEMORY, "out of memory for JSON");
    for (int i = 0; i < count; i++)
        if (!add_message(s, c, json_object_get(c->variables, "messages"), &messages[i]))
            return tn_fail_context(s, "message %d", i + 1) == TN_OK;

    bool has_tools = json_array_size(json_object_get(c->variables, "tools"));
    c->source = has_tools && c->t->tool_template.length ? c->t->tool_template : c->t->chat_template;
    if (o.chat_template) c->source = slice_of(o.chat_template);
    if (!c->source.bytes) return FAIL(s, TN_ERROR_ARGUMENT, "the model has no chat template");
    if (!c->source.length) return FAIL(s, TN_ERROR_FORMAT, "the chat template is empty");
    return utf8_check(s, c->source, "the chat template");
}

/* What transformers gives a template, and then the caller's own. */
static value variables_of(jinja *j, const chat *c) {
    const struct {
        const char *name;
        int32_t id;
    } tokens[] = {{"bos_token", c->t->info.bos_id},
                  {"eos_token", c->t->info.eos_id},
                  {"pad_token", c->t->info.pad_id},
                  {"unk_token", c->t->model.unknown_id}};
    value all = new_collection(j, VALUE_DICT);
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        slice text;
        if ((text.bytes = tn_token_text(c->t, tokens[i].id, &text.length)))
            dict_set(j, all.items, text_value(tokens[i].name), slice_value(text));
    }
    dict_set(j, all.items, text_value("add_generation_prompt"), bool_value(!c->closed));
    dict_set(j, all.items, text_value("tools"), none_value());
    dict_set(j, all.items, text_value("documents"), none_value());
    const char *name;
    json_t *given;
    json_object_foreach(c->variables, name, given) {
        dict_set(j, all.items, text_value(name),
                 value_from_json(j, given, BY_USER, strcmp(name, "messages") == 0));
    }
    return all;
}

static bool render(jinja *j, const chat *c, string *text) {
    if (setjmp(j->on_error)) return false;
    const node *statements = jinja_parse(j, c->source);
    *text = jinja_render(j, statements, variables_of(j, c));
    return true;
}

static void *convert(tn_scope *s, const tn_tokenizer *t, const tn_message *messages, int count,
                     const tn_chat_options *options, bool encodes) {
    uint64_t mark = tn_mark(s);
    chat c = {.t = t};
    void *result = NULL;
    if (read_chat(s, &c, messages, count, options)) {
        jinja j;
        string text;
        jinja_start(&j, s, c.input_bytes);
        if (render(&j, &c, &text))
            result =
                encodes ? (void *)encode_chat(s, t, &(chat_text){text.text, c.source, text.authors})
                        : scope_copy(s, text.text.bytes, text.text.length);
        jinja_free(&j);
    }
    return tn_drop_since(s, mark, result);
}

tn_encoding *tn_chat_encode(tn_scope *s, const tn_tokenizer *tokenizer, const tn_message *messages,
                            int count, const tn_chat_options *options) {
    return convert(s, tokenizer, messages, count, options, true);
}

char *tn_chat_render(tn_scope *s, const tn_tokenizer *tokenizer, const tn_message *messages,
                     int count, const tn_chat_options *options) {
    return convert(s, tokenizer, messages, count, options, false);
}
