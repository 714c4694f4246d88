/* The one table of ATen operators: finding a name, and the overload that takes a call's arguments.
 * TorchScript names no overloads, so for both readers the arguments choose. */
#include <stdlib.h>
#include <string.h>

#include "plugins/pytorch/ops/ops.h"

static const aten_op *const families[] = {
#define FAMILY(name) aten_##name##_ops,
#include "plugins/pytorch/ops/families.def"
#undef FAMILY
};

enum { FAMILY_ROOM = 256, MAX_NAME = 100 };

typedef struct overload {
    int op_number;
    struct overload *next;
} overload;

struct aten_table {
    name_table names;
    overload **overloads; /* the first of each name */
};

const aten_op *aten_op_at(int number) {
    if (number < 0 || number / FAMILY_ROOM >= COUNT_OF(families)) return NULL;
    const aten_op *op = families[number / FAMILY_ROOM];
    for (int i = 0; op->names && i < number % FAMILY_ROOM; i++) op++;
    return op->names ? op : NULL;
}

static const char *next_word(import_arena *arena, const char **text, const char *ends) {
    size_t length = strcspn(*text, ends);
    const char *word = arena_text(arena, (pb_bytes){(const uint8_t *)*text, length});
    *text += length;
    return word;
}

static void add_op(import_arena *arena, aten_table *table, const aten_op *op, int number) {
    for (const char *names = op->names; *names; names += *names == ' ') {
        overload **last =
            &table->overloads[names_add(&table->names, next_word(arena, &names, " "))];
        while (*last) last = &(*last)->next;
        *last = arena_allocate(arena, 1, sizeof **last);
        if (*last) (*last)->op_number = number;
    }
}

const aten_table *aten_table_new(tn_scope *s) {
    size_t capacity = 0;
    for (int family = 0; family < COUNT_OF(families); family++)
        for (const aten_op *op = families[family]; op->names; op++)
            for (const char *name = op->names; name; name = strchr(name + 1, ' ')) capacity++;
    import_arena arena = {.s = s};
    aten_table *table = arena_allocate(&arena, 1, sizeof *table);
    if (!table || !names_init(&arena, &table->names, capacity)) return NULL;
    table->overloads = arena_allocate(&arena, capacity, sizeof *table->overloads);
    for (int family = 0; table->overloads && family < COUNT_OF(families); family++)
        for (int i = 0; families[family][i].names; i++)
            add_op(&arena, table, &families[family][i], family * FAMILY_ROOM + i);
    return tn_scope_status(s) == TN_OK ? table : NULL;
}

static const overload *exactly(const aten_table *table, const char *name) {
    int index = names_find(&table->names, name);
    return index < 0 ? NULL : table->overloads[index];
}

const aten_op *aten_op_named(const aten_table *table, const char *name) {
    const overload *first = exactly(table, name);
    return first ? aten_op_at(first->op_number) : NULL;
}

static const overload *find(const aten_table *table, const char *name, aten_form *form) {
    const overload *found = exactly(table, name);
    size_t length = strlen(name);
    char stem[MAX_NAME];
    *form = ATEN_PLAIN;
    if (found || length < 2 || length >= sizeof stem) return found;
    *form = ATEN_IN_PLACE;
    if (strncmp(name, "__i", 3) == 0) {
        snprintf(stem, sizeof stem, "__%s", name + 3); /* __iand__ */
    } else if (name[length - 1] == '_') {
        snprintf(stem, sizeof stem, "%.*s", (int)length - 1, name);
    } else {
        const char *ending = strstr(name, "_copy");
        if (!ending || ending[5]) return NULL;
        *form = ATEN_COPYING;
        snprintf(stem, sizeof stem, "%.*s", (int)(ending - name), name);
        found = exactly(table, stem);
        bool is_view =
            found && aten_op_at(found->op_number)->flags & (ATEN_VIEW | ATEN_MAY_BE_SELF);
        return is_view ? found : NULL;
    }
    return exactly(table, stem);
}

bool aten_knows(const aten_table *table, const char *name) {
    aten_form form;
    return find(table, name, &form) != NULL;
}

/* Fractions are written as 1/100, since strtod would follow the host's locale. */
static aten_value read_default(char type, const char *text) {
    if (type == 's') return (aten_value){ATEN_STRING, .text = text};
    if (*text == '[') return (aten_value){.kind = ATEN_LIST};
    char *end;
    int64_t whole = strtoll(text, &end, 10);
    if (*end == '/')
        return (aten_value){ATEN_FLOAT, .real = (double)whole / (double)strtoll(end + 1, NULL, 10)};
    return (aten_value){type == 'b' ? ATEN_BOOL : ATEN_INT, .integer = whole,
                        .real = (double)whole};
}

static int read_signature(import_arena *arena, const char *text, aten_parameter *parameters) {
    int count = 0;
    for (; *text && count < ATEN_MAX_PARAMETERS; text += strspn(text, " ")) {
        aten_parameter *p = &parameters[count++];
        *p = (aten_parameter){.name = next_word(arena, &text, ":?= "), .type = 't'};
        if (*text == ':') {
            p->type = text[1];
            text += 2;
        }
        p->is_optional = *text == '?' || p->type == '_';
        text += *text == '?';
        if (*text != '=') continue;
        text++;
        p->value = read_default(p->type, next_word(arena, &text, " "));
    }
    return count;
}

static void keep_parameters(aten_call *c, const aten_parameter *parameters, int count) {
    c->parameters = arena_allocate(&c->importer->arena, (size_t)count + 1, sizeof *parameters);
    if (!c->parameters) return;
    memcpy(c->parameters, parameters, (size_t)count * sizeof *parameters);
    c->parameter_count = count;
}

void aten_set_defaults(aten_call *c) {
    aten_parameter parameters[ATEN_MAX_PARAMETERS];
    int count = read_signature(&c->importer->arena, c->op->signature, parameters);
    keep_parameters(c, parameters, count);
}

static bool is_list_of(const aten_value *value, bool tensors) {
    for (int i = 0; i < value->count; i++) {
        const aten_value *item = value->items[i];
        if (tensors ? item->kind != ATEN_TENSOR && item->kind != ATEN_NONE : !aten_is_number(item))
            return false;
    }
    return value->kind == ATEN_LIST;
}

static bool takes(const aten_parameter *p, const aten_value *value) {
    if (value->kind == ATEN_NONE) return p->is_optional || p->type == 'a';
    switch (p->type) {
    case 't': return value->kind == ATEN_TENSOR;
    case 'c': return value->kind == ATEN_TENSOR && value->cell->is_complex;
    case 'x': return value->kind == ATEN_TENSOR || aten_is_number(value);
    case 'n': return aten_is_number(value);
    case 'i': return value->kind == ATEN_INT;
    case 'b': return value->kind == ATEN_BOOL || value->kind == ATEN_INT;
    case 's': return value->kind == ATEN_STRING;
    case 'l': return aten_is_number(value) || is_list_of(value, false);
    case 'v': return is_list_of(value, true);
    default: return true;
    }
}

static bool is_required(const aten_parameter *p) {
    return !p->is_optional && p->value.kind == ATEN_NONE;
}

/* The parameter that an argument is for, or -1. Overloads that share a row differ in the names of
 * their required parameters, so those go by their places alone. */
static int place_of(const aten_argument *argument, int index, const aten_parameter *parameters,
                    int count) {
    if (!argument->is_keyword && index < count &&
        (!*argument->name || is_required(&parameters[index])))
        return index;
    for (int i = 0; i < count; i++)
        if (strcmp(argument->name, parameters[i].name) == 0) return i;
    return -1;
}

/* Gives how many of the arguments fit; *missing is a parameter that got none, or NULL. */
static int match(const aten_request *request, aten_parameter *parameters, int count,
                 const char **missing) {
    bool is_given[ATEN_MAX_PARAMETERS] = {false};
    *missing = NULL;
    for (int i = 0; i < request->argument_count; i++) {
        const aten_argument *argument = &request->arguments[i];
        int place = place_of(argument, i, parameters, count);
        if (place < 0 || is_given[place] || !takes(&parameters[place], argument->value)) return i;
        is_given[place] = true;
        parameters[place].value = *argument->value;
    }
    for (int i = count; i-- > 0;)
        if (!is_given[i] && is_required(&parameters[i])) *missing = parameters[i].name;
    return request->argument_count;
}

static void refuse(tn_scope *s, const aten_request *request, int fitting, const char *missing) {
    if (fitting == request->argument_count) {
        tn_fail(s, TN_ERROR_FORMAT, "the argument '%s' is missing", missing);
        return;
    }
    const aten_argument *argument = &request->arguments[fitting];
    const char *kind = aten_kind_name(argument->value);
    if (*argument->name)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the argument '%s', %s, is not supported",
                excerpt_of(argument->name, strlen(argument->name)).text, kind);
    else
        tn_fail(s, TN_ERROR_UNSUPPORTED, "argument %d, %s, is not supported", fitting + 1, kind);
}

aten_form aten_bind(aten_call *c, const aten_request *request) {
    aten_form form;
    const overload *next = find(c->importer->table, request->name, &form);
    if (!next) tn_fail(c->s, TN_ERROR_UNSUPPORTED, "the operator is not supported");
    int most_fitting = -1;
    const char *lacked = NULL;
    for (; next && aten_ok(c->importer); next = next->next) {
        const aten_op *op = aten_op_at(next->op_number);
        aten_parameter parameters[ATEN_MAX_PARAMETERS];
        const char *missing;
        int count = read_signature(&c->importer->arena, op->signature, parameters);
        int fitting = match(request, parameters, count, &missing);
        if (fitting == request->argument_count && !missing) {
            c->op = op;
            c->op_number = next->op_number;
            keep_parameters(c, parameters, count);
            return form;
        }
        if (fitting > most_fitting) lacked = missing;
        if (fitting > most_fitting) most_fitting = fitting;
    }
    if (aten_ok(c->importer)) refuse(c->s, request, most_fitting, lacked);
    return form;
}
