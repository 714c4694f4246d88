/* Complex numbers. The C calls keep them as a last dimension of two floats. Here they have a type
 * of their own, so that z.abs() or z * w cannot quietly treat the two parts as elements. */
#ifndef TENON_CXX_COMPLEX_HPP
#define TENON_CXX_COMPLEX_HPP

#include <tenon/cxx/tensor.hpp>

namespace tn {

class complex_tensor {
  public:
    complex_tensor() noexcept = default;

    /* Shares `parts`, which is [..., 2]. */
    explicit complex_tensor(tensor parts) : parts_(std::move(parts)) {
        if (parts_.dim() == 0 || parts_.size(-1) != 2)
            throw error(TN_ERROR_SHAPE, "view_as_complex: the last size must be 2");
    }

    operator detail::origin() const noexcept { return parts_; }
    const tensor &parts() const noexcept { return parts_; }
    int64_t dim() const noexcept { return parts_.dim() - 1; }
    int_list sizes() const { return parts_.select(-1, 0).sizes(); }
    int64_t size(int64_t which) const { return parts_.select(-1, 0).size(which); }

    tensor abs() const { return apply(tn_complex_abs); }
    tensor angle() const { return apply(tn_angle); }
    complex_tensor conj() const { return complex_tensor(apply(tn_conj)); }

    friend complex_tensor operator+(const complex_tensor &a, const complex_tensor &b) {
        return complex_tensor(a.parts_.add(b.parts_));
    }
    friend complex_tensor operator-(const complex_tensor &a, const complex_tensor &b) {
        return complex_tensor(a.parts_.sub(b.parts_));
    }
    friend complex_tensor operator*(const complex_tensor &a, const complex_tensor &b) {
        detail::call call(a, b);
        return complex_tensor(call.give(tn_complex_mul(call, a.parts_.get(), b.parts_.get())));
    }
    friend complex_tensor operator*(const complex_tensor &z, operand real) {
        return z.scale(tn_mul, real);
    }
    friend complex_tensor operator*(operand real, const complex_tensor &z) { return z * real; }
    friend complex_tensor operator/(const complex_tensor &z, operand real) {
        return z.scale(tn_div, real);
    }

  private:
    tensor apply(decltype(tn_angle) *function) const {
        detail::call call(parts_);
        return call.give(function(call, parts_.get()));
    }

    complex_tensor scale(decltype(tn_mul) *function, operand real) const {
        detail::call call(parts_, real);
        tn_tensor *factor = real.in(call);
        if (tn_ndim(factor) != 0) factor = tn_unsqueeze(call, factor, -1);
        return complex_tensor(call.give(function(call, parts_.get(), factor)));
    }

    tensor parts_;
};

inline complex_tensor view_as_complex(const tensor &parts) { return complex_tensor(parts); }
inline tensor view_as_real(const complex_tensor &z) { return z.parts(); }
inline tensor real(const complex_tensor &z) { return z.parts().select(-1, 0); }
inline tensor imag(const complex_tensor &z) { return z.parts().select(-1, 1); }

} // namespace tn

#endif
