/* Rewriting a graph: a copy in which some nodes are replaced by other calls. For backends. */
#ifndef TENON_REWRITE_H
#define TENON_REWRITE_H

#include <tenon/match.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

typedef struct tn_rewriter tn_rewriter;

/* Is called for each node of the original in turn. It either records calls in `s`, sets the node's
 * outputs to their results and gives true, or gives false to have the node copied. It may also set
 * the outputs of later nodes, for which it then gives true. Its temporaries are released for it. */
typedef bool tn_node_rewriter(tn_scope *s, tn_rewriter *rewriter, int node, void *context);

/* What a value of the original has become in the copy; TN_NONE for -1. The rewriter owns it. */
TN_API tn_tensor *tn_rewriter_get(const tn_rewriter *rewriter, int index);
TN_API void tn_rewriter_set(tn_rewriter *rewriter, int index, tn_tensor *replacement);

/* The copy, after the passes fold, recognise and prune; or `graph` itself if nothing was replaced.
 * The scope owns a copy. Fails, with NULL, if a recorded call does. */
TN_API tn_graph *tn_graph_rewrite(tn_scope *s, tn_graph *graph, tn_node_rewriter *visit,
                                  void *context);

TN_END_DECLS
#endif

#endif
