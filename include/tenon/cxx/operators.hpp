/* Operators. All are elementwise, and take a number on either side. */
#ifndef TENON_CXX_OPERATORS_HPP
#define TENON_CXX_OPERATORS_HPP

#include <iosfwd>

#include <tenon/cxx/functions.hpp>
#include <tenon/cxx/indexing.hpp>

namespace tn {

#define TN_BINARY_(symbol, name)                                                                   \
    inline tensor operator symbol(operand a, operand b) { return name(a, b); }

/* The compound forms work in place, so every handle on the tensor sees them. */
#define TN_ARITHMETIC_(symbol, name)                                                               \
    TN_BINARY_(symbol, name)                                                                       \
    inline const tensor &operator symbol##=(const tensor &a, operand b) { return a.name##_(b); }   \
    inline void operator symbol##=(selection &&a, operand b) {                                     \
        a.name##_(b);                                                                              \
        a.write_back();                                                                            \
    }

TN_ARITHMETIC_(+, add)
TN_ARITHMETIC_(-, sub)
TN_ARITHMETIC_(*, mul)
TN_ARITHMETIC_(/, div)
TN_ARITHMETIC_(%, remainder)
TN_ARITHMETIC_(&, bitwise_and)
TN_ARITHMETIC_(|, bitwise_or)
TN_ARITHMETIC_(^, bitwise_xor)
TN_BINARY_(==, eq)
TN_BINARY_(!=, ne)
TN_BINARY_(<, lt)
TN_BINARY_(<=, le)
TN_BINARY_(>, gt)
TN_BINARY_(>=, ge)
#undef TN_ARITHMETIC_
#undef TN_BINARY_

inline tensor operator-(const tensor &x) { return x.neg(); }
inline tensor operator~(const tensor &x) { return x.bitwise_not(); }

/* The text of tn_print, without its newline. */
inline std::string to_string(const tensor &x) {
    detail::call call(x);
    return call.check(tn_tensor_text(call, x.get(), nullptr));
}

template <typename Traits>
std::basic_ostream<char, Traits> &operator<<(std::basic_ostream<char, Traits> &stream,
                                             const tensor &x) {
    return stream << to_string(x);
}

template <typename Traits>
std::basic_ostream<char, Traits> &operator<<(std::basic_ostream<char, Traits> &stream,
                                             const int_list &list) {
    const tn_dims &dims = list;
    return stream << tn_dims_text(&dims).text;
}

} // namespace tn

/* "f32", and not the enumerator's number. */
template <typename Traits>
std::basic_ostream<char, Traits> &operator<<(std::basic_ostream<char, Traits> &stream,
                                             tn_dtype dtype) {
    return stream << tn_dtype_name(dtype);
}

#endif
