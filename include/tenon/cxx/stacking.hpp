/* NumPy's short forms of cat, which in C are tn_cat itself. */
#ifndef TENON_CXX_STACKING_HPP
#define TENON_CXX_STACKING_HPP

#include <tenon/cxx/functions.hpp>

namespace tn {

namespace detail {

/* Tensors of a rank below `least` gain dimensions of size 1 at `place`. */
inline std::vector<tensor> at_least(int64_t least, int place, std::vector<tensor> parts) {
    for (tensor &part : parts)
        while (part.dim() < least) part = part.unsqueeze(place);
    return parts;
}

} // namespace detail

inline tensor hstack(const std::vector<tensor> &parts) {
    return cat(detail::at_least(1, 0, parts), !parts.empty() && parts[0].dim() > 1 ? 1 : 0);
}
inline tensor vstack(const std::vector<tensor> &parts) {
    return cat(detail::at_least(2, 0, parts), 0);
}
inline tensor column_stack(const std::vector<tensor> &parts) {
    return cat(detail::at_least(2, -1, parts), 1);
}

} // namespace tn

#endif
