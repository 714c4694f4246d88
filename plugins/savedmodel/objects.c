/* Binds variables as Python's loader does, through the graph of the model's objects.
 *
 * This is for those that the saver leaves out: given a Keras 3 model, tf.saved_model.save makes
 * each variable twice, restores one and has the signature read the other. A function lists the
 * objects that its last arguments stand for, and the checkpoint has its own graph of the same
 * objects, with their keys. The two number them apart, so they are paired by their paths. */
#include "plugins/savedmodel/import.h"
#include "plugins/savedmodel/saved_model.h"

enum { CONCRETE_BOUND_INPUTS = 2, OBJECT_ATTRIBUTE = 2, ATTRIBUTE_NAME = 1, ATTRIBUTE_KEY = 3 };

typedef struct objects {
    pb_bytes *at;
    size_t count;
} objects;

static objects objects_of(import_arena *arena, pb_bytes graph) {
    size_t count = pb_count(graph, OBJECTS_NODE);
    objects all = {arena_allocate(arena, count + 1, sizeof(pb_bytes)), 0};
    while (all.at && next_field(&graph, OBJECTS_NODE, &all.at[all.count])) all.count++;
    return all;
}

/* Children are nearly always listed in the same order, so the search starts where the
 * last ended. */
static pb_bytes child_called(const objects *all, pb_bytes parent, pb_bytes *rest,
                             const char *name) {
    for (int lap = 0; lap < 2; lap++, *rest = parent)
        for (pb_bytes child; next_field(rest, OBJECT_CHILD, &child);) {
            uint64_t number = pb_last(child, CHILD_NUMBER).bits;
            if (number < all->count && pb_equals(field_bytes(child, CHILD_NAME), name))
                return all->at[number];
        }
    return (pb_bytes){0};
}

/* For each of the model's objects, the checkpoint's; empty where it has none. */
static const pb_bytes *pair_up(import_arena *arena, const objects *model, const objects *saved) {
    pb_bytes *twins = arena_allocate(arena, model->count + 1, sizeof *twins);
    size_t *queue = arena_allocate(arena, model->count + 1, sizeof *queue), queued = 1;
    if (!succeeded(arena->s)) return NULL;
    twins[0] = saved->at[0];
    for (size_t i = 0; i < queued; i++) {
        pb_bytes children = model->at[queue[i]], twin = twins[queue[i]], rest = twin;
        for (pb_bytes child; next_field(&children, OBJECT_CHILD, &child);) {
            uint64_t number = pb_last(child, CHILD_NUMBER).bits;
            if (number == 0 || number >= model->count || twins[number].data) continue;
            twins[number] =
                child_called(saved, twin, &rest, arena_text(arena, field_bytes(child, CHILD_NAME)));
            if (twins[number].data) queue[queued++] = number;
        }
    }
    return twins;
}

static const char *key_of(import_arena *arena, pb_bytes object) {
    for (pb_bytes attribute; next_field(&object, OBJECT_ATTRIBUTE, &attribute);)
        if (pb_equals(field_bytes(attribute, ATTRIBUTE_NAME), "VARIABLE_VALUE"))
            return arena_text(arena, field_bytes(attribute, ATTRIBUTE_KEY));
    return NULL;
}

void tf_bind_objects(tf_importer *importer, pb_bytes object_graph) {
    import_arena *arena = importer->library.arena;
    const tf_graph *graph = &importer->library.main;
    const pb_bytes *twins = NULL;
    objects model = {0};
    for (int i = 0; i < graph->order_count; i++) {
        const tf_node_def *call = graph->order[i];
        pb_bytes name;
        if (!tf_next_callee(&(tf_callees){.attributes = call->message}, &name)) continue;
        pb_bytes concrete = map_value(object_graph, OBJECTS_CONCRETE, arena_text(arena, name));
        pb_numbers bound = pb_numbers_of(concrete, CONCRETE_BOUND_INPUTS, PB_VARINT);
        int64_t input = call->input_count - pb_count_numbers(bound);
        for (uint64_t number;
             input >= 0 && input < call->input_count && pb_next_number(&bound, &number); input++) {
            tf_node_def *handle = call->inputs[input].node;
            if (!is_op(handle, "VarHandleOp") || (handle->resource && handle->resource->key))
                continue;
            if (!twins) {
                objects saved = objects_of(
                    arena, bundle_read_text(&importer->bundle, "_CHECKPOINTABLE_OBJECT_GRAPH"));
                model = objects_of(arena, object_graph);
                twins = pair_up(arena, &model, &saved);
            }
            tf_resource *variable = tf_resource_of(importer, handle);
            if (!twins || !variable) return;
            variable->key = number < model.count ? key_of(arena, twins[number]) : NULL;
            variable->part = "";
        }
    }
}
