/* Graph compilers: backends that take whole parts of a model, and compile each into one program.
 *
 * The backend's `claim` selects what it can run. The core gathers that into partitions, has each
 * compiled into bytes, keeps the bytes on disk, and has them loaded and run. */
#ifndef TENON_COMPILER_H
#define TENON_COMPILER_H

#include <tenon/match.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* What tn_backend's `compiler` points to. `device` is a number among the devices of its kind. */
typedef struct tn_compiler {
    size_t size;

    /* `compile` is given only graphs whose sizes are all known and above 0, and whose host inputs
     * are constants. Where a plan leaves sizes open, that happens in the first run on each shape.
     * Otherwise a partition is compiled once, with whatever sizes are known. */
    bool static_shapes;

    /* A partition whose selections are together worth less is left to other backends. */
    double least_worth;

    /* Gives bytes from tn_alloc, which the core frees. They are kept for other processes, so they
     * hold the weights themselves, and no address or handle. `graph` is the partition alone, and
     * goes with its constants when this returns. To decline it, give TN_ERROR_UNSUPPORTED without
     * failing the scope; its nodes then run one by one. NULL in a build that can only load. */
    tn_status (*compile)(tn_scope *s, int device, const tn_graph *graph, void **bytes,
                         size_t *byte_count);

    /* Makes a program of such bytes, which are aligned to 16 and go when this returns. It may ask
     * for job->scratch. If it fails on bytes from the cache, the graph is compiled again. */
    tn_status (*load)(tn_scope *s, int device, const void *bytes, size_t byte_count, void **program,
                      size_t *scratch_bytes);

    /* As a kernel's, with the program in job->prepared. The job starts with the graph's inputs and
     * has its outputs, all contiguous. Several threads may run one program at once. */
    tn_status (*run)(tn_job *job);

    /* Called once for each program that `load` set, when the device has finished with it. */
    void (*unload)(void *program);
} tn_compiler;

/* In `claim`: the backend's compiler can run these nodes, which are in graph order and stay
 * together. `worth` is in any unit, such as 1 for a layer. Gives false, which is no error, if a
 * node is not open or a path leaves the set and comes back into it. */
TN_API bool tn_offer_select(tn_offer *offer, const int32_t *nodes, int count, double worth);

/* For matching in `compile`, where every node may be taken. */
static inline tn_matcher tn_matcher_of_graph(const tn_graph *graph) {
    tn_matcher matcher = {sizeof matcher, graph, NULL, NULL};
    return matcher;
}

TN_END_DECLS
#endif

#endif
