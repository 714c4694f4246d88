/* Running a template's tree. */
#include "lib/text/jinja/jinja.h"

/* Names, as a dict. Each turn of a loop and each call of a macro has its own. */
typedef struct frame {
    list names;
    struct frame *outer;
} frame;

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static value evaluate(jinja *j, frame *f, const node *n);
static flow execute(jinja *j, frame *f, const node *n, builder *out);

static frame *new_frame(jinja *j, frame *outer) {
    frame *f = jinja_alloc(j, 1, sizeof *f);
    f->outer = outer;
    return f;
}

const builtin *find_builtin(jinja *j, slice name, int use) {
    static const builtin *const tables[] = {scalar_builtins, string_builtins, collection_builtins};
    jinja_spend(j, 8);
    for (size_t i = 0; name.length && i < COUNT_OF(tables); i++)
        for (const builtin *b = tables[i]; b->name; b++)
            if (b->uses & use && b->name[0] == name.bytes[0] && slice_is(name, b->name)) return b;
    return NULL;
}

value call_builtin(jinja *j, const builtin *b, value self, const list *given, const list *named) {
    call c = {.j = j, .builtin = b, .self = self, .given = given, .named = named};
    size_t count = 0, named_count = 0;
    for (const char *name = b->parameters; name && *name; count++) {
        slice parameter = {name, strcspn(name, " ")};
        const value *by_name =
            count < given->count ? NULL : dict_find(j, named, slice_value(parameter));
        c.at[count] = by_name                ? *by_name
                      : count < given->count ? given->at[count]
                                             : undefined_value(parameter);
        named_count += by_name != NULL;
        name += parameter.length + 1;
    }
    if (b->parameters && (given->count > count || named_count < named->count / 2))
        jinja_fail(j, "%s is given an argument that it does not take", b->name);
    jinja_enter(j);
    value result = b->run(&c);
    jinja_leave(j);
    return result;
}

value call_named(jinja *j, slice name, int use, value self, const list *given, const list *named) {
    const builtin *b = find_builtin(j, name, use);
    if (!b)
        jinja_fail(j, "the %s \"%.*s\" is not supported", use == TEST ? "test" : "filter",
                   SHOWN(name));
    return call_builtin(j, b, self, given, named);
}

static value look_up(jinja *j, const frame *f, slice name) {
    for (; f; f = f->outer) {
        const value *found = dict_find(j, &f->names, slice_value(name));
        if (found) return *found;
    }
    const builtin *global = find_builtin(j, name, GLOBAL);
    return global ? (value){VALUE_FUNCTION, .function = {global, NULL}} : undefined_value(name);
}

static value capture(jinja *j, frame *f, const node *statements) {
    builder out = {0};
    execute(j, f, statements, &out);
    return string_value(built(&out));
}

static value call_macro(jinja *j, value macro, const list *given, const list *named) {
    const node *definition = macro.macro.definition;
    frame *f = new_frame(j, macro.macro.frame);
    size_t count = 0, named_count = 0;
    for (const node *p = definition->a; p; p = p->next, count++) {
        const value *by_name =
            count < given->count ? NULL : dict_find(j, named, slice_value(p->name));
        value v = undefined_value(p->name);
        if (by_name || count < given->count)
            v = by_name ? *by_name : given->at[count];
        else if (p->a)
            v = evaluate(j, f, p->a);
        named_count += by_name != NULL;
        dict_set(j, &f->names, slice_value(p->name), v);
    }
    if (given->count > count || named_count < named->count / 2)
        jinja_fail(j, "%.*s is given an argument that it does not take", SHOWN(definition->name));
    return capture(j, f, definition->b);
}

/* A call, a filter or a test. */
static value apply(jinja *j, frame *f, const node *n) {
    value subject = evaluate(j, f, n->a);
    list given = {0}, named = {0};
    for (const node *argument = n->b; argument; argument = argument->next) {
        if (argument->kind == NODE_KEYWORD)
            dict_set(j, &named, slice_value(argument->name), evaluate(j, f, argument->a));
        else
            list_add(j, &given, evaluate(j, f, argument));
    }
    j->line = n->line;
    if (n->kind != NODE_CALL)
        return call_named(j, n->name, n->kind == NODE_TEST ? TEST : FILTER, subject, &given,
                          &named);
    if (subject.kind == VALUE_MACRO) return call_macro(j, subject, &given, &named);
    if (subject.kind != VALUE_FUNCTION) refuse_value(j, subject, "cannot be called");
    value self = subject.function.self ? *subject.function.self : none_value();
    return call_builtin(j, subject.function.builtin, self, &given, &named);
}

static value collect(jinja *j, frame *f, const node *n, value_kind kind) {
    value made = new_collection(j, kind);
    for (const node *item = n->a; item; item = item->next) {
        value v = evaluate(j, f, item);
        if (kind == VALUE_DICT)
            dict_set(j, made.items, v, evaluate(j, f, item = item->next));
        else
            list_add(j, made.items, v);
    }
    return made;
}

static value slice_of_node(jinja *j, frame *f, const node *n) {
    const node *parts[] = {n->a, n->b, n->c, n->d};
    value values[4];
    for (int i = 0; i < 4; i++) values[i] = parts[i] ? evaluate(j, f, parts[i]) : none_value();
    return get_slice(j, values[0], values + 1);
}

static value combine(jinja *j, frame *f, const node *n) {
    value a = evaluate(j, f, n->a);
    if (n->kind == NODE_AND || n->kind == NODE_OR)
        return is_true(a) == (n->kind == NODE_OR) ? a : evaluate(j, f, n->b);
    value b = evaluate(j, f, n->b);
    return n->kind == NODE_ITEM ? get_item(j, a, b) : apply_operator(j, n->name, a, b);
}

static value evaluate_kind(jinja *j, frame *f, const node *n) {
    switch (n->kind) {
    case NODE_CONSTANT: return n->constant;
    case NODE_NAME: return look_up(j, f, n->name);
    case NODE_LIST: return collect(j, f, n, VALUE_LIST);
    case NODE_TUPLE: return collect(j, f, n, VALUE_TUPLE);
    case NODE_DICT: return collect(j, f, n, VALUE_DICT);
    case NODE_ATTRIBUTE: return get_attribute(j, evaluate(j, f, n->a), n->name);
    case NODE_SLICE: return slice_of_node(j, f, n);
    case NODE_CALL:
    case NODE_FILTER:
    case NODE_TEST: return apply(j, f, n);
    case NODE_NOT: return bool_value(!is_true(evaluate(j, f, n->a)));
    case NODE_CAPTURE: return capture(j, new_frame(j, f), n->a);
    case NODE_CONDITIONAL:
        n = is_true(evaluate(j, f, n->b)) ? n->a : n->c;
        return n ? evaluate(j, f, n) : undefined_value(slice_of(""));
    default: return combine(j, f, n);
    }
}

static value evaluate(jinja *j, frame *f, const node *n) {
    j->line = n->line;
    jinja_enter(j);
    value v = evaluate_kind(j, f, n);
    jinja_leave(j);
    return v;
}

static void assign(jinja *j, frame *f, const node *target, value v) {
    if (target->kind == NODE_NAME) {
        dict_set(j, &f->names, slice_value(target->name), v);
    } else if (target->kind == NODE_ATTRIBUTE) {
        value space = evaluate(j, f, target->a);
        if (space.kind != VALUE_NAMESPACE)
            refuse_value(j, space, "is no namespace, so its attribute cannot be set");
        dict_set(j, space.items, slice_value(target->name), v);
    } else {
        const list *items = items_of(j, v);
        size_t i = 0;
        for (target = target->a; target && i < items->count; target = target->next)
            assign(j, f, target, items->at[i++]);
        if (target || i < items->count)
            jinja_fail(j, "the number of names is not that of the values");
    }
}

/* Rewrites the one `loop` that a loop has. */
static void describe_turn(jinja *j, list *loop, const list *items, size_t i) {
    int64_t index = (int64_t)i, count = (int64_t)items->count;
    const struct {
        const char *name;
        value v;
    } facts[] = {
        {"last", bool_value(index == count - 1)},
        {"index0", int_value(index)},
        {"first", bool_value(index == 0)},
        {"index", int_value(index + 1)},
        {"previtem", index ? items->at[i - 1] : undefined_value(slice_of("previtem"))},
        {"nextitem", index + 1 < count ? items->at[i + 1] : undefined_value(slice_of("nextitem"))},
        {"length", int_value(count)},
        {"revindex", int_value(count - index)},
        {"revindex0", int_value(count - index - 1)}};
    loop->count = 0;
    jinja_spend(j, COUNT_OF(facts));
    for (size_t k = 0; k < COUNT_OF(facts); k++) {
        list_add(j, loop, text_value(facts[k].name));
        list_add(j, loop, facts[k].v);
    }
}

/* One frame serves every turn, and is emptied for each. */
static flow run_loop(jinja *j, frame *f, const node *n, builder *out) {
    const list *all = items_of(j, evaluate(j, f, n->b));
    frame *turn = new_frame(j, f);
    list kept = {0};
    for (size_t i = 0; n->d && i < all->count; i++) {
        value item = all->at[i];
        assign(j, turn, n->a, item);
        if (is_true(evaluate(j, turn, n->d))) list_add(j, &kept, item);
    }
    const list *items = n->d ? &kept : all;
    if (!items->count) return execute(j, new_frame(j, f), n->e, out);
    value loop = new_collection(j, VALUE_NAMESPACE);
    for (size_t i = 0; i < items->count; i++) {
        turn->names.count = 0;
        describe_turn(j, loop.items, items, i);
        assign(j, turn, n->a, items->at[i]);
        dict_set(j, &turn->names, text_value("loop"), loop);
        if (execute(j, turn, n->c, out) == FLOW_BREAK) break;
    }
    return FLOW_ON;
}

static flow execute_one(jinja *j, frame *f, const node *n, builder *out) {
    switch (n->kind) {
    case NODE_IF: return execute(j, f, is_true(evaluate(j, f, n->a)) ? n->b : n->c, out);
    case NODE_FOR: return run_loop(j, f, n, out);
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    case NODE_MACRO:
        dict_set(j, &f->names, slice_value(n->name), (value){VALUE_MACRO, .macro = {n, f}});
        break;
    case NODE_PRINT: write_value(j, out, evaluate(j, f, n->a)); break;
    default: {
        value v = evaluate(j, f, n->b);
        if (n->a) assign(j, f, n->a, v);
    }
    }
    return FLOW_ON;
}

static flow execute(jinja *j, frame *f, const node *n, builder *out) {
    flow how = FLOW_ON;
    jinja_enter(j);
    for (; n && how == FLOW_ON; n = n->next) how = execute_one(j, f, n, out);
    jinja_leave(j);
    return how;
}

string jinja_render(jinja *j, const node *statements, value variables) {
    frame *top = new_frame(j, NULL);
    top->names = *variables.items;
    return capture(j, top, statements).string;
}
