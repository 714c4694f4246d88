/* A method's parameters as a graph's inputs. The source says only `Tensor`, so a dtype and a shape
 * come from the option "inputs", else from the inputs that it was traced with, else from a guess.
 */
#include <stdlib.h>

#include "plugins/pytorch/script/script.h"

static const char *take_word(script *file, const char **text, const char *ends) {
    pb_bytes word = {(const uint8_t *)*text, strcspn(*text, ends)};
    *text += word.size;
    return arena_text(&file->arena, word);
}

/* [NAME=]DTYPE[SIZE,...], where a size may be ?. Gives whether it is that. */
static bool read_entry(script *file, const char **text, script_input *input) {
    const char *word = take_word(file, text, "=[ ");
    *input = (script_input){.name = "", .example = {.rank = TN_UNKNOWN}};
    if (**text == '=') {
        ++*text;
        input->name = word;
        word = take_word(file, text, "[ ");
    }
    input->dtype = tn_dtype_from_name(word);
    if (**text != '[' || !input->dtype) return false;
    for (++*text; **text != ']'; *text += strspn(*text, ", ")) {
        char *end;
        int64_t size = strtoll(*text, &end, 10);
        if (input->shape.rank == TN_MAX_RANK || (**text != '?' && (end == *text || size < 0)))
            return false;
        input->shape.size[input->shape.rank++] = **text == '?' ? TN_UNKNOWN : size;
        *text = **text == '?' ? *text + 1 : end;
    }
    ++*text;
    return true;
}

void script_read_inputs(script *file, const char *text) {
    tn_scope *s = file->program.s;
    file->inputs = tn_scope_alloc(s, SCRIPT_MAX_INPUTS, sizeof *file->inputs);
    file->given = tn_scope_alloc(s, strlen(text) / 4 + 1, sizeof *file->given);
    for (const char *next = text; tn_scope_status(s) == TN_OK && *(next += strspn(next, ",; "));)
        if (!read_entry(file, &next, &file->given[file->given_count++]))
            tn_fail(s, TN_ERROR_ARGUMENT,
                    "the option inputs is \"%s\", and must be such as "
                    "\"x=f32[?,3,224,224],mask=i64[?,?]\"",
                    text);
}

/* The entry of the option for this name or, among those without names, for the next input. */
static const script_input *given_for(const script *file, const char *name) {
    int unnamed = 0, earlier = 0;
    for (int i = 0; i < file->given_count; i++) {
        if (strcmp(file->given[i].name, name) == 0) return &file->given[i];
        for (int j = 0; j < file->next_input && *file->given[i].name; j++)
            earlier += strcmp(file->given[i].name, file->inputs[j].name) == 0;
    }
    for (int i = 0; i < file->given_count; i++)
        if (!*file->given[i].name && unnamed++ == file->next_input - earlier)
            return &file->given[i];
    return NULL;
}

/* Lists the input if it is met for the first time. */
static const script_input *next_input(script *file, const char *name, const pickled *traced) {
    tn_scope *s = file->program.importer.s;
    if (file->next_input == SCRIPT_MAX_INPUTS) {
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the program has over %d inputs", SCRIPT_MAX_INPUTS);
        return NULL;
    }
    script_input *input = &file->inputs[file->next_input];
    if (file->next_input == file->input_count) {
        const script_input *given = given_for(file, name);
        *input = (script_input){.dtype = TN_F32, .shape = {.rank = TN_UNKNOWN}, .is_guess = true};
        if (!given && traced && traced->kind == PICKLED_CALL) {
            input->dtype = checkpoint_describe(&file->traced, traced, &input->shape);
            input->is_guess = false;
        }
        input->example = input->shape;
        if (given) *input = *given;
        input->name = arena_text(&file->arena, (pb_bytes){(const uint8_t *)name, strlen(name)});
        file->input_count++;
    }
    file->next_input++;
    return input;
}

static aten_value *declare_tensor(script *file, const char *name, const pickled *traced) {
    const script_input *input = next_input(file, name, traced);
    if (!input) return aten_none();
    aten_value *value =
        program_input(&file->program, name, ATEN_TENSOR, input->dtype, input->shape);
    for (int dim = 0; value->cell && dim < input->shape.rank; dim++)
        if (input->shape.size[dim] == TN_UNKNOWN)
            program_name_dim(&file->program, value->cell->tensor, name, dim, NULL,
                             input->example.rank < 0 ? TN_UNKNOWN : input->example.size[dim]);
    return value;
}

static aten_value *declare_number(script *file, const char *name, tn_dtype dtype) {
    const script_input *input = next_input(file, name, NULL);
    if (!input) return aten_none();
    file->inputs[file->next_input - 1].is_guess = false;
    return program_input(&file->program, name, ATEN_INT, dtype, TN_DIMS());
}

/* A pickled container, without the calls that give it its type. */
static const pickled *untagged(const pickled *value) {
    for (int i = 0; value && i < 4 && after(pickled_text(value->callee), "torch.jit._pickle."); i++)
        value = pickled_item(value->arguments, 0);
    return value;
}

/* How many items the option or the trace gives a list. */
static int list_length(script *file, const char *name, const pickled *traced) {
    int count = 0;
    for (int i = 0; i < file->given_count; i++) {
        const char *rest = after(file->given[i].name, name);
        long index = rest && *rest == '.' ? strtol(rest + 1, NULL, 10) : -1;
        if (index >= count && index < SCRIPT_MAX_INPUTS) count = (int)index + 1;
    }
    return count || !traced || traced->count > SCRIPT_MAX_INPUTS ? count : (int)traced->count;
}

static aten_value *declare(script *file, const syntax *type, const char *name,
                           const pickled *traced);

static aten_value *declare_under(script *file, const syntax *type, const char *name,
                                 const aten_value *key, const pickled *traced) {
    return declare(file, type, program_path(&file->program, name, key), traced);
}

static aten_value *declare_items(script *file, const syntax *types, bool is_tuple, const char *name,
                                 const pickled *traced) {
    aten_importer *importer = &file->program.importer;
    aten_value *list = aten_new(importer, ATEN_LIST);
    int count = is_tuple ? SCRIPT_MAX_INPUTS : list_length(file, name, traced);
    if (count == 0)
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED,
                "the length of the list '%s' is not known: give %s.0, %s.1 and so on in the option "
                "inputs",
                name, name, name);
    for (int i = 0; types && i < count && script_ok(file);
         i++, types = is_tuple ? types->next : types)
        aten_append(importer, list,
                    declare_under(file, types, name, aten_int(importer, i),
                                  pickled_item(traced, (size_t)i)));
    return list;
}

static aten_value *declare_entries(script *file, const syntax *type, const char *name,
                                   const pickled *traced) {
    aten_importer *importer = &file->program.importer;
    aten_value *dict = aten_new(importer, ATEN_DICT);
    size_t count = traced && traced->kind == PICKLED_DICT ? traced->count / 2 : 0;
    for (size_t i = 0; i < (count ? count : (size_t)file->given_count) && script_ok(file); i++) {
        const char *rest = count ? "" : after(file->given[i].name, name);
        if (!rest || (!count && *rest != '.')) continue;
        aten_value *key =
            aten_string(importer, count ? pickled_text(traced->items[2 * i]) : rest + 1);
        aten_append(importer, dict, key);
        aten_append(importer, dict,
                    declare_under(file, type, name, key, count ? traced->items[2 * i + 1] : NULL));
    }
    if (dict->count == 0)
        tn_fail(importer->s, TN_ERROR_UNSUPPORTED,
                "the keys of the dict '%s' are not known: give each %s.KEY in the option inputs",
                name, name);
    return dict;
}

static aten_value *declare(script *file, const syntax *type, const char *name,
                           const pickled *traced) {
    enum { TENSOR, INT, FLOAT, BOOL, OPTIONAL, TUPLE, LIST, DICT };
    const syntax *head = type && type->kind == SYNTAX_SUBSCRIPT ? type->first : type;
    const syntax *inner = head == type ? NULL : type->second;
    if (inner && inner->kind == SYNTAX_LIST) inner = inner->first;
    int which = !head ? TENSOR
                      : position_among(head->text ? head->text : "",
                                       "Tensor int float bool Optional Tuple List Dict");
    traced = untagged(traced);
    switch (script_step(file, 1) && (which < OPTIONAL || inner) ? which : -1) {
    case TENSOR: return declare_tensor(file, name, traced);
    case INT: return declare_number(file, name, TN_I64);
    case FLOAT: return declare_number(file, name, TN_F64);
    case BOOL: return declare_number(file, name, TN_BOOL);
    case OPTIONAL: return declare(file, inner, name, traced);
    case TUPLE:
    case LIST: return declare_items(file, inner, which == TUPLE, name, traced);
    case DICT: return declare_entries(file, inner->next, name, traced);
    default:
        tn_fail(file->program.importer.s, TN_ERROR_UNSUPPORTED,
                "the parameter '%s' is neither tensors nor a number, and has no default", name);
        return aten_none();
    }
}

static const pickled *traced_inputs(const script *file) {
    const pickled *methods = untagged(file->traced.root);
    for (size_t i = 0; methods && i + 1 < methods->count; i += 2)
        if (strcmp(pickled_text(methods->items[i]), file->method) == 0)
            return untagged(methods->items[i + 1]);
    return NULL;
}

static bool is_given(const script *file, const char *name) {
    for (int i = 0; i < file->given_count; i++) {
        const char *rest = after(file->given[i].name, name);
        if (rest && *rest == '.') return true;
    }
    return given_for(file, name) != NULL;
}

static void check_given(script *file) {
    for (int i = 0; i < file->given_count && script_ok(file); i++) {
        const char *name = file->given[i].name;
        bool is_used = !*name && i < file->next_input;
        for (int j = 0; j < file->next_input; j++)
            is_used |= strcmp(file->inputs[j].name, name) == 0;
        if (is_used) continue;
        name_table all = {
            .names = arena_allocate(&file->arena, (size_t)file->next_input + 1, sizeof name)};
        while (all.names && all.count < file->next_input) {
            all.names[all.count] = file->inputs[all.count].name;
            all.count++;
        }
        tn_fail(file->program.importer.s, TN_ERROR_ARGUMENT,
                "the model has no input %s; its inputs are: %s",
                *name ? name : "for one more tensor", names_joined(&file->arena, &all));
    }
}

/* A parameter with a default keeps it, unless the option has it. */
int script_declare_inputs(script *file, const syntax *method, aten_argument *arguments, int room) {
    const pickled *traced = traced_inputs(file);
    int count = 0;
    size_t position = 0;
    const syntax *parameter = method->first ? method->first->next : NULL;
    for (; parameter && count < room && script_ok(file); parameter = parameter->next, position++) {
        const char *name = parameter->first->text;
        if (parameter->second && !is_given(file, name)) continue;
        aten_value *value = declare(file, parameter->third, name, pickled_item(traced, position));
        arguments[count++] = (aten_argument){name, true, value};
    }
    check_given(file);
    return count;
}
