/* Parses the notation of test cases. */
#include "conformance/recipe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *copy_of(tn_scope *s, const char *text) {
    char *copy = tn_scope_alloc(s, strlen(text) + 1, 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

bool input_word(const tn_op *op, int input, char *word, size_t capacity) {
    const char *at = tn_op_definition(op)->inputs;
    for (int i = 0; at && *(at += strspn(at, " ")); i++) {
        size_t length = strcspn(at, " ");
        if (i == input || memchr(at, '*', length)) {
            snprintf(word, capacity, "%.*s", (int)length, at);
            return true;
        }
        at += length;
    }
    return false;
}

tn_dims shape_with_both(const argument *a, int64_t n, int64_t m) {
    tn_dims shape = a->shape;
    for (int d = 0; d < shape.rank; d++)
        if (shape.size[d] < 0) shape.size[d] = shape.size[d] == SWEPT ? n : m;
    return shape;
}

tn_dims shape_with(const argument *a, int64_t n) { return shape_with_both(a, n, USUAL_M); }

int swept_count(const argument *a) {
    int count = 0;
    for (int d = 0; d < a->shape.rank; d++) count += a->shape.size[d] == SWEPT;
    return count;
}

typedef struct numbers {
    int count;
    double *reals;
    int64_t *integers;
} numbers;

/* Comma-separated numbers, dtype names and, if `sizes`, N and M. Cuts `text` up. */
static bool parse_numbers(tn_scope *s, char *text, bool sizes, numbers *list) {
    size_t room = strlen(text) + 1;
    *list = (numbers){0, tn_scope_alloc(s, room, sizeof(double)),
                      tn_scope_alloc(s, room, sizeof(int64_t))};
    if (!list->integers) return false;
    for (char *item; (item = strtok_r(text, ",", &text)); list->count++) {
        char *end;
        double real = strtod(item, &end);
        int64_t integer = strtoll(item, NULL, 10);
        if (sizes && (strcmp(item, "N") == 0 || strcmp(item, "M") == 0))
            real = (double)(integer = *item == 'N' ? SWEPT : SWAPPED);
        else if (!sizes && tn_dtype_from_name(item) != TN_DTYPE_DEFAULT)
            real = (double)(integer = tn_dtype_from_name(item));
        else if (*end || (sizes && (integer < 0 || (double)integer != real)))
            return false;
        list->reals[list->count] = real;
        list->integers[list->count] = integer;
    }
    return true;
}

static bool parse_range(char *text, argument *a) {
    const bool is_regular = strcmp(text, ":regular") == 0;
    if (is_regular || strcmp(text, ":definite") == 0) {
        a->matrices = is_regular ? REGULAR : DEFINITE;
        return a->shape.rank >= 2 && parse_range((char[]){":-0.5..0.5"}, a);
    }
    char *dots = strstr(text, ".."), *low_end, *high_end;
    if (*text != ':' || !dots) return false;
    *dots = '\0';
    a->ranged = true;
    a->low = strtod(text + 1, &low_end);
    a->high = strtod(dots + 2, &high_end);
    return !*low_end && !*high_end && a->low <= a->high;
}

bool parse_argument(tn_scope *s, char *word, argument *a) {
    if (*word == '~') a->variable = true, word++;
    if (*word == '!') a->held = true, word++;
    char *open = word + strcspn(word, "[{("), bracket = *open;
    char *close = strchr(open, bracket == '[' ? ']' : bracket == '{' ? '}' : ')');
    if (!close) return false;
    *open = *close = '\0';
    a->dtype = tn_dtype_from_name(word);
    if (*word && a->dtype == TN_DTYPE_DEFAULT) return false;
    if (!*word && (a->host || bracket == '{')) a->dtype = TN_I64;

    numbers list;
    if (!parse_numbers(s, open + 1, bracket == '[', &list)) return false;
    if (bracket == '[') {
        a->shape = tn_dims_of(list.count, list.integers);
        return list.count <= TN_MAX_RANK && (!close[1] || parse_range(close + 1, a));
    }
    a->shape = bracket == '{' ? TN_DIMS(list.count) : TN_DIMS();
    a->reals = list.reals;
    a->integers = list.integers;
    return !close[1] && (bracket == '{' || list.count == 1);
}

static bool parse_attribute(tn_scope *s, char *name, step *call) {
    char *value = strchr(name, '=');
    *value++ = '\0';
    const tn_op_def *def = tn_op_definition(call->op);
    const tn_attr *declared = tn_attr_find(def->attrs, def->attr_count, name);
    if (call->attr_count == MAX_ATTRIBUTES) return false;
    if (declared && declared->kind == TN_ATTR_STRING) {
        call->attrs[call->attr_count++] = tn_attr_string(name, value);
        return true;
    }
    numbers list;
    if (!parse_numbers(s, value, false, &list)) return false;
    if (!declared) {
        call->output_count = (int)list.integers[0];
        return strcmp(name, "outputs") == 0 && call->output_count > 0 &&
               call->output_count <= MAX_OUTPUTS;
    }
    tn_attr *attr = &call->attrs[call->attr_count++];
    switch (declared->kind) {
    case TN_ATTR_INT: *attr = tn_attr_int(name, list.integers[0]); return list.count == 1;
    case TN_ATTR_FLOAT: *attr = tn_attr_float(name, list.reals[0]); return list.count == 1;
    case TN_ATTR_INTS: *attr = tn_attr_ints(name, list.integers, list.count); return true;
    case TN_ATTR_FLOATS: *attr = tn_attr_floats(name, list.reals, list.count); return true;
    default: return false;
    }
}

static bool parse_input(tn_scope *s, char *word, recipe *r, step *call) {
    char declared[64];
    if (call->input_count == MAX_OPERANDS ||
        !input_word(call->op, call->input_count, declared, sizeof declared))
        return false;
    source *input = &call->inputs[call->input_count++];
    if (strcmp(word, "-") == 0) return true;
    if (*word == '%' || *word == '$') {
        *input =
            (source){*word == '%' ? FROM_STEP : FROM_ARGUMENT, (int)strtol(word + 1, NULL, 10)};
        return input->index >= 0 &&
               input->index < (*word == '%' ? r->step_count : r->argument_count);
    }
    if (r->argument_count == MAX_ARGUMENTS) return false;
    *input = (source){FROM_ARGUMENT, r->argument_count};
    argument *a = &r->arguments[r->argument_count++];
    a->host = strchr(declared, '#') != NULL;
    a->variable = input->index == 0 && !a->host;
    return parse_argument(s, word, a);
}

static bool parse_dtypes(char *text, tn_dtypes *set) {
    *set = 0;
    for (char *name; (name = strtok_r(text, ",", &text));) {
        if (tn_dtype_from_name(name) == TN_DTYPE_DEFAULT) return false;
        *set |= TN_DTYPE_BIT(tn_dtype_from_name(name));
    }
    return *set != 0;
}

tn_status parse_step(tn_scope *s, const tn_op *op, char *text, recipe *r) {
    if (r->step_count == MAX_STEPS) return tn_fail(s, TN_ERROR_ARGUMENT, "too many steps");
    step *call = &r->steps[r->step_count];
    call->op = op;
    for (char *word; (word = strtok_r(text, " \n", &text));) {
        char shown[80];
        snprintf(shown, sizeof shown, "%s", word);
        bool understood;
        if (*word == '@')
            understood = parse_dtypes(word + 1, &r->dtypes);
        else if (!call->op)
            understood = (call->op = tn_op_find(word)) != NULL;
        else if (strchr(word, '='))
            understood = parse_attribute(s, word, call);
        else
            understood = parse_input(s, word, r, call);
        if (!understood) return tn_fail(s, TN_ERROR_ARGUMENT, "cannot make sense of %s", shown);
    }
    if (!call->op) return tn_fail(s, TN_ERROR_ARGUMENT, "a step names no operator");
    int declared = tn_op_definition(call->op)->output_count;
    if (declared > MAX_OUTPUTS) return tn_fail(s, TN_ERROR_ARGUMENT, "too many outputs");
    if (call->output_count == 0) call->output_count = declared > 0 ? declared : 1;
    r->step_count++;
    return TN_OK;
}

recipe *parse_recipes(tn_scope *s, const tn_op *op, const char *text) {
    recipe *first = NULL, **link = &first;
    char *rest = copy_of(s, text ? text : "");
    for (char *one; rest && (one = strtok_r(rest, ";", &rest));) {
        one += strspn(one, " \n");
        if (!*one) continue;
        recipe *r = *link = tn_scope_alloc(s, 1, sizeof *r);
        if (!r) return NULL;
        link = &r->next;
        r->text = copy_of(s, one);
        r->steps = tn_scope_alloc(s, op ? 1 : MAX_STEPS, sizeof *r->steps);
        for (char *part; r->steps && (part = strtok_r(one, op ? "" : "|", &one));)
            if (parse_step(s, op, part, r) != TN_OK) break;
        if (tn_fail_context(s, "in the case \"%s\"", r->text ? r->text : "") != TN_OK) return NULL;
    }
    return first;
}
