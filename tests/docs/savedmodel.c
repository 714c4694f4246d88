/* The samples of docs/savedmodel.md. */
#include "tests/docs/sample.h"

void tensorflow_savedmodels(tn_scope *s) {
    need_format(s, "savedmodel");
#include "tensorflow_savedmodels.sample"
    EXPECT(tn_graph_find_value(tn_plan_graph(plan), "scores"));
    EXPECT(tn_graph_output_count(other) > 0 && !tn_graph_find_value(other, "scores"));
}
