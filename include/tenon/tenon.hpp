/* For C++14: a scope that frees itself, and tensors with operators. Both convert to the C handles,
 * so every C call takes them. Nothing here throws; errors wait in the scope, as in C.
 *
 *     tn::scope s;
 *     tn::tensor x = s(tn_ones(s, TN_F32, TN_DIMS(2)));
 *     std::cout << 2 * x + 0.5 << '\n'; */
#ifndef TENON_TENON_HPP
#define TENON_TENON_HPP

#include <ostream>
#include <type_traits>

#include <tenon/tenon.h>

namespace tn {

/* A tensor and the scope that owns it and what is computed from it. Copies are the same tensor. */
class tensor {
  public:
    tensor(tn_scope *owner, tn_tensor *handle) noexcept : owner_(owner), handle_(handle) {}
    operator tn_tensor *() const noexcept { return handle_; }
    tn_scope *owner() const noexcept { return owner_; }

    /* A view by a subscript, as tn_index. */
    tensor operator[](const char *subscript) const noexcept {
        return {owner_, tn_index(owner_, handle_, subscript)};
    }

  private:
    tn_scope *owner_;
    tn_tensor *handle_;
};

/* A child must go before its parent is reset or goes, as it does in a nested block. */
class scope {
  public:
    explicit scope(tn_scope *parent = nullptr) noexcept : handle_(tn_scope_new(parent)) {}
    explicit scope(scope &parent) noexcept : scope(parent.handle_) {}
    scope(scope &&other) noexcept : handle_(other.handle_) { other.handle_ = nullptr; }
    scope &operator=(const scope &) = delete;
    ~scope() { tn_scope_free(handle_); }

    operator tn_scope *() const noexcept { return handle_; }
    explicit operator bool() const = delete; /* ask ok() */
    bool ok() const noexcept { return tn_scope_status(handle_) == TN_OK; }
    const char *message() const noexcept { return tn_scope_message(handle_); }

    /* The tensor, with this scope as the owner of what operators compute from it. */
    tensor operator()(tn_tensor *t) const noexcept { return {handle_, t}; }

  private:
    tn_scope *handle_;
};

namespace detail {
template <typename T, typename Result>
using for_number = std::enable_if_t<std::is_arithmetic<T>::value, Result>;

template <typename T> tensor number(const tensor &beside, T value) noexcept {
    tn_scope *s = beside.owner();
    return {s, std::is_same<T, bool>::value ? tn_bool(s, static_cast<bool>(value))
               : std::is_integral<T>::value ? tn_int(s, static_cast<int64_t>(value))
                                            : tn_float(s, static_cast<double>(value))};
}
} // namespace detail

/* The result belongs to the scope of the left tensor. `*` is elementwise, and the compound forms
 * work in place, as in PyTorch. */
#define TN_OPERATOR_(symbol, function)                                                             \
    inline tensor operator symbol(const tensor &a, const tensor &b) noexcept {                     \
        return {a.owner(), function(a.owner(), a, b)};                                             \
    }                                                                                              \
    template <typename T> detail::for_number<T, tensor> operator symbol(const tensor &a, T b) {    \
        return a symbol detail::number(a, b);                                                      \
    }                                                                                              \
    template <typename T> detail::for_number<T, tensor> operator symbol(T a, const tensor &b) {    \
        return detail::number(b, a) symbol b;                                                      \
    }                                                                                              \
    inline tensor operator symbol##=(const tensor &a, const tensor &b) noexcept {                  \
        return {a.owner(), function##_(a.owner(), a, b)};                                          \
    }                                                                                              \
    template <typename T> detail::for_number<T, tensor> operator symbol##=(const tensor &a, T b) { \
        return a symbol## = detail::number(a, b);                                                  \
    }
TN_OPERATOR_(+, tn_add)
TN_OPERATOR_(-, tn_sub)
TN_OPERATOR_(*, tn_mul)
TN_OPERATOR_(/, tn_div)
#undef TN_OPERATOR_

inline tensor operator-(const tensor &x) noexcept { return {x.owner(), tn_neg(x.owner(), x)}; }

/* The text of tn_print, without its newline; nothing once the scope has failed. */
inline std::ostream &operator<<(std::ostream &stream, const tensor &x) {
    uint64_t mark = tn_mark(x.owner());
    if (const char *text = tn_tensor_text(x.owner(), x, nullptr)) stream << text;
    tn_drop_since(x.owner(), mark, nullptr);
    return stream;
}

} // namespace tn

#endif
