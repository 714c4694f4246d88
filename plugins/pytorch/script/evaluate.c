/* Walking TorchScript's statements and expressions. */
#include <stdlib.h>

#include "plugins/pytorch/script/script.h"

enum { MAX_DEPTH = 500 };

bool script_step(script *file, int count) {
    file->steps += count;
    if (file->steps > SCRIPT_MAX_STEPS)
        tn_fail(file->program.importer.s, TN_ERROR_FORMAT,
                "the program takes over %d steps to unroll", SCRIPT_MAX_STEPS);
    return script_ok(file);
}

static bool enter(script *file) {
    if (++file->depth > MAX_DEPTH)
        tn_fail(file->program.importer.s, TN_ERROR_FORMAT, "calls and blocks nest over %d deep",
                MAX_DEPTH);
    return script_step(file, 1);
}

static aten_value *refuse(frame *f, const char *problem, const char *name) {
    tn_fail(f->importer->s, TN_ERROR_FORMAT, "%s%s", problem, excerpt_of(name, strlen(name)).text);
    return aten_none();
}

static aten_value *evaluate(frame *f, const syntax *node, int wanted);

static aten_value *read_variable(frame *f, const syntax *name) {
    aten_value *value = name->slot < f->slot_count ? f->slots[name->slot] : NULL;
    if (value == &script_undecided) script_refuse_branch(f->file);
    return value ? value : refuse(f, "this name has no value: ", name->text);
}

static bool is_global(const frame *f, const syntax *node) {
    return node->kind == SYNTAX_NAME && (node->slot >= f->slot_count || !f->slots[node->slot]);
}

static aten_value *attribute_of(frame *f, const aten_value *object, const char *name) {
    aten_value **found = script_find(f->file, object, &(aten_value){ATEN_STRING, .text = name});
    if (found) return *found;
    const syntax *constant =
        object->kind == ATEN_OBJECT ? script_member(f->file, object->text, name) : NULL;
    if (!constant || constant->kind != SYNTAX_ASSIGN || !constant->second)
        return refuse(f, "there is no attribute ", name);
    return evaluate(&(frame){f->file, f->importer, .slots = NULL}, constant->second, 0);
}

static aten_value *read_attribute(frame *f, const syntax *node) {
    if (!is_global(f, node->first) || strcmp(node->first->text, "CONSTANTS") != 0)
        return attribute_of(f, evaluate(f, node->first, 0), node->text);
    long index = strtol(node->text + 1, NULL, 10);
    if (index < 0 || index >= f->file->constant_values->count)
        return refuse(f, "there is no constant ", node->text);
    return f->file->constant_values->items[index];
}

static aten_value *read_item(frame *f, const syntax *node) {
    aten_value *container = evaluate(f, node->first, 0);
    aten_value **found = script_find(f->file, container, evaluate(f, node->second, 0));
    if (found) return *found;
    tn_fail(f->importer->s, TN_ERROR_INDEX, "%s lacks an item that the program takes",
            aten_kind_name(container));
    return aten_none();
}

/* With room for one more in front. */
static aten_argument *read_arguments(frame *f, const syntax *first, int *count) {
    *count = 0;
    for (const syntax *next = first; next; next = next->next) ++*count;
    aten_argument *arguments =
        arena_allocate(&f->importer->arena, (size_t)*count + 2, sizeof *arguments);
    if (!arguments) return NULL;
    aten_argument *to = arguments + 1;
    for (const syntax *next = first; next; next = next->next) {
        bool is_keyword = next->kind == SYNTAX_KEYWORD;
        *to++ = (aten_argument){is_keyword ? next->text : "", is_keyword,
                                evaluate(f, is_keyword ? next->first : next, 0)};
    }
    return script_ok(f->file) ? arguments + 1 : NULL;
}

static aten_value *call_method(frame *f, aten_value *object, const char *name,
                               aten_argument *arguments, int count) {
    script *file = f->file;
    const syntax *method =
        object->kind == ATEN_OBJECT ? script_member(file, object->text, name) : NULL;
    if (!method || method->kind != SYNTAX_FUNCTION) return refuse(f, "there is no method ", name);
    const char *outer = file->label;
    aten_value **path = script_find(file, object, &(aten_value){ATEN_STRING, .text = ""});
    if (path && (*path)->text) file->label = (*path)->text;
    arguments[-1] = (aten_argument){"", false, object};
    aten_value *result = script_call(file, method, arguments - 1, count + 1);
    if (script_ok(file)) file->label = outer;
    return result;
}

/* A named tuple has its fields from the arguments; any other object gets them from its __init__. */
static aten_value *instantiate(frame *f, const char *name, const aten_argument *arguments,
                               int count) {
    const syntax *class = script_definition(f->file, name);
    aten_value *object = aten_new(f->importer, ATEN_OBJECT);
    if (!class || class->kind != SYNTAX_CLASS) return refuse(f, "there is no class ", name);
    if (!script_ok(f->file)) return object;
    object->text = name;
    const syntax *field = class->second;
    for (int i = 0; i < count && field && field->third; i++, field = field->next) {
        aten_append(f->importer, object, aten_string(f->importer, field->first->text));
        aten_append(f->importer, object, arguments[i].value);
    }
    return object;
}

static bool is_type(const syntax *type, const char *name) {
    if (type->kind == SYNTAX_SUBSCRIPT) type = type->first;
    return type->kind == SYNTAX_NAME && strcmp(type->text, name) == 0;
}

static bool is_instance(const aten_value *value, const syntax *type) {
    static const char *const names[] = {"NoneType", "bool", "int",  "float", "str",
                                        "Tensor",   "List", "Dict", "",      ""};
    if (type->kind == SYNTAX_CONSTANT && type->value->kind == ATEN_NAME)
        return value->kind == ATEN_OBJECT && strcmp(value->text, type->value->text) == 0;
    for (const syntax *choice = type->kind == SYNTAX_LIST ? type->first : NULL; choice;
         choice = choice->next)
        if (is_instance(value, choice)) return true;
    return is_type(type, names[value->kind]) ||
           (value->kind == ATEN_LIST && is_type(type, "Tuple"));
}

/* The calls that take types, and the conversions. Gives NULL for another name. */
static aten_value *call_special(frame *f, const char *name, const syntax *first) {
    enum { UNINITIALIZED, PRINT, CAST, ANNOTATE, ISINSTANCE, GETATTR, INT, FLOAT, BOOL };
    static const char *const conversions[] = {[INT] = "Int", [FLOAT] = "Float", [BOOL] = "Bool"};
    int which = position_among(
        name, "uninitialized print unchecked_cast annotate isinstance getattr int float bool");
    if (which < CAST) return which < 0 ? NULL : aten_none();
    if (!first || (which < INT && !first->next)) return refuse(f, "too few arguments for ", name);
    aten_value *value = evaluate(f, which <= ANNOTATE ? first->next : first, 0);
    if (which >= INT) return script_apply(f->file, conversions[which], value, NULL);
    if (which == ISINSTANCE) return aten_bool(f->importer, is_instance(value, first->next));
    if (which == GETATTR) {
        const aten_value *key = evaluate(f, first->next, 0);
        return attribute_of(f, value, key->text ? key->text : "");
    }
    if (which == CAST || value->kind != ATEN_TENSOR) return value;
    const char *conversion = is_type(first, "int")      ? "Int"
                             : is_type(first, "float")  ? "Float"
                             : is_type(first, "number") ? "item"
                                                        : NULL;
    return conversion ? script_apply(f->file, conversion, value, NULL) : value;
}

static aten_value *call(frame *f, const syntax *node, int wanted) {
    const syntax *callee = node->first;
    aten_value *special = is_global(f, callee) ? call_special(f, callee->text, node->second) : NULL;
    if (special) return special;
    const char *name =
        callee->kind == SYNTAX_CONSTANT && callee->value->text ? callee->value->text : "";
    if (ends_with(name, ".__new__")) {
        const pb_bytes class_name = {(const uint8_t *)name, strlen(name) - strlen(".__new__")};
        return instantiate(f, arena_text(&f->importer->arena, class_name), NULL, 0);
    }
    aten_value *target = evaluate(f, callee->kind == SYNTAX_ATTRIBUTE ? callee->first : callee, 0);
    int count;
    aten_argument *arguments = read_arguments(f, node->second, &count);
    if (!arguments) return aten_none();
    if (callee->kind == SYNTAX_ATTRIBUTE)
        return call_method(f, target, callee->text, arguments, count);
    if (target->kind != ATEN_NAME) return refuse(f, "the program calls ", aten_kind_name(target));
    if (!after(target->text, "__torch__."))
        return script_operator(f->file, node, target->text, arguments, count, wanted);
    const syntax *function = script_definition(f->file, target->text);
    if (function && function->kind == SYNTAX_FUNCTION)
        return script_call(f->file, function, arguments, count);
    return instantiate(f, target->text, arguments, count);
}

static aten_value *gather(frame *f, const syntax *node) {
    aten_value *container =
        aten_new(f->importer, node->kind == SYNTAX_LIST ? ATEN_LIST : ATEN_DICT);
    for (const syntax *item = node->first; item && script_ok(f->file); item = item->next)
        aten_append(f->importer, container, evaluate(f, item, 0));
    return container;
}

/* `wanted` is how many items the result is unpacked into, or 0. */
static aten_value *evaluate(frame *f, const syntax *node, int wanted) {
    aten_value *value = aten_none();
    switch (enter(f->file) ? node->kind : SYNTAX_CLASS) {
    case SYNTAX_CONSTANT: value = node->value; break;
    case SYNTAX_NAME: value = read_variable(f, node); break;
    case SYNTAX_ATTRIBUTE: value = read_attribute(f, node); break;
    case SYNTAX_CALL: value = call(f, node, wanted); break;
    case SYNTAX_SUBSCRIPT: value = read_item(f, node); break;
    case SYNTAX_LIST:
    case SYNTAX_DICT: value = gather(f, node); break;
    case SYNTAX_KEYWORD: refuse(f, "this keyword is in no call: ", node->text); break;
    default: break;
    }
    f->file->depth--;
    return value;
}

static int target_count(const syntax *target) {
    int count = 0;
    for (const syntax *next = target->kind == SYNTAX_LIST ? target->first : NULL; next;
         next = next->next)
        count++;
    return count;
}

static void assign(frame *f, const syntax *target, aten_value *value) {
    if (!script_ok(f->file)) return;
    if (target->kind == SYNTAX_NAME) {
        f->slots[target->slot] = value;
    } else if (target->kind == SYNTAX_ATTRIBUTE) {
        script_store(f->file, evaluate(f, target->first, 0), aten_string(f->importer, target->text),
                     value);
    } else if (target->kind != SYNTAX_LIST) {
        refuse(f, "the program assigns to an expression", "");
    } else {
        int stride = value->kind == ATEN_OBJECT ? 2 : 1, index = stride - 1;
        if (value->count != stride * target_count(target))
            tn_fail(f->importer->s, TN_ERROR_SHAPE, "%s of %d items is unpacked into %d",
                    aten_kind_name(value), value->count / stride, target_count(target));
        for (const syntax *next = target->first; next; next = next->next, index += stride)
            assign(f, next, aten_item(value, index));
    }
}

static void run_if(frame *f, const syntax *node) {
    const aten_value *test = evaluate(f, node->first, 0);
    if (node->text) {
        const char *mode = test->kind == ATEN_OBJECT ? test->text : "";
        if (!after(mode, "__torch__.torch.autograd."))
            tn_fail(f->importer->s, TN_ERROR_UNSUPPORTED, "this `with` is not supported: %s", mode);
        script_run(f, node->second);
    } else if (test->kind == ATEN_BOOL && test->tensor) {
        script_run_both(f, node, test->tensor);
    } else {
        script_run(f, script_constant(f->file, test) ? node->second : node->third);
    }
}

static void run_for(frame *f, const syntax *node) {
    const syntax *range = node->second;
    if (range->kind != SYNTAX_CALL || !is_type(range->first, "range") || !range->second ||
        range->second->next) {
        refuse(f, "a loop is not over range(n)", "");
        return;
    }
    int64_t count = script_constant(f->file, evaluate(f, range->second, 0));
    for (int64_t i = 0; i < count && script_step(f->file, 1) && !f->returned; i++) {
        assign(f, node->first, aten_int(f->importer, i));
        script_run(f, node->third);
    }
}

static void run_statement(frame *f, const syntax *node) {
    switch (node->kind) {
    case SYNTAX_ASSIGN:
        if (node->second)
            assign(f, node->first, evaluate(f, node->second, target_count(node->first)));
        if (node->first && !node->second && !node->third) evaluate(f, node->first, 0);
        break;
    case SYNTAX_IF: run_if(f, node); break;
    case SYNTAX_FOR: run_for(f, node); break;
    case SYNTAX_WHILE:
        while (!f->returned && script_constant(f->file, evaluate(f, node->first, 0)) &&
               script_ok(f->file))
            script_run(f, node->second);
        break;
    case SYNTAX_RETURN: f->returned = evaluate(f, node->first, 0); break;
    default: refuse(f, "a function holds a definition", "");
    }
}

void script_run(frame *f, const syntax *statement) {
    enter(f->file);
    for (; statement && script_step(f->file, 1) && !f->returned; statement = statement->next)
        run_statement(f, statement);
    f->file->depth--;
}

aten_value *script_call(script *file, const syntax *function, const aten_argument *arguments,
                        int count) {
    aten_importer *importer = &file->program.importer;
    frame f = {file, importer, .slot_count = function->slot};
    f.slots = arena_allocate(&importer->arena, (size_t)function->slot + 1, sizeof *f.slots);
    if (!script_step(file, 1 + function->slot / 8)) return aten_none();
    int position = 0, used = 0;
    for (const syntax *parameter = function->first; parameter && script_step(file, 1);
         parameter = parameter->next, position++) {
        int found = position < count && !arguments[position].is_keyword ? position : -1;
        for (int i = 0; found < 0 && i < count; i++)
            if (strcmp(arguments[i].name, parameter->first->text) == 0) found = i;
        used += found >= 0;
        if (found < 0 && !parameter->second)
            refuse(&f, "this argument is missing: ", parameter->first->text);
        if (!script_ok(file)) break;
        assign(&f, parameter->first,
               found >= 0 ? arguments[found].value : evaluate(&f, parameter->second, 0));
    }
    if (script_ok(file) && used != count) refuse(&f, "too many arguments for ", function->text);
    script_run(&f, function->second);
    return f.returned && script_ok(file) ? f.returned : aten_none();
}
