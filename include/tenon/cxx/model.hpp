/* Named tensors, files, graphs and plans. Each class is a handle that copies share, and converts to
 * its C handle. */
#ifndef TENON_CXX_MODEL_HPP
#define TENON_CXX_MODEL_HPP

#include <tenon/cxx/tensor.hpp>

namespace tn {

/* One of the named options that formats and optimisers take: {"lr", 0.1} or {"name", "weight"}. */
struct option {
    option(const char *name, scalar value) noexcept
        : attr(value.dtype() == TN_F32 ? tn_attr_float(name, value.real())
                                       : tn_attr_int(name, value.integer())) {}
    option(const char *name, text value) noexcept : attr(tn_attr_string(name, value.value)) {}
    option(const char *name, tn_dtype value) noexcept : attr(tn_attr_int(name, value)) {}
    option(tn_attr given) noexcept : attr(given) {}
    tn_attr attr;
};
using option_list = std::initializer_list<option>;

namespace detail {

inline const tn_attr *attrs(const call &in, option_list options) {
    tn_attr *list = in.allocate<tn_attr>(options.size());
    for (size_t i = 0; i < options.size(); i++) list[i] = options.begin()[i].attr;
    return list;
}

inline int count(option_list options) noexcept { return static_cast<int>(options.size()); }

template <typename Object> class handle {
  public:
    Object *get() const noexcept { return held_.get(); }
    operator Object *() const &noexcept { return get(); }
    operator Object *() && = delete; /* the handle would not outlive the statement */
    void operator[](int) const = delete;

  protected:
    void share(Object *given) {
        if (!given) throw_error_of(current_scope());
        held_ = reference<Object>(tn_retain(given));
    }

    reference<Object> held_;
};

} // namespace detail

/* Names to tensors, in order of insertion: {{"input", x}, {"mask", m}}. */
class tensor_map : public detail::handle<tn_map> {
  public:
    using entry = std::pair<std::string, tensor>;

    tensor_map() : tensor_map(std::initializer_list<entry>()) {}
    tensor_map(std::initializer_list<entry> entries) {
        detail::call call;
        held_ = call.take(tn_map_new(call));
        for (const entry &each : entries) insert(each.first, each.second);
    }
    explicit tensor_map(tn_map *given) { share(given); }

    /* Adds or replaces an entry. */
    void insert(text name, const tensor &value) {
        detail::call call;
        call.check(tn_map_set(call, get(), name.value, value.get()));
    }

    /* A missing name throws, and the message lists the rest. The result is const, since assigning
     * to it could be taken for insert(). */
    const tensor at(text name) const {
        detail::call call;
        return call.give(tn_map_get(call, get(), name.value));
    }
    const tensor operator[](text name) const { return at(name); }
    const tensor operator[](const char *name) const { return at(name); }
    void operator[](int) const = delete;

    bool contains(text name) const noexcept { return tn_map_find(get(), name.value) >= 0; }
    size_t size() const noexcept { return static_cast<size_t>(tn_map_count(get())); }

    /* For `for (auto [name, value] : map)`. */
    struct iterator {
        entry operator*() const {
            return {tn_map_name(map, place), tensor(tn_map_tensor(map, place))};
        }
        void operator++() noexcept { place++; }
        bool operator!=(const iterator &other) const noexcept { return place != other.place; }
        const tn_map *map;
        int place;
    };
    iterator begin() const noexcept { return {get(), 0}; }
    iterator end() const noexcept { return {get(), tn_map_count(get())}; }
};

/* As in io.h. */
inline tensor load(text path, option_list options = {}) {
    detail::call call;
    return call.give(
        tn_load_with(call, path.value, detail::attrs(call, options), detail::count(options)));
}

inline tensor_map load_map(text path, option_list options = {}) {
    detail::call call;
    return tensor_map(call.check(
        tn_load_map(call, path.value, detail::attrs(call, options), detail::count(options))));
}

inline void save(const tensor &value, text path, option_list options = {}) {
    detail::call call(value);
    call.check(tn_save_with(call, path.value, value.get(), detail::attrs(call, options),
                            detail::count(options)));
}

inline void save(const tensor_map &values, text path, option_list options = {}) {
    detail::call call;
    call.check(tn_save_map(call, path.value, values.get(), detail::attrs(call, options),
                           detail::count(options)));
}

/* A model, from a file of any format that is installed, or from a recording. */
class graph : public detail::handle<tn_graph> {
  public:
    explicit graph(tn_graph *given) { share(given); }
    explicit graph(text path, option_list options = {}) {
        detail::call call;
        held_ = call.take(tn_graph_load_with(call, path.value, detail::attrs(call, options),
                                             detail::count(options)));
    }

    std::vector<std::string> input_names() const { return names(tn_graph_input); }
    std::vector<std::string> output_names() const { return names(tn_graph_output); }

    void save(text path, option_list options = {}) const {
        detail::call call;
        call.check(tn_graph_save_with(call, path.value, get(), detail::attrs(call, options),
                                      detail::count(options)));
    }

  private:
    std::vector<std::string> names(decltype(tn_graph_input) *value_at) const {
        std::vector<std::string> list;
        for (int i = 0; value_at(get(), i); i++) list.emplace_back(value_at(get(), i)->name);
        return list;
    }
};

/* A model that is ready to run, on the device of the current scope. Threads may share one. */
class plan : public detail::handle<tn_plan> {
  public:
    explicit plan(tn_plan *given) { share(given); }
    explicit plan(text path, const tn_plan_options *options = nullptr)
        : plan(graph(path), options) {}
    explicit plan(const graph &model, const tn_plan_options *options = nullptr) {
        detail::call call;
        held_ = call.take(tn_plan_new(call, model.get(), options));
    }

    /* By name: run({{"picture", x}})["logits"]. */
    tensor_map run(const tensor_map &feeds) const {
        detail::call call;
        return tensor_map(call.check(tn_plan_run_map(call, get(), feeds.get())));
    }

    /* In the order of the model's inputs and outputs. */
    std::vector<tensor> forward(tensor_list inputs) const {
        detail::call call(inputs);
        const int count = tn_graph_output_count(tn_plan_graph(get()));
        tn_tensor **outputs = call.allocate<tn_tensor *>(static_cast<size_t>(count));
        tn_plan_run(call, get(), inputs.in(call), inputs.count(), outputs, count);
        return call.give(tn_list{count, outputs});
    }

    /* The same for a model with one output. */
    template <typename... Tensors>
    tensor operator()(const tensor &first, const Tensors &...rest) const {
        detail::call call(first);
        tn_tensor *const inputs[] = {first.get(), rest.get()...};
        tn_tensor *output = nullptr;
        tn_plan_run(call, get(), inputs, 1 + sizeof...(rest), &output, 1);
        return call.give(output);
    }

    /* Into existing tensors, such as those of from_blob. */
    void forward_into(tensor_list inputs, tensor_list outputs) const {
        detail::call call(inputs);
        call.check(tn_plan_run_into(call, get(), inputs.in(call), inputs.count(), outputs.in(call),
                                    outputs.count()));
    }
};

} // namespace tn

#endif
