/* The pickle machine, with the opcodes' names from Python's pickletools. */
#include "plugins/pytorch/pickle.h"

#include <string.h>

enum {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    DUP = '2',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    INT = 'I',
    BININT = 'J',
    BININT1 = 'K',
    LONG = 'L',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_TUPLE = ')',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ = 0x81,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    LONG4 = 0x8b,
    SHORT_BINUNICODE = 0x8c,
    BINUNICODE8 = 0x8d,
    BINBYTES8 = 0x8e,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    NEWOBJ_EX = 0x92,
    STACK_GLOBAL = 0x93,
    MEMOIZE = 0x94,
    FRAME = 0x95,
    BYTEARRAY8 = 0x96
};

enum { MAX_NAME = 1000 };

typedef struct machine {
    tn_scope *s;
    pickle_input *input;
    pickled stack; /* a NULL item is a mark */
    pickled memo;
    pickled *spare; /* stands in for any value once the scope has failed */
} machine;

void pickled_add(tn_scope *s, pickled *list, pickled *item) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 4;
        pickled **items = tn_scope_alloc(s, capacity, sizeof *items);
        if (!items) return;
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = item;
}

pickled *pickled_item(const pickled *list, size_t index) {
    return list && list->kind == PICKLED_LIST && index < list->count ? list->items[index] : NULL;
}

const char *pickled_text(const pickled *value) { return value && value->text ? value->text : ""; }

int64_t pickled_int(const pickled *value) {
    return value && value->kind == PICKLED_INT ? value->integer : -1;
}

static pickled *damaged(machine *m, const char *why) {
    tn_fail(m->s, TN_ERROR_FORMAT, "the pickle is damaged: %s", why);
    return m->spare;
}

static const uint8_t *take(machine *m, uint64_t count) {
    if (count > m->input->left) {
        tn_fail(m->s, TN_ERROR_FORMAT, "the file is cut off in its pickle");
        return NULL;
    }
    m->input->next += count;
    m->input->left -= count;
    return m->input->next - count;
}

static uint64_t take_number(machine *m, int size) {
    const uint8_t *bytes = take(m, (uint64_t)size);
    return bytes ? little_endian(bytes, size) : 0;
}

static const char *take_line(machine *m) {
    const uint8_t *start = m->input->next, *end = memchr(start, '\n', m->input->left);
    size_t length = end ? (size_t)(end - start) : m->input->left;
    return take(m, length + 1) ? string_of(m->s, start, length) : NULL;
}

static pickled *push(machine *m, pickled_kind kind) {
    pickled *value = tn_scope_alloc(m->s, 1, sizeof *value);
    if (!value) return m->spare;
    value->kind = kind;
    pickled_add(m->s, &m->stack, value);
    return value;
}

static pickled *top(machine *m) {
    pickled *value = m->stack.count ? m->stack.items[m->stack.count - 1] : NULL;
    return value ? value : damaged(m, "a value is missing");
}

static pickled *pop(machine *m) {
    pickled *value = top(m);
    if (m->stack.count) m->stack.count--;
    return value;
}

/* Takes the last `count` values off the stack or, given 0, all since the last mark. */
static pickled take_values(machine *m, size_t count) {
    size_t start = m->stack.count;
    while (start > 0 && m->stack.items[start - 1] && (!count || m->stack.count - start < count))
        start--;
    if (count ? m->stack.count - start < count : start == 0) {
        damaged(m, "a value or a mark is missing");
        return (pickled){0};
    }
    pickled values = {.items = m->stack.items + start, .count = m->stack.count - start};
    m->stack.count = count ? start : start - 1;
    return values;
}

static void make_tuple(machine *m, size_t count) {
    pickled values = take_values(m, count), tuple = {.kind = PICKLED_LIST};
    for (size_t i = 0; i < values.count; i++) pickled_add(m->s, &tuple, values.items[i]);
    *push(m, PICKLED_LIST) = tuple;
}

static void add_to_top(machine *m, size_t count) {
    pickled values = take_values(m, count), *container = top(m);
    for (size_t i = 0; i < values.count; i++) pickled_add(m->s, container, values.items[i]);
}

static void push_string(machine *m, int length_size) {
    uint64_t length = take_number(m, length_size);
    const uint8_t *text = take(m, length);
    if (text) push(m, PICKLED_STRING)->text = string_of(m->s, text, length);
}

static void push_signed(machine *m, uint64_t size) {
    const uint8_t *bytes = take(m, size);
    if (!bytes) return;
    uint64_t value = size <= 8 ? little_endian(bytes, (int)size) : 0;
    if (size > 0 && size < 8 && bytes[size - 1] & 0x80) value |= UINT64_MAX << (8 * size);
    push(m, size <= 8 ? PICKLED_INT : PICKLED_OTHER)->integer = (int64_t)value;
}

static void push_float(machine *m) {
    const uint8_t *bytes = take(m, 8);
    uint64_t bits = bytes ? big_endian(bytes, 8) : 0;
    memcpy(&push(m, PICKLED_FLOAT)->real, &bits, sizeof bits);
}

static void push_decimal(machine *m) {
    const char *line = take_line(m);
    size_t digits = line ? strspn(line, "0123456789") : 0;
    pickled *value = push(m, digits > 0 && digits <= 18 ? PICKLED_INT : PICKLED_OTHER);
    for (size_t i = 0; i < digits && digits <= 18; i++)
        value->integer = value->integer * 10 + (line[i] - '0');
}

static void observe(machine *m, pickled *value) {
    if (m->input->observer && tn_scope_status(m->s) == TN_OK)
        m->input->observer(m->input->context, value);
}

static void push_name(machine *m, const char *module, const char *name) {
    if (!module || !name) return;
    size_t size = strnlen(module, MAX_NAME) + strnlen(name, MAX_NAME) + 2;
    if (size > MAX_NAME) damaged(m, "a name is too long");
    char *text = tn_scope_alloc(m->s, size, 1);
    if (text) snprintf(text, size, "%s.%s", module, name);
    pickled *value = push(m, PICKLED_NAME);
    value->text = text;
    observe(m, value);
}

static void push_call(machine *m) {
    pickled *arguments = pop(m), *callee = pop(m), *call = push(m, PICKLED_CALL);
    call->callee = callee;
    call->arguments = arguments;
}

static void set_state(machine *m) {
    pickled *state = pop(m);
    top(m)->state = state;
}

static void push_persistent(machine *m) {
    pickled *description = pop(m), *value = push(m, PICKLED_PERSISTENT);
    value->arguments = description;
    observe(m, value);
}

/* Picklers number what they remember from 0 or, in Python 2, from 1. */
static void remember(machine *m, uint64_t index) {
    if (index > m->memo.count + 1) damaged(m, "it remembers values out of order");
    while (index >= m->memo.count && tn_scope_status(m->s) == TN_OK)
        pickled_add(m->s, &m->memo, NULL);
    if (index < m->memo.count) m->memo.items[index] = top(m);
}

static void recall(machine *m, uint64_t index) {
    pickled *value = index < m->memo.count ? m->memo.items[index] : NULL;
    pickled_add(m->s, &m->stack, value ? value : damaged(m, "it recalls what it never remembered"));
}

static void step(machine *m, int opcode) {
    const char *text;
    switch (opcode) {
    case PROTO: take(m, 1); break;
    case FRAME: take(m, 8); break;
    case MARK: pickled_add(m->s, &m->stack, NULL); break;
    case POP: pop(m); break;
    case BUILD: set_state(m); break;
    case POP_MARK: take_values(m, 0); break;
    case DUP: pickled_add(m->s, &m->stack, top(m)); break;
    case BINPUT: remember(m, take_number(m, 1)); break;
    case LONG_BINPUT: remember(m, take_number(m, 4)); break;
    case MEMOIZE: remember(m, m->memo.count); break;
    case BINGET: recall(m, take_number(m, 1)); break;
    case LONG_BINGET: recall(m, take_number(m, 4)); break;

    case BINFLOAT: push_float(m); break;
    case NONE: push(m, PICKLED_OTHER); break;
    case NEWTRUE:
    case NEWFALSE:
        *push(m, PICKLED_INT) =
            (pickled){PICKLED_INT, .is_bool = true, .integer = opcode == NEWTRUE};
        break;
    case BININT1: push(m, PICKLED_INT)->integer = (int64_t)take_number(m, 1); break;
    case BININT2: push(m, PICKLED_INT)->integer = (int64_t)take_number(m, 2); break;
    case BININT: push_signed(m, 4); break;
    case LONG1: push_signed(m, take_number(m, 1)); break;
    case LONG4: push_signed(m, take_number(m, 4)); break;
    case INT:
    case LONG: push_decimal(m); break;
    case SHORT_BINBYTES:
    case SHORT_BINSTRING:
    case SHORT_BINUNICODE: push_string(m, 1); break;
    case BINBYTES:
    case BINSTRING:
    case BINUNICODE: push_string(m, 4); break;
    case BINBYTES8:
    case BINUNICODE8:
    case BYTEARRAY8: push_string(m, 8); break;

    case EMPTY_LIST:
    case EMPTY_SET:
    case EMPTY_TUPLE: push(m, PICKLED_LIST); break;
    case EMPTY_DICT: push(m, PICKLED_DICT); break;
    case TUPLE:
    case FROZENSET: make_tuple(m, 0); break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: make_tuple(m, (size_t)opcode - TUPLE1 + 1); break;
    case APPEND: add_to_top(m, 1); break;
    case SETITEM: add_to_top(m, 2); break;
    case APPENDS:
    case ADDITEMS:
    case SETITEMS: add_to_top(m, 0); break;

    case GLOBAL:
        text = take_line(m);
        push_name(m, text, take_line(m));
        break;
    case STACK_GLOBAL:
        text = pickled_text(pop(m));
        push_name(m, pickled_text(pop(m)), text);
        break;
    case NEWOBJ_EX: pop(m); /* fall through */
    case NEWOBJ:
    case REDUCE: push_call(m); break;
    case BINPERSID: push_persistent(m); break;
    default:
        tn_fail(m->s, TN_ERROR_FORMAT,
                "the pickle has opcode 0x%02x, which torch.save never writes", (unsigned)opcode);
    }
}

pickled *pickle_read(tn_scope *s, pickle_input *input) {
    machine m = {.s = s, .input = input, .spare = tn_scope_alloc(s, 1, sizeof(pickled))};
    while (tn_scope_status(s) == TN_OK) {
        const uint8_t *opcode = take(&m, 1);
        if (!opcode || *opcode == STOP) break;
        step(&m, *opcode);
    }
    pickled *result = top(&m);
    return tn_scope_status(s) == TN_OK ? result : NULL;
}
