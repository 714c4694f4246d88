/* The types of arguments. Each takes what libtorch's takes, and refuses what C++ would otherwise
 * convert to another meaning, such as a dtype to a size, or 0 to a string. */
#ifndef TENON_CXX_ARGUMENTS_HPP
#define TENON_CXX_ARGUMENTS_HPP

#include <cfloat>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

#include <tenon/cxx/call.hpp>

namespace tn {

inline constexpr tn_dtype kBool = TN_BOOL;
inline constexpr tn_dtype kInt8 = TN_I8, kChar = TN_I8, kUInt8 = TN_U8, kByte = TN_U8;
inline constexpr tn_dtype kInt16 = TN_I16, kShort = TN_I16, kUInt16 = TN_U16;
inline constexpr tn_dtype kInt32 = TN_I32, kInt = TN_I32, kUInt32 = TN_U32;
inline constexpr tn_dtype kInt64 = TN_I64, kLong = TN_I64, kUInt64 = TN_U64;
inline constexpr tn_dtype kFloat16 = TN_F16, kHalf = TN_F16, kBFloat16 = TN_BF16;
inline constexpr tn_dtype kFloat32 = TN_F32, kFloat = TN_F32, kFloat64 = TN_F64, kDouble = TN_F64;
inline constexpr const char *kCPU = "cpu", *kCUDA = "cuda";

namespace Reduction {
inline constexpr const char *None = "none", *Mean = "mean", *Sum = "sum";
}

namespace detail {

template <bool condition> using when = std::enable_if_t<condition, int>;

template <typename T>
inline constexpr bool is_integer =
    !std::is_same_v<T, bool> && !std::is_same_v<T, tn_dtype> &&
    (std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int64_t>));

/* Whether a parameter of type `To` takes a `From`. */
template <typename To, typename From>
inline constexpr bool takes = std::is_same_v<To, From> ||
                              (is_integer<From> && !std::is_same_v<To, bool>) ||
                              (std::is_floating_point_v<To> && std::is_floating_point_v<From>);

template <typename T> constexpr tn_dtype dtype_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "no dtype has this type of element");
    if (std::is_same_v<std::remove_cv_t<T>, bool>) return TN_BOOL;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? TN_F32 : TN_F64;
    const int doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
    return static_cast<tn_dtype>((std::is_signed_v<T> ? TN_I8 : TN_U8) + doublings);
}

/* The part of a tensor that arguments need. An undefined one is TN_NONE to the C calls. */
class tensor_handle {
  public:
    bool defined() const noexcept { return held_.get() != nullptr; }

    /* The C handle, which lasts as long as this tensor does. */
    tn_tensor *get() const noexcept { return defined() ? held_.get() : TN_NONE; }

    operator origin() const noexcept { return origin_; }

  protected:
    reference<tn_tensor> held_;
    origin origin_;
};

} // namespace detail

/* A flag, an integer or a real number, as T says. */
template <typename T> struct exactly {
    template <typename From, detail::when<detail::takes<T, From>> = 0>
    exactly(From given) noexcept : value(static_cast<T>(given)) {}
    T value;
};

/* The same, or std::nullopt, or {}. */
template <typename T> class maybe {
  public:
    maybe() noexcept = default;
    maybe(std::nullopt_t) noexcept {}
    template <typename From, detail::when<detail::takes<T, From>> = 0>
    maybe(From given) noexcept : value_(static_cast<T>(given)), is_given_(true) {}
    T value_or(T otherwise) const noexcept { return is_given_ ? value_ : otherwise; }

  private:
    T value_ = {};
    bool is_given_ = false;
};

/* A string that lasts through the call; std::nullopt or {} is NULL. */
struct text {
    text() noexcept = default;
    text(std::nullopt_t) noexcept {}
    text(const std::string &given) noexcept : value(given.c_str()) {}
    template <typename Char, detail::when<std::is_same_v<const Char, const char>> = 0>
    text(Char *given) noexcept : value(given) {}
    const char *value = nullptr;
};

/* A shape, strides or dimensions: {2, 3}, one integer, a vector or a tn_dims. */
class int_list {
  public:
    int_list() noexcept = default;
    int_list(std::nullopt_t) noexcept {}
    int_list(const tn_dims &given) noexcept : dims_(given) {}
    int_list(std::initializer_list<int64_t> given) : int_list(given.begin(), given.size()) {}
    int_list(const std::vector<int64_t> &given) : int_list(given.data(), given.size()) {}
    template <typename T, detail::when<detail::is_integer<T>> = 0>
    int_list(T given) noexcept : dims_{1, {static_cast<int64_t>(given)}} {}

    operator const tn_dims &() const noexcept { return dims_; }
    size_t size() const noexcept { return dims_.rank < 0 ? 0 : static_cast<size_t>(dims_.rank); }
    bool empty() const noexcept { return size() == 0; }
    const int64_t *data() const noexcept { return dims_.size; }
    const int64_t *begin() const noexcept { return data(); }
    const int64_t *end() const noexcept { return data() + size(); }
    int64_t back() const { return (*this)[size() - 1]; }
    std::vector<int64_t> vec() const { return {begin(), end()}; }
    int64_t operator[](size_t place) const {
        if (place >= size()) throw error(TN_ERROR_INDEX, "a list of sizes has no such item");
        return dims_.size[place];
    }

    friend bool operator==(const int_list &a, const int_list &b) noexcept {
        return tn_dims_equal(&a.dims_, &b.dims_);
    }
    friend bool operator!=(const int_list &a, const int_list &b) noexcept { return !(a == b); }

  private:
    int_list(const int64_t *values, size_t count) {
        if (count > TN_MAX_RANK) throw error(TN_ERROR_SHAPE, "a list is longer than TN_MAX_RANK");
        dims_ = tn_dims_of(static_cast<int>(count), values);
    }

    tn_dims dims_ = {};
};
using IntArrayRef = int_list;

/* A number that remembers whether it was a bool, an integer or a real. */
class scalar {
  public:
    template <typename T, detail::when<std::is_arithmetic_v<T> || detail::is_integer<T>> = 0>
    scalar(T given) noexcept : real_(static_cast<double>(given)) {
        if constexpr (!std::is_floating_point_v<T>) {
            if (real_ > 0 && static_cast<int64_t>(given) < 0) return; /* too large for i64 */
            integer_ = static_cast<int64_t>(given);
            dtype_ = std::is_same_v<T, bool> ? TN_BOOL : TN_I64;
        }
    }

    double real() const noexcept { return real_; }
    int64_t integer() const noexcept { return integer_; }

    /* The dtype of a tensor that is made of it: bool, i64 or f32. */
    tn_dtype dtype() const noexcept { return dtype_; }

    tn_tensor *in(tn_scope *s) const noexcept {
        if (dtype_ == TN_F32) return tn_float(s, real_);
        return dtype_ == TN_I64 ? tn_int(s, integer_) : tn_bool(s, integer_ != 0);
    }

  private:
    double real_;
    int64_t integer_ = 0;
    tn_dtype dtype_ = TN_F32;
};
using Scalar = scalar;

/* A tensor that lasts through the call, a number, or nothing. */
class operand {
  public:
    operand() noexcept : tensor_(TN_NONE) {}
    operand(std::nullopt_t) noexcept : operand() {}
    operand(const detail::tensor_handle &given) noexcept : tensor_(given.get()), origin_(given) {}
    operand(scalar given) noexcept : number_(given) {}
    template <typename T, detail::when<std::is_arithmetic_v<T> || detail::is_integer<T>> = 0>
    operand(T given) noexcept : number_(given) {}

    operator detail::origin() const noexcept { return origin_; }
    int dim() const noexcept { return tn_ndim(tensor_); }
    tn_tensor *in(tn_scope *s) const noexcept { return tensor_ ? tensor_ : number_.in(s); }

  private:
    tn_tensor *tensor_ = nullptr;
    detail::origin origin_;
    scalar number_ = 0;
};

/* How a tensor is made: a dtype, a device's name, or tn::dtype(...).device(...).requires_grad(). */
class tensor_options {
  public:
    tensor_options() = default;
    tensor_options(tn_dtype given) : dtype_(given) {}
    template <typename Name, detail::when<std::is_convertible_v<const Name &, std::string>> = 0>
    tensor_options(const Name &name) : device_(name) {}

    tensor_options dtype(tn_dtype given) const { return {given, device_, requires_grad_}; }
    tensor_options device(const std::string &name) const { return {dtype_, name, requires_grad_}; }
    tensor_options requires_grad(bool wanted) const { return {dtype_, device_, wanted}; }

    tn_dtype dtype_or(tn_dtype otherwise = TN_DTYPE_DEFAULT) const noexcept {
        return dtype_ == TN_DTYPE_DEFAULT ? otherwise : dtype_;
    }
    const char *device_name() const noexcept { return device_.empty() ? nullptr : device_.c_str(); }

    /* A new tensor, moved to the device and made a leaf as asked. */
    tn_tensor *finish(tn_scope *s, tn_tensor *made) const noexcept {
        if (made && !device_.empty()) made = tn_to(s, made, TN_DTYPE_DEFAULT, device_name());
        return made && requires_grad_ ? tn_require_grad(s, made) : made;
    }

  private:
    tensor_options(tn_dtype type, const std::string &name, bool wanted)
        : dtype_(type), device_(name), requires_grad_(wanted) {}

    tn_dtype dtype_ = TN_DTYPE_DEFAULT;
    std::string device_;
    bool requires_grad_ = false;
};
using TensorOptions = tensor_options;

inline tensor_options dtype(tn_dtype given) { return given; }
inline tensor_options device(const std::string &name) { return name; }
inline tensor_options requires_grad(bool wanted = true) {
    return tensor_options().requires_grad(wanted);
}

/* Tensors that last through the call: {a, b}, or a vector. */
class tensor_list {
  public:
    tensor_list() noexcept = default;
    tensor_list(const std::initializer_list<tensor> &given) noexcept;
    tensor_list(const std::vector<tensor> &given) noexcept;

    operator detail::origin() const noexcept;
    int count() const noexcept { return static_cast<int>(count_); }
    tn_tensor *const *in(const detail::call &call) const;

  private:
    const tensor *items_ = nullptr;
    size_t count_ = 0;
    mutable tn_tensor *few_[8] = {}; /* the handles of a short list */
};
using TensorList = tensor_list;

/* For the arguments that libtorch spells in another way than the C calls. */
namespace detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/* One that no int holds stays out of range. */
inline int dimension(exactly<int64_t> given) noexcept {
    return given.value > INT32_MAX || given.value < -INT32_MAX ? INT32_MAX
                                                               : static_cast<int>(given.value);
}

inline tn_dtype common_dtype(scalar a, scalar b, scalar c = 0) noexcept {
    return tn_promote_types(tn_promote_types(a.dtype(), b.dtype()), c.dtype());
}

inline bool is_tanh(text approximation) {
    const std::string name = approximation.value ? approximation.value : "none";
    if (name == "none" || name == "tanh") return name == "tanh";
    throw error(TN_ERROR_ARGUMENT, "gelu: the approximation must be \"none\" or \"tanh\"");
}

/* To the C call, 0 is the default. */
inline double attention_scale(exactly<double> dropout, maybe<double> scale) {
    if (dropout.value == 0 && scale.value_or(1) != 0) return scale.value_or(0);
    throw error(TN_ERROR_UNSUPPORTED, "attention: dropout_p must be 0, and the scale must not");
}

inline bool is_onesided(maybe<bool> onesided, maybe<bool> return_complex) {
    if (return_complex.value_or(true)) return onesided.value_or(true);
    throw error(TN_ERROR_UNSUPPORTED, "stft: the result is complex; use view_as_real on it");
}

} // namespace detail

} // namespace tn

#endif
