/* Gradients, optimisers and captured functions. */
#ifndef TENON_CXX_TRAINING_HPP
#define TENON_CXX_TRAINING_HPP

#include <tenon/cxx/model.hpp>

namespace tn {

namespace autograd {

/* The gradient of one output with respect to each input; undefined where there is none. */
inline std::vector<tensor> grad(tensor_list outputs, tensor_list inputs, tensor_list seeds = {},
                                maybe<bool> retain_graph = {}, bool create_graph = false) {
    detail::call call(outputs);
    if (outputs.count() != 1 || seeds.count() > 1)
        throw error(TN_ERROR_ARGUMENT, "grad: expected one output; add several together first");
    tn_backward_options how = {};
    how.size = sizeof how;
    how.seed = seeds.count() && *seeds.in(call) != TN_NONE ? *seeds.in(call) : nullptr;
    how.retain_graph = retain_graph.value_or(create_graph);
    how.create_graph = create_graph;
    tn_tensor **gradients = call.allocate<tn_tensor *>(static_cast<size_t>(inputs.count()));
    tn_gradients(call, *outputs.in(call), inputs.in(call), inputs.count(), &how, gradients);
    return call.give(tn_list{inputs.count(), gradients});
}

} // namespace autograd

/* As in train.h: optimizer("adamw", parameters, {{"lr", 1e-3}}). */
class optimizer : public detail::handle<tn_optimizer> {
  public:
    optimizer(text kind, const tensor_map &parameters, option_list options = {})
        : parameters_(parameters) {
        detail::call call;
        held_ = call.take(tn_optimizer_new(call, kind.value, parameters.get(),
                                           detail::attrs(call, options), detail::count(options)));
    }

    void backward(const tensor &loss) const {
        detail::call call(loss);
        call.check(tn_optimizer_backward(call, get(), loss.get()));
    }

    /* It also clears the gradients. */
    void step() const {
        detail::call call;
        call.check(tn_optimizer_step(call, get()));
    }

    void zero_grad() const {
        detail::call call;
        for (int i = 0; tn_tensor *leaf = tn_map_tensor(parameters_, i); i++)
            call.check(tn_zero_grad(call, leaf));
    }

    double lr() const {
        detail::call call;
        return call.check(tn_optimizer_lr(call, get()));
    }

    void set_lr(double lr) const {
        detail::call call;
        call.check(tn_optimizer_set_lr(call, get(), lr));
    }

    tensor_map state() const {
        detail::call call;
        return tensor_map(call.check(tn_optimizer_state(call, get())));
    }

  private:
    tensor_map parameters_;
};

inline void restore(const tensor_map &state, const tensor_map &saved) {
    detail::call call;
    call.check(tn_restore(call, state.get(), saved.get()));
}

inline tensor clip_grad_norm_(const tensor_map &parameters, double max_norm, double p = 2) {
    detail::call call;
    return call.give(tn_clip_grad_norm(call, parameters.get(), max_norm, p));
}

/* A function from `arity` tensors to one, which is recorded once for each signature and then runs
 * as a plan; see capture.h. What the body throws comes back as a tn::error with its message. */
template <size_t arity, typename Body> class captured {
  public:
    explicit captured(Body body) : body_(std::move(body)) {
        detail::call call;
        function_ = call.take(tn_capture(call, enter, this, arity, 1));
    }
    captured(const captured &) = delete;
    captured &operator=(const captured &) = delete;

    template <typename... Tensors>
    tensor operator()(const tensor &first, const Tensors &...rest) const {
        static_assert(1 + sizeof...(rest) == arity, "the function takes another number of tensors");
        detail::call call(first);
        tn_tensor *const inputs[] = {first.get(), rest.get()...};
        tn_tensor *output = nullptr;
        tn_function_call(call, function_.get(), inputs, arity, &output, 1);
        return call.give(output);
    }

  private:
    template <size_t... places>
    tensor run_body(tn_tensor *const *inputs, std::index_sequence<places...>) {
        return body_(tensor(inputs[places])...);
    }

    static tn_status enter(tn_scope *s, void *self, tn_tensor *const *inputs,
                           tn_tensor **outputs) noexcept {
        try {
            use_scope inside(s);
            const tensor result =
                static_cast<captured *>(self)->run_body(inputs, std::make_index_sequence<arity>());
            outputs[0] = static_cast<tn_tensor *>(tn_keep(s, result.get()));
        } catch (const error &failure) {
            tn_fail(s, failure.status(), "%s", failure.what());
        } catch (const std::exception &failure) {
            tn_fail(s, TN_ERROR_STATE, "%s", failure.what());
        } catch (...) {
            tn_fail(s, TN_ERROR_STATE, "the captured function threw");
        }
        return tn_scope_status(s);
    }

    Body body_;
    detail::reference<tn_function> function_;
};

/* auto f = tn::capture<2>([](tn::tensor x, tn::tensor y) { return (x * y).relu(); }); */
template <size_t arity = 1, typename Body> captured<arity, Body> capture(Body body) {
    return captured<arity, Body>(std::move(body));
}

} // namespace tn

#endif
