/* Building lists of sizes or dimensions. */
#include "lib/ops/dims.h"

tn_dims dims_part(const tn_dims *dims, int first, int end) {
    if (end <= first || first < 0 || end > TN_MAX_RANK) return TN_DIMS();
    return tn_dims_of(end - first, dims->size + first);
}

tn_dims dims_joined(tn_dims a, tn_dims b) {
    for (int i = 0; i < b.rank && a.rank + i < TN_MAX_RANK; i++) a.size[a.rank + i] = b.size[i];
    a.rank += b.rank;
    return a;
}

tn_dims dims_range(int first, int end) {
    tn_dims dims = dims_filled(end - first, first);
    for (int i = 0; i < dims.rank && i < TN_MAX_RANK; i++) dims.size[i] += i;
    return dims;
}

tn_dims dims_filled(int count, int64_t value) {
    tn_dims dims = {count > 0 ? count : 0, {0}};
    for (int i = 0; i < count && i < TN_MAX_RANK; i++) dims.size[i] = value;
    return dims;
}
