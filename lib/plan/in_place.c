/* Deciding when a step may write in place. */
#include "lib/plan/plan.h"

void run_targets_set(tn_scope *s, run_targets *all, tn_tensor *const *targets, size_t count) {
    if (!all->at && !(all->at = tn_alloc(s, count, sizeof *all->at))) return;
    bool is_indexed = all->by_storage.count > 0;
    for (size_t i = 0; i < count; i++) {
        const storage *memory = targets[i] ? targets[i]->storage : NULL;
        is_indexed &= all->at[i].memory == memory;
        all->at[i] = (struct run_target){targets[i], memory, 0};
    }
    all->sequences = 0;
    if (is_indexed) return;
    address_index_free(&all->by_storage);
    for (size_t i = 0; i < count && s->status == TN_OK; i++)
        if (targets[i]) address_index_set(s, &all->by_storage, targets[i]->storage, (int)i);
    if (s->status != TN_OK) address_index_free(&all->by_storage);
}

void run_targets_free(run_targets *all) {
    tn_free(all->at);
    address_index_free(&all->by_storage);
}

bool is_sole_target(const run_targets *all, const tn_value *port, const tn_tensor *input) {
    int number = input->storage ? address_index_find(&all->by_storage, input->storage) : -1;
    bool is_counted = port->user_count || port->is_output;
    return number >= 0 && !all->sequences && all->at[number].holders == is_counted &&
           tensors_are_same_view(all->at[number].tensor, input);
}

/* The target in that memory, if no value there outlives the step; else NULL. */
static const tn_tensor *unseen_target(const run_targets *all, tn_tensor *const *values,
                                      const step *own, const storage *memory) {
    int number = address_index_find(&all->by_storage, memory);
    if (number < 0) return NULL;
    int survivors = all->at[number].holders + all->sequences;
    for (int i = 0; i < own->release_count; i++) {
        const tn_tensor *dying = values[own->releases[i]];
        survivors -= dying && (dying->items || dying->storage == memory);
    }
    return survivors ? NULL : all->at[number].tensor;
}

bool may_overwrite_variables(const run_targets *all, tn_tensor *const *values, const step *own) {
    for (int i = 0; i < own->output_count; i++)
        if (!unseen_target(all, values, own, own->variables[i]->storage)) return false;
    return true;
}

bool claim_may_overwrite(const run_targets *all, tn_tensor *const *values, const step *own,
                         const call *c, int output) {
    const tn_tensor *variable = own->variables[output];
    const tn_operand *result = c->job.outputs[output];
    if (!variable || !tensor_is_contiguous(variable) || tensor_device(variable) != c->device ||
        variable->operand.dtype != result->dtype ||
        !tn_dims_equal(&variable->operand.shape, &result->shape))
        return false;
    for (int i = 0; i < own->input_count; i++)
        if (tensors_overlap(variable, c->inputs[i]) &&
            !(tensors_are_same_view(variable, c->inputs[i]) &&
              own->site.kernel->may_overwrite(&c->job, output, i)))
            return false;
    return unseen_target(all, values, own, variable->storage) != NULL;
}

bool may_overwrite_input(const run_targets *all, tn_tensor *const *values, const step *own,
                         int index) {
    const tn_tensor *input = values[own->inputs[index]];
    bool dies = false;
    for (int i = 0; i < own->release_count; i++) dies |= own->releases[i] == own->inputs[index];
    if (!dies || !input || !tensor_is_contiguous(input) || input->storage->read_only) return false;
    const storage *memory = input->storage;
    bool is_allocated = memory->kind == STORAGE_ARENA || memory->kind == STORAGE_OWNED ||
                        memory->kind == STORAGE_INLINE;
    if (is_allocated && object_is_unshared(input) && object_is_unshared(memory)) return true;
    const tn_tensor *target = unseen_target(all, values, own, memory);
    return target && tensors_are_same_view(target, input);
}
