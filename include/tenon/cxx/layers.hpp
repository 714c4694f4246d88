/* Modules, learning-rate schedules and batches; see layers.h and train.h. */
#ifndef TENON_CXX_LAYERS_HPP
#define TENON_CXX_LAYERS_HPP

#include <tenon/cxx/training.hpp>

namespace tn {

namespace nn {

/* A tree of layers, which copies share. A method such as linear("fc", 784, 10) adds a layer under
 * that name and gives it, so a model is a struct whose members are made so. */
class Module : public detail::handle<tn_module> {
  public:
    Module() {
        detail::call call;
        held_ = call.take(tn_module_new(call, nullptr, nullptr));
    }
    explicit Module(tn_module *given) { share(given); }

    /* For a layer. A struct of your own has its own forward(). */
    tensor operator()(const tensor &x) const { return forward(x); }

#include <tenon/cxx/layers.inc>
};

} // namespace nn

/* scheduler("cosine_annealing", adam, {{"T_max", 100}}). */
class scheduler : public detail::handle<tn_scheduler> {
  public:
    scheduler(text kind, const optimizer &of, option_list options = {}) {
        detail::call call;
        held_ = call.take(tn_scheduler_new(call, kind.value, of.get(), detail::attrs(call, options),
                                           detail::count(options)));
    }

    void step() const {
        detail::call call;
        call.check(tn_scheduler_step(call, get()));
    }
    void step(double metric) const {
        detail::call call;
        call.check(tn_scheduler_step_with(call, get(), metric));
    }
};

/* Batches of the rows of some tensors. `for (auto &batch : loader)` runs to the end of an epoch,
 * and gives a vector with the rows of each tensor. */
class loader : public detail::handle<tn_loader> {
  public:
    loader(tensor_list tensors, exactly<int64_t> batch_size, exactly<bool> shuffle = false,
           exactly<bool> drop_last = false)
        : count_(tensors.count()) {
        detail::call call(tensors);
        held_ = call.take(tn_loader_new(call, tensors.in(call), count_, batch_size.value,
                                        shuffle.value, drop_last.value));
    }

    /* Empty at the end of an epoch; the call after that begins another. */
    std::vector<tensor> next() const {
        detail::call call;
        tn_tensor **batch = call.allocate<tn_tensor *>(static_cast<size_t>(count_));
        return call.give(tn_list{tn_loader_next(call, get(), batch, count_) ? count_ : 0, batch});
    }

    int64_t size() const noexcept { return tn_loader_length(get()); }

    tensor_map state() const {
        detail::call call;
        return tensor_map(call.check(tn_loader_state(call, get())));
    }

    struct iterator {
        const std::vector<tensor> &operator*() const noexcept { return batch; }
        void operator++() { batch = source->next(); }
        bool operator!=(const iterator &other) const noexcept {
            return batch.empty() != other.batch.empty();
        }
        const loader *source;
        std::vector<tensor> batch;
    };
    iterator begin() const { return {this, next()}; }
    iterator end() const noexcept { return {this, {}}; }

  private:
    int count_;
};

} // namespace tn

#endif
