/* An `if` that only a run can decide. A branch that raises an exception becomes a check, numbers
 * that differ are chosen between, as those of an `and` are, and tensors that differ make a cond. */
#include "plugins/pytorch/script/script.h"

const aten_value script_undecided = {.kind = ATEN_NONE};

/* What one branch leaves behind. */
typedef struct outcome {
    aten_value **slots;
    tn_tensor *passes;
    tn_tensor *checks;
    script_hint **next_hint;
    bool raises;
    bool has_effects;
} outcome;

static outcome try_branch(frame *f, const syntax *block) {
    script *file = f->file;
    frame branch = *f;
    outcome before = {f->slots, file->passes, f->importer->checks, file->next_hint, false, false};
    int writes = f->importer->write_count, oldest = file->oldest_changed;
    int epoch = ++f->importer->epoch;
    branch.slots = arena_allocate(&f->importer->arena, (size_t)f->slot_count + 1, sizeof *f->slots);
    if (!script_step(file, f->slot_count / 8)) return before;
    memcpy(branch.slots, f->slots, (size_t)f->slot_count * sizeof *f->slots);
    file->passes = NULL;
    file->oldest_changed = epoch;
    file->branch_depth++;
    script_run(&branch, block);
    file->branch_depth--;
    outcome result = {branch.slots,
                      file->passes,
                      f->importer->checks,
                      file->next_hint,
                      file->raised != NULL,
                      branch.returned || file->oldest_changed < epoch ||
                          writes != f->importer->write_count};
    if (oldest < file->oldest_changed) file->oldest_changed = oldest;
    if (result.raises) result.passes = tn_bool(f->importer->s, false);
    file->raised = NULL;
    file->passes = before.passes;
    file->next_hint = before.next_hint;
    f->importer->checks = before.checks;
    return result;
}

static aten_value *merge(frame *f, tn_tensor *condition, aten_value *a, aten_value *b) {
    tn_scope *s = f->importer->s;
    if (a == b) return a;
    if (!a || !b || !aten_is_number(a) || a->kind != b->kind)
        return (aten_value *)&script_undecided;
    return aten_number(f->importer, tn_where(s, condition, aten_scalar(s, a, TN_DTYPE_DEFAULT),
                                             aten_scalar(s, b, TN_DTYPE_DEFAULT)));
}

static bool are_alike_tensors(const aten_value *a, const aten_value *b) {
    return a && b && a != b && a->cell && b->cell && !a->cell->is_complex && !b->cell->is_complex &&
           tn_dtype_of(a->cell->tensor) == tn_dtype_of(b->cell->tensor);
}

/* A result that lies in a tensor from before the branch is an alias in some runs only. Gives
 * whether it may be that: what a branch makes anew is another cell each time that it is walked. */
static bool mark_shared(aten_cell *first, const aten_cell *second) {
    while (first->base) first = first->base;
    while (second->base) second = second->base;
    return first == second && (first->is_shared = true);
}

/* Walks the branches again, each into a subgraph, for the tensors that both give. */
static void choose_tensors(frame *f, const syntax *node, tn_tensor *condition, const outcome *tried,
                           aten_value **merged) {
    aten_importer *importer = f->importer;
    int count = 0;
    for (int i = 0; i < f->slot_count; i++)
        count += are_alike_tensors(tried[0].slots[i], tried[1].slots[i]);
    bool *is_shared =
        count ? tn_scope_alloc(importer->s, (size_t)f->slot_count, sizeof *is_shared) : NULL;
    if (!is_shared) return;

    tn_graph *graphs[2];
    for (int side = 0; side < 2; side++) {
        /* A view that is out of date is taken again here, and not inside the subgraph. */
        for (int i = 0; i < f->slot_count; i++)
            if (are_alike_tensors(tried[0].slots[i], tried[1].slots[i]))
                aten_read(importer, tried[side].slots[i]);
        outer_recording outer = program_begin_subgraph(importer);
        outcome again = try_branch(f, side ? node->third : node->second);
        aten_value *outputs = aten_new(importer, ATEN_LIST);
        for (int i = 0; i < f->slot_count && script_ok(f->file); i++) {
            if (!are_alike_tensors(tried[0].slots[i], tried[1].slots[i])) continue;
            aten_append(importer, outputs, again.slots[i] ? again.slots[i] : aten_none());
            if (again.slots[i] && again.slots[i]->cell)
                is_shared[i] |= mark_shared(tried[side].slots[i]->cell, again.slots[i]->cell);
        }
        importer->checks = again.checks;
        graphs[side] = program_end_subgraph(importer, outer, outputs);
    }
    tn_tensor **chosen = tn_scope_alloc(importer->s, (size_t)count, sizeof *chosen);
    if (!chosen || tn_cond(importer->s, condition, graphs[0], graphs[1], chosen, count) != TN_OK)
        return;
    for (int i = 0; i < f->slot_count; i++) {
        if (!are_alike_tensors(tried[0].slots[i], tried[1].slots[i])) continue;
        merged[i] = aten_tensor(importer, *chosen++);
        if (merged[i]->cell) merged[i]->cell->is_shared = is_shared[i];
    }
}

static void add_passes(frame *f, tn_tensor *condition, const outcome *tried) {
    script *file = f->file;
    tn_scope *s = f->importer->s;
    if (!tried[0].passes && !tried[1].passes) return;
    tn_tensor *passes = tn_where(s, condition, tried[0].passes ? tried[0].passes : tn_bool(s, true),
                                 tried[1].passes ? tried[1].passes : tn_bool(s, true));
    if (file->branch_depth == 0)
        aten_check(f->importer, passes, file->last_raised);
    else
        file->passes = file->passes ? tn_logical_and(s, file->passes, passes) : passes;
}

void script_run_both(frame *f, const syntax *node, tn_tensor *condition) {
    script *file = f->file;
    outcome tried[2];
    tried[0] = try_branch(f, node->second);
    tried[1] = try_branch(f, node->third);
    for (int side = 0; side < 2; side++)
        if (tried[side].has_effects && (tried[side].raises || !tried[!side].raises))
            script_refuse_branch(file);
    if (tried[0].raises && tried[1].raises) file->raised = file->last_raised;
    if (file->raised && file->branch_depth == 0)
        tn_fail(f->importer->s, TN_ERROR_ARGUMENT, "%s", file->raised);
    if (!script_ok(file)) return;

    aten_value **merged = tried[tried[0].raises].slots;
    if (tried[0].raises || tried[1].raises) {
        f->importer->checks = tried[tried[0].raises].checks;
    } else {
        merged = arena_allocate(&f->importer->arena, (size_t)f->slot_count + 1, sizeof *merged);
        if (!merged) return;
        for (int i = 0; i < f->slot_count; i++)
            merged[i] = merge(f, condition, tried[0].slots[i], tried[1].slots[i]);
        choose_tensors(f, node, condition, tried, merged);
    }
    memcpy(f->slots, merged, (size_t)f->slot_count * sizeof *merged);
    add_passes(f, condition, tried);

    /* The example took one of the two. */
    file->next_hint = tried[tried[0].next_hint == file->next_hint].next_hint;
}
