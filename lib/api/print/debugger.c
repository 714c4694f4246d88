/* Where a tensor keeps what a debugger shows. packaging/gdb_printer.py finds this table among the
 * dynamic symbols, so it needs no debug information, and calls nothing. It is protected, so
 * that each copy of the library in a process keeps its own. */
#include "core/registry/table.h"
#include "core/tensor/history.h"

typedef struct member {
    char name[56]; /* "" ends the table */
    uint32_t offset;
    uint32_t bytes;
} member;

#define MEMBER(type, path)                                                                         \
    { #type "." #path, offsetof(type, path), sizeof(((type *)0)->path) }

/* NOLINTBEGIN(bugprone-sizeof-expression): the sizes of pointers are meant */
__attribute__((visibility("protected"))) const member tn_debugger_members[] = {
    MEMBER(tn_tensor, storage),
    MEMBER(tn_tensor, offset),
    MEMBER(tn_tensor, recording),
    MEMBER(tn_tensor, history),
    MEMBER(tn_tensor, base),
    MEMBER(tn_tensor, rewrites),
    MEMBER(tn_tensor, items),
    MEMBER(tn_tensor, item_count),
    MEMBER(tn_tensor, operand.dtype),
    MEMBER(tn_tensor, operand.flags),
    MEMBER(tn_tensor, operand.data),
    MEMBER(tn_tensor, operand.shape.rank),
    MEMBER(tn_tensor, operand.shape.size),
    MEMBER(tn_tensor, operand.strides),
    MEMBER(storage, device),
    MEMBER(storage, kind),
    MEMBER(storage, context),
    MEMBER(storage, weights),
    MEMBER(storage, is_pinned),
    MEMBER(device, info.name),
    MEMBER(tape_node, op),
    MEMBER(tape_node, name),
    MEMBER(tn_op, def.name),
    MEMBER(tn_op, def.gradient_name),
    {"STORAGE_PART", STORAGE_PART, 0},
    {"", 0, 0},
};
/* NOLINTEND(bugprone-sizeof-expression) */
