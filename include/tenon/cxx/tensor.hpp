/* The tensor, and the scope that makes one of a C handle. */
#ifndef TENON_CXX_TENSOR_HPP
#define TENON_CXX_TENSOR_HPP

#include <tuple>

#include <tenon/cxx/literal.hpp>

namespace tn {

class index_term;
class selection;

/* Elements in place, by one subscript for each dimension. Neither the subscripts nor the tensor's
 * life are checked. */
template <typename T, size_t rank> class tensor_accessor {
  public:
    tensor_accessor(T *first, const int64_t *sizes, const int64_t *strides) noexcept
        : first_(first) {
        for (size_t i = 0; i < rank; i++) {
            sizes_[i] = sizes[i];
            strides_[i] = strides[i];
        }
    }
    int64_t size(size_t dim) const noexcept { return sizes_[dim]; }
    int64_t stride(size_t dim) const noexcept { return strides_[dim]; }
    T *data() const noexcept { return first_; }
    decltype(auto) operator[](int64_t i) const noexcept {
        T *item = first_ + i * strides_[0];
        if constexpr (rank == 1)
            return *item;
        else
            return tensor_accessor<T, rank - 1>(item, sizes_ + 1, strides_ + 1);
    }

  private:
    T *first_;
    int64_t sizes_[rank];
    int64_t strides_[rank];
};

/* A handle on a tensor. Copies share it, and its memory goes with the last of them and its views.
 */
class tensor : public detail::tensor_handle {
    template <typename T>
    using if_handle = detail::when<std::is_same_v<const T, const tn_tensor> || std::is_void_v<T>>;

  public:
    /* Undefined: what an absent bias or gradient is. */
    tensor() noexcept = default;
    tensor(std::nullopt_t) noexcept {}

    /* Copies of numbers: 2.5, {{1, 2}, {3, 4}}, or vectors nested to any depth. */
    tensor(std::initializer_list<detail::literal> items, const tensor_options &how = {})
        : tensor(from(detail::call(), items, how)) {}
    template <typename T, detail::when<std::is_arithmetic_v<T>> = 0>
    explicit tensor(T number, const tensor_options &how = {})
        : tensor(from(detail::call(), number, how)) {}
    template <typename T>
    explicit tensor(const std::vector<T> &items, const tensor_options &how = {}) {
        detail::call call;
        *this = from(call, detail::literal(call, items), how);
    }

    /* One more owner of a C handle. Throws on NULL. */
    explicit tensor(tn_tensor *handle) {
        if (!handle) detail::throw_error_of(current_scope());
        if (handle != TN_NONE) held_ = detail::reference<tn_tensor>(tn_retain(handle));
    }

    tensor(const tensor &) = default;
    tensor(tensor &&) = default;

    /* Assigning to a variable makes it another handle on `other`. Assigning to the result of an
     * expression, such as x[0], writes into its elements. */
    tensor &operator=(const tensor &other) & = default;
    tensor &operator=(tensor &&other) & = default;
    void operator=(operand values) && {
        detail::call call(*this, values);
        call.check(tn_assign_(call, get(), "...", nullptr, 0, values.in(call)));
    }

    /* To the C handles, and to nothing else. A temporary that came from a tn::scope stays in that,
     * so that the handle is as good as a C call's; get() leaves nothing behind. */
    template <typename T, if_handle<T> = 0> operator T *() const &noexcept { return get(); }
    template <typename T, if_handle<T> = 0> operator T *() &&noexcept {
        if (tn_scope *s = detail::program_scope(origin_))
            return static_cast<T *>(tn_keep(s, get()));
        return get();
    }

    int64_t dim() const noexcept { return tn_ndim(get()); }
    int64_t numel() const noexcept { return tn_numel(get()); }
    int_list sizes() const noexcept { return tn_shape(get()); }
    int_list strides() const noexcept { return tn_strides(get()); }
    int64_t size(int64_t which) const { return sizes()[wrap_dim("size", which)]; }
    int64_t stride(int64_t which) const { return strides()[wrap_dim("stride", which)]; }
    int64_t storage_offset() const noexcept { return tn_storage_offset(get()); }
    int64_t element_size() const noexcept { return tn_dtype_bits(dtype()) / 8; }
    tn_dtype dtype() const noexcept { return tn_dtype_of(get()); }
    tn_dtype scalar_type() const noexcept { return dtype(); }
    std::string device() const { return tn_device_of(get()) ? tn_device_of(get()) : ""; }
    tensor_options options() const { return tensor_options(dtype()).device(device()); }
    bool is_cpu() const { return device() == kCPU; }
    bool is_contiguous() const noexcept { return tn_is_contiguous(get()); }
    bool is_floating_point() const noexcept { return tn_dtype_in(dtype(), TN_DTYPES_FLOAT); }
    bool is_same(const tensor &other) const noexcept { return get() == other.get(); }
    bool is_alias_of(const tensor &other) const noexcept {
        return tn_shares_storage(get(), other.get());
    }
    bool requires_grad() const noexcept { return tn_requires_grad(get()); }
    bool is_leaf() const noexcept { return !tn_grad_fn_name(get()); }

    /* The one element, converted. Throws if an integer type cannot hold it. */
    template <typename T> T item() const {
        detail::call call(*this);
        T value = {};
        if (dtype() == detail::dtype_of<T>()) {
            call.check(tn_item(call, get(), &value, dtype()));
        } else if constexpr (detail::is_integer<T>) {
            const int64_t wide = call.check(tn_item_as_int64(call, get()));
            value = static_cast<T>(wide);
            if (static_cast<int64_t>(value) != wide || (wide < 0 && std::is_unsigned_v<T>))
                throw error(TN_ERROR_ARGUMENT, "item: the type cannot hold the value");
        } else {
            value = static_cast<T>(call.check(tn_item_as_double(call, get())));
        }
        return value;
    }

    /* A row-major copy of the elements, converted, from any device. */
    template <typename T> std::vector<T> to_vector() const {
        static_assert(!std::is_same_v<T, bool>, "std::vector<bool> is packed; ask for uint8_t");
        detail::call call(*this);
        std::vector<T> values(numel() > 0 ? static_cast<size_t>(numel()) : 0);
        call.check(tn_to_host(call, get(), values.data(), values.size() * sizeof(T),
                              detail::dtype_of<T>()));
        return values;
    }

    /* The first element, in place. The typed forms throw unless the tensor is in host memory and
     * has exactly that dtype, and if it is read-only and T is not const. */
    void *data_ptr() const noexcept { return tn_data_ptr(get()); }
    template <typename T> T *data_ptr() const {
        check_access(detail::dtype_of<T>(), !std::is_const_v<T>);
        return static_cast<T *>(data_ptr());
    }
    template <typename T, size_t rank> tensor_accessor<T, rank> accessor() const & {
        if (dim() != static_cast<int64_t>(rank))
            throw error(TN_ERROR_SHAPE, "accessor: the tensor has another rank");
        return {data_ptr<T>(), sizes().data(), strides().data()};
    }
    template <typename T, size_t rank> void accessor() && = delete;

    /* An integer gives a view. So do slices, whether as terms or as text such as "1:, ::2"; masks
     * and tensors of indices give a copy. Assigning to any of them writes into this tensor. */
    template <typename T, detail::when<detail::is_integer<T>> = 0> tensor operator[](T i) const {
        return select(0, i);
    }
    selection operator[](text subscript) const;
    selection operator[](const tensor &indices) const;
    selection operator[](std::initializer_list<index_term> terms) const;
    selection index(std::initializer_list<index_term> terms) const;
    selection index(const std::vector<index_term> &terms) const;
    const tensor &index_put_(std::initializer_list<index_term> terms, operand values) const;
    const tensor &index_put_(const std::vector<index_term> &terms, operand values) const;

    const tensor &fill_(operand value) const {
        if (value.dim() != 0) throw error(TN_ERROR_SHAPE, "fill_: the value must have rank 0");
        tensor(*this) = value;
        return *this;
    }

    /* A list here would be taken for a tensor to compare with. For dimensions, use amax or amin. */
    void max(std::initializer_list<int64_t>) const = delete;
    void min(std::initializer_list<int64_t>) const = delete;

    tensor t() const {
        if (dim() > 2) throw error(TN_ERROR_SHAPE, "t: the rank is over 2; use mT or permute");
        return transpose(0, -1);
    }

    /* U, S and V, as Tensor::svd has them; linalg_svd gives Vh. */
    std::tuple<tensor, tensor, tensor> svd(exactly<bool> some = true) const {
        detail::call call(*this);
        tn_tensor *values = nullptr, *vh = nullptr;
        tn_tensor *u = tn_svd(call, get(), !some.value, &values, &vh);
        return {call.give(u), call.give(values), call.give(vh).mT()};
    }

    /* A tensor that requires a gradient cannot stop; use detach(). */
    const tensor &requires_grad_(bool wanted = true) const {
        detail::call call(*this);
        if (wanted) call.check(tn_require_grad(call, get()));
        if (!wanted && requires_grad())
            throw error(TN_ERROR_UNSUPPORTED, "requires_grad_(false): use detach() instead");
        return *this;
    }
    const tensor &set_requires_grad(bool wanted) const { return requires_grad_(wanted); }

    void backward(const tensor &gradient = {}, maybe<bool> retain_graph = {}) const {
        detail::call call(*this);
        tn_backward_options how = {};
        how.size = sizeof how;
        how.seed = gradient.held_.get();
        how.retain_graph = retain_graph.value_or(false);
        call.check(tn_backward_with(call, get(), &how));
    }

#include <tenon/cxx/methods.inc>

  private:
    friend class detail::call;
    friend class scope;

    static tensor adopt(detail::reference<tn_tensor> held, detail::origin from) noexcept {
        tensor made;
        if (held.get() != TN_NONE) made.held_ = std::move(held);
        made.origin_ = from;
        return made;
    }

    static tensor from(const detail::call &call, const detail::literal &numbers,
                       const tensor_options &how) {
        return call.give(numbers.make(call, how));
    }

    size_t wrap_dim(const char *name, int64_t which) const {
        if (which >= -dim() && which < dim())
            return static_cast<size_t>(which < 0 ? which + dim() : which);
        detail::call call(*this);
        const tn_dims shape = tn_shape(get());
        tn_fail(call, TN_ERROR_INDEX, "%s: %s has no dimension %lld", name,
                tn_dims_text(&shape).text, static_cast<long long>(which));
        detail::throw_error_of(call);
    }

    void check_access(tn_dtype wanted, bool writes) const {
        const char *problem = nullptr;
        if (writes && tn_is_read_only(get())) problem = "is read-only; ask for a const type";
        if (!data_ptr() && numel() != 0) problem = "is not in host memory";
        if (!problem && dtype() == wanted) return;
        detail::call call(*this);
        if (problem) tn_fail(call, TN_ERROR_ARGUMENT, "data_ptr: the tensor %s", problem);
        tn_fail(call, TN_ERROR_DTYPE, "data_ptr: the tensor is %s, not %s", tn_dtype_name(dtype()),
                tn_dtype_name(wanted));
        detail::throw_error_of(call);
    }
};
using Tensor = tensor;

inline tensor detail::call::give(tn_tensor *result) const {
    return tensor::adopt(take(result), origin_);
}

inline std::vector<tensor> detail::call::give(tn_list results) const {
    std::vector<tensor> list(static_cast<size_t>(check(results.count)));
    for (size_t i = 0; i < list.size(); i++) list[i] = give(results.items[i]);
    return list;
}

inline tensor_list::tensor_list(const std::initializer_list<tensor> &given) noexcept
    : items_(std::data(given)), count_(given.size()) {}

inline tensor_list::tensor_list(const std::vector<tensor> &given) noexcept
    : items_(given.data()), count_(given.size()) {}

inline tensor_list::operator detail::origin() const noexcept {
    return count_ ? items_[0] : detail::origin();
}

inline tn_tensor *const *tensor_list::in(const detail::call &call) const {
    tn_tensor **handles = count_ <= std::size(few_) ? few_ : call.allocate<tn_tensor *>(count_);
    for (size_t i = 0; i < count_; i++) handles[i] = items_[i].get();
    return handles;
}

/* A C scope that frees itself, for mixing in C calls. Their errors wait in it, as in C. A child
 * must go before its parent is reset or goes, as it does in a nested block. */
class scope {
  public:
    explicit scope(tn_scope *parent = nullptr) noexcept : handle_(tn_scope_new(parent)) {
        const uint64_t mark = tn_mark(handle_);
        void *made = tn_object_new(handle_, sizeof(detail::scope_record), [](void *) {});
        record_ = detail::reference<detail::scope_record>(tn_disown(handle_, mark, made));
        if (!made) return;
        record_.get()->number = ++detail::scope_count;
        record_.get()->scope = handle_;
    }
    explicit scope(scope &parent) noexcept : scope(parent.handle_) {}
    scope(scope &&other) noexcept
        : handle_(std::exchange(other.handle_, nullptr)), record_(std::move(other.record_)) {}
    scope &operator=(const scope &) = delete;
    ~scope() {
        if (record_.get()) record_.get()->scope = nullptr;
        tn_scope_free(handle_);
    }

    /* Other threads may convert a scope that is in use, to cancel it or to make a child. */
    operator tn_scope *() const noexcept {
        if (user_ == &detail::this_thread) mark_ = tn_mark(handle_);
        return handle_;
    }
    explicit operator bool() const = delete; /* ask ok() */
    bool ok() const noexcept { return tn_scope_status(handle_) == TN_OK; }
    const char *message() const noexcept { return tn_scope_message(handle_); }

    /* A C handle as a tensor, whose calls on this thread run in this scope while it lives. Throws
     * the scope's error on NULL. The result of a C call, as in s(tn_ones(s, ...)), leaves the
     * scope, so its memory goes with the tensor; a handle in a variable stays good. */
    tensor operator()(tn_tensor *const &handle) const { return wrap(handle, UINT64_MAX); }
    tensor operator()(tn_tensor *&&result) const { return wrap(result, mark_); }
    tensor operator()(const tensor &other) const { return wrap(other.get(), UINT64_MAX); }

  private:
    tensor wrap(tn_tensor *handle, uint64_t mark) const {
        if (!handle) detail::throw_error_of(handle_);
        const detail::origin from = join_thread();
        mark_ = UINT64_MAX;
        return tensor::adopt(detail::reference<tn_tensor>(tn_disown(handle_, mark, handle)), from);
    }

    /* Adds this scope to those that the thread has used, and forgets those that have gone. */
    detail::origin join_thread() const {
        user_.store(&detail::this_thread, std::memory_order_relaxed);
        if (!record_.get()) return {};
        auto *&records = detail::this_thread.records;
        if (!records) {
            detail::clean_up_at_thread_exit();
            records = new std::vector<detail::reference<detail::scope_record>>;
        }
        bool is_known = false;
        for (size_t i = records->size(); i-- > 0 && !is_known;) {
            is_known = (*records)[i].get() == record_.get();
            if ((*records)[i].get()->scope) continue;
            (*records)[i] = std::move(records->back());
            records->pop_back();
        }
        if (!is_known) records->push_back(record_);
        return {record_.get()->number};
    }

    tn_scope *handle_;
    detail::reference<detail::scope_record> record_;
    mutable std::atomic<const detail::thread_state *> user_ = &detail::this_thread;
    mutable uint64_t mark_ = UINT64_MAX; /* when `user_` last passed the scope to a C call */
};

/* A tensor on `cpu` over the caller's memory, which must outlive it and its views. */
inline tensor from_blob(void *data, const int_list &sizes, const int_list &strides,
                        const tensor_options &how = {}) {
    detail::call call;
    if (!strides.empty() && strides.size() != sizes.size())
        tn_fail(call, TN_ERROR_SHAPE, "from_blob: expected a stride for each size");
    if (how.device_name() && std::string(how.device_name()) != kCPU)
        tn_fail(call, TN_ERROR_DEVICE, "from_blob: for a device, use tn_from_device_buffer");
    tn_blob_options layout = {};
    layout.size = sizeof layout;
    layout.strides = strides.empty() ? nullptr : strides.data();
    return call.give(
        how.finish(call, tn_from_blob(call, data, how.dtype_or(TN_F32), sizes, &layout)));
}

inline tensor from_blob(void *data, const int_list &sizes, const tensor_options &how = {}) {
    return from_blob(data, sizes, int_list(), how);
}

inline std::tuple<tensor, tensor, tensor> svd(const tensor &a, exactly<bool> some = true) {
    return a.svd(some);
}

} // namespace tn

#endif
