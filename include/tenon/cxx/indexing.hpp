/* Subscripts, for reading and for writing. */
#ifndef TENON_CXX_INDEXING_HPP
#define TENON_CXX_INDEXING_HPP

#include <tenon/cxx/tensor.hpp>

namespace tn {

namespace indexing {

inline constexpr std::nullopt_t None = std::nullopt;
inline constexpr const char *Ellipsis = "...";

struct Slice {
    Slice(maybe<int64_t> first = {}, maybe<int64_t> last = {}, maybe<int64_t> stride = {}) noexcept
        : start(first.value_or(0)), stop(last.value_or(INT64_MAX)), step(stride.value_or(1)) {}
    int64_t start, stop, step;
};

} // namespace indexing

/* One item of x.index({...}): an integer, a Slice, None, Ellipsis, a mask or a tensor of indices.
 */
class index_term {
  public:
    template <typename T, detail::when<detail::is_integer<T>> = 0>
    index_term(T i) noexcept : kind_(kind::integer), range_(i) {}
    index_term(indexing::Slice range) noexcept : kind_(kind::slice), range_(range) {}
    index_term(std::nullopt_t) noexcept : kind_(kind::new_dim) {}
    index_term(const char *dots) : kind_(kind::ellipsis) {
        if (std::string(dots) != indexing::Ellipsis)
            throw error(TN_ERROR_ARGUMENT, "index: the only text that is a term is \"...\"");
    }

    /* As in PyTorch, u8 is a mask, and an integer of rank 0 gives a view. */
    index_term(const tensor &given) : kind_(kind::indices), indices_(given) {
        if (!given.defined()) throw error(TN_ERROR_ARGUMENT, "index: the tensor is undefined");
        if (given.dtype() == TN_U8) indices_ = given.to(TN_BOOL);
        if (given.dim() != 0 || tn_is_symbolic(given)) return;
        if (!tn_dtype_in(indices_.dtype(), TN_DTYPES_INTEGER)) return;
        kind_ = kind::integer;
        range_.start = given.item<int64_t>();
    }

  private:
    friend class selection;
    enum class kind { integer, slice, new_dim, ellipsis, indices };

    int64_t dims_used() const noexcept {
        if (kind_ == kind::indices && indices_.dtype() == TN_BOOL) return indices_.dim();
        return kind_ != kind::new_dim && kind_ != kind::ellipsis;
    }

    kind kind_;
    indexing::Slice range_;
    tensor indices_;
};

/* What a subscript gives: a tensor which, if it is a copy, knows where its elements came from, so
 * that x[mask] = 0 and x[mask] += 1 reach x. */
class selection : public tensor {
  public:
    selection &operator=(const tensor &other) & {
        tensor::operator=(other);
        source_ = {};
        return *this;
    }
    void operator=(operand values) && {
        if (source_.base.defined())
            source_.write(values);
        else
            static_cast<tensor &&>(*this) = values;
    }

    /* After an update in place. */
    void write_back() const {
        if (source_.base.defined()) source_.write(*this);
    }

    selection(const selection &) = default;
    selection(selection &&) = default;
    selection &operator=(const selection &other) & {
        *this = static_cast<const tensor &>(other);
        return *this;
    }

  private:
    friend class tensor;

    /* The arguments of tn_index_by. */
    struct place {
        tensor base;
        std::string subscript;
        std::vector<tensor> indices;

        tensor read() const {
            const tensor_list list = indices;
            detail::call call(base, list);
            return call.give(
                tn_index_by(call, base.get(), subscript.c_str(), list.in(call), list.count()));
        }
        void write(operand values) const {
            detail::call call(base, values);
            const tensor_list list = indices;
            call.check(tn_assign_(call, base.get(), subscript.c_str(), list.in(call), list.count(),
                                  values.in(call)));
        }
    };

    explicit selection(tensor viewed) noexcept : tensor(std::move(viewed)) {}

    static selection at(place from) {
        selection chosen(from.read());
        if (!from.indices.empty()) chosen.source_ = std::move(from);
        return chosen;
    }

    /* PyTorch's order: integers, slices and None make a view, and tensors then index that. */
    static place locate(const tensor &x, const index_term *terms, size_t count) {
        using kind = index_term::kind;
        int64_t skipped = x.dim(), ellipses = 0;
        for (size_t i = 0; i < count; i++) {
            skipped -= terms[i].dims_used();
            ellipses += terms[i].kind_ == kind::ellipsis;
        }
        if (skipped < 0) throw error(TN_ERROR_INDEX, "index: more terms than dimensions");
        if (ellipses > 1) throw error(TN_ERROR_ARGUMENT, "index: there may be only one ...");

        place found = {x, "", {}};
        int64_t next = 0, covered = 0; /* dimensions of the view, and those of the subscript */
        for (const index_term *term = terms; term < terms + count; term++) {
            const indexing::Slice &range = term->range_;
            switch (term->kind_) {
            case kind::integer: found.base = found.base.select(next, range.start); break;
            case kind::new_dim: found.base = found.base.unsqueeze(next++); break;
            case kind::ellipsis: next += skipped; break;
            case kind::slice:
                if (range.start != 0 || range.stop != INT64_MAX || range.step != 1)
                    found.base = found.base.slice(next, range.start, range.stop, range.step);
                next++;
                break;
            case kind::indices:
                for (; covered < next; covered++) found.subscript += ":,";
                found.subscript += "?,";
                found.indices.push_back(term->indices_);
                covered = next += term->dims_used();
                break;
            }
        }
        return found;
    }

    static selection of(const tensor &x, const index_term *terms, size_t count) {
        place found = locate(x, terms, count);
        const bool is_done = found.indices.empty() && !found.base.is_same(x);
        return is_done ? selection(std::move(found.base)) : at(std::move(found));
    }

    place source_;
};

inline selection tensor::operator[](text subscript) const {
    detail::call call(*this);
    selection chosen(call.give(tn_index_by(call, get(), subscript.value, nullptr, 0)));
    if (!chosen.is_alias_of(*this)) chosen.source_ = {*this, subscript.value, {}};
    return chosen;
}

inline selection tensor::operator[](const tensor &indices) const { return index({indices}); }

inline selection tensor::operator[](std::initializer_list<index_term> terms) const {
    return index(terms);
}

inline selection tensor::index(std::initializer_list<index_term> terms) const {
    return selection::of(*this, terms.begin(), terms.size());
}

inline selection tensor::index(const std::vector<index_term> &terms) const {
    return selection::of(*this, terms.data(), terms.size());
}

inline const tensor &tensor::index_put_(std::initializer_list<index_term> terms,
                                        operand values) const {
    selection::locate(*this, terms.begin(), terms.size()).write(values);
    return *this;
}

inline const tensor &tensor::index_put_(const std::vector<index_term> &terms,
                                        operand values) const {
    selection::locate(*this, terms.data(), terms.size()).write(values);
    return *this;
}

namespace indexing {
using TensorIndex = index_term;
}

} // namespace tn

#endif
