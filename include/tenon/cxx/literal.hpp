/* Tensors from nested lists and nested vectors. */
#ifndef TENON_CXX_LITERAL_HPP
#define TENON_CXX_LITERAL_HPP

#include <tenon/cxx/arguments.hpp>

namespace tn::detail {

/* As in torch::tensor: int and wider signed integers give i64, and double gives f32. */
template <typename T> constexpr tn_dtype default_dtype() {
    constexpr tn_dtype exact = dtype_of<T>();
    return exact == TN_F64 ? TN_F32 : exact == TN_I32 ? TN_I64 : exact;
}

/* A number, a list in braces, or a vector of numbers, all of which last through the call. */
class literal {
  public:
    template <typename T, when<std::is_arithmetic_v<T>> = 0>
    literal(T given) noexcept : exact_(dtype_of<T>()), default_(default_dtype<T>()) {
        tn_convert(&number_, exact_, &given, exact_, 1);
    }
    literal(const std::initializer_list<literal> &given) noexcept
        : items_(std::data(given)), count_(static_cast<int64_t>(given.size())) {}

    /* Vectors of numbers stay where they are; others become lists in the call's memory. */
    template <typename T>
    literal(const call &in, const std::vector<T> &given)
        : count_(static_cast<int64_t>(given.size())) {
        if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
            numbers_ = given.data();
            exact_ = dtype_of<T>();
            default_ = default_dtype<T>();
        } else {
            literal *items = in.allocate<literal>(given.size());
            for (size_t i = 0; i < given.size(); i++) {
                if constexpr (std::is_same_v<T, bool>)
                    items[i] = literal(given[i]);
                else
                    items[i] = literal(in, given[i]);
            }
            items_ = items;
        }
    }

    tn_tensor *make(const call &in, const tensor_options &options) const {
        tn_dims shape = {};
        for (const literal *at = this; at && at->count_ >= 0; at = at->first_item()) {
            if (shape.rank == TN_MAX_RANK) throw error(TN_ERROR_SHAPE, "tensor: nested too deep");
            shape.size[shape.rank++] = at->count_;
        }
        const tn_dtype common = check(shape, 0);
        const tn_dtype type = options.dtype_or(common ? common : TN_F32);
        if (tn_dtype_bits(type) < 8) throw error(TN_ERROR_DTYPE, "tensor: a sub-byte dtype");
        tn_tensor *host = in.check(tn_empty_host(in, type, shape));
        write(static_cast<char *>(tn_data_ptr(host)), type);
        const char *where = options.device_name() ? options.device_name() : tn_scope_device(in);
        return options.finish(in, tn_to(in, host, type, where));
    }

  private:
    const literal *first_item() const noexcept { return count_ > 0 ? items_ : nullptr; }

    /* Throws unless this has the shape from `dim` on. Gives the dtype of its numbers, if any. */
    tn_dtype check(const tn_dims &shape, int dim) const {
        const bool is_row = count_ > 0 && !items_;
        if (count_ != (dim < shape.rank ? shape.size[dim] : -1) || (is_row && dim + 1 < shape.rank))
            throw error(TN_ERROR_SHAPE, "tensor: the lists at one depth must be of one length");
        tn_dtype common = default_;
        for (int64_t i = 0; items_ && i < count_; i++) {
            const tn_dtype next = items_[i].check(shape, dim + 1);
            if (common && next && !tn_promote_types(common, next))
                throw error(TN_ERROR_DTYPE, "tensor: the numbers have no common dtype");
            if (next) common = common ? tn_promote_types(common, next) : next;
        }
        return common;
    }

    /* Gives the place after the last element. */
    char *write(char *place, tn_dtype type) const noexcept {
        for (int64_t i = 0; items_ && i < count_; i++) place = items_[i].write(place, type);
        if (items_ || count_ == 0) return place;
        const int64_t count = numbers_ ? count_ : 1;
        tn_convert(place, type, numbers_ ? numbers_ : &number_, exact_, count);
        return place + count * (tn_dtype_bits(type) / 8);
    }

    const literal *items_ = nullptr;
    const void *numbers_ = nullptr;
    int64_t count_ = -1; /* of either; -1 for one number */
    uint64_t number_ = 0;
    tn_dtype exact_ = TN_DTYPE_DEFAULT;
    tn_dtype default_ = TN_DTYPE_DEFAULT;
};

} // namespace tn::detail

#endif
