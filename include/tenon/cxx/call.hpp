/* How a C++ call becomes a C call: which scope it runs in, who owns its result, and its error. */
#ifndef TENON_CXX_CALL_HPP
#define TENON_CXX_CALL_HPP

#include <atomic>
#include <stdexcept>
#include <utility>
#include <vector>

#include <tenon/object.h>
#include <tenon/plugin.h>
#include <tenon/tenon.h>

namespace tn {

class tensor;

/* what() is the message of the C call. */
class TN_API error : public std::runtime_error {
  public:
    error(tn_status code, const char *message) : std::runtime_error(message), status_(code) {}
    tn_status status() const noexcept { return status_; }

  private:
    tn_status status_;
};

namespace detail {

/* Moves the scope's error into an exception, so that the scope can be used again. */
[[noreturn]] inline void throw_error_of(tn_scope *s) {
    tn_fail(s, TN_ERROR_ARGUMENT, "the handle is NULL; did a call fail in another scope?");
    error failure(tn_scope_status(s), tn_scope_message(s));
    tn_scope_clear_error(s);
    throw failure;
}

/* One counted reference to an object of the library, or to none. */
template <typename Object> class reference {
  public:
    reference() noexcept = default;
    explicit reference(void *adopted) noexcept : object_(static_cast<Object *>(adopted)) {}
    reference(const reference &other) noexcept : reference(tn_retain(other.object_)) {}
    reference(reference &&other) noexcept : object_(other.object_) { other.object_ = nullptr; }
    reference &operator=(reference other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~reference() {
        if (object_) tn_release(object_);
    }
    Object *get() const noexcept { return object_; }

  private:
    Object *object_ = nullptr;
};

/* The tn::scope that a tensor came from. It is a number, never used twice, and not a pointer, since
 * the tensor may outlive the scope or go to another thread. 0 is none. */
struct origin {
    uint64_t number = 0;
};

/* What a tn::scope shares with each thread that has used it. `scope` is NULL once that has gone. */
struct scope_record {
    tn_object object;
    uint64_t number;
    std::atomic<tn_scope *> scope;
};

/* It has no destructor, so the destructors of static objects may still compute. */
struct thread_state {
    tn_scope *own;
    tn_scope *chosen; /* by use_scope */
    std::vector<reference<scope_record>> *records;
    bool no_grad;
};

/* TN_API makes these one for all the shared libraries of a program. */
TN_API inline thread_local thread_state this_thread = {};
TN_API inline std::atomic<uint64_t> scope_count = 0;

/* The parent of the threads' scopes, which so draw from one random generator. */
TN_API inline tn_scope *root_scope() {
    static tn_scope *const root = tn_scope_new(nullptr);
    return root;
}

TN_API inline void clean_up_at_thread_exit() {
    static thread_local struct cleaner {
        ~cleaner() {
            tn_scope_free(std::exchange(this_thread.own, nullptr));
            delete std::exchange(this_thread.records, nullptr);
        }
    } at_exit;
}

/* A bad setting in the environment fails the root, and is thrown by every call. */
inline tn_scope *start_own_scope() {
    clean_up_at_thread_exit();
    tn_scope *own = tn_scope_new(root_scope());
    if (tn_scope_status(own) == TN_OK) return this_thread.own = own;
    error failure(tn_scope_status(own), tn_scope_message(own));
    tn_scope_free(own);
    throw failure;
}

/* The scope that the thread has chosen or else, if it has used that and it lives, `from`. */
inline tn_scope *program_scope(origin from) noexcept {
    const thread_state &thread = this_thread;
    if (thread.chosen || !from.number || !thread.records) return thread.chosen;
    for (auto record = thread.records->rbegin(); record != thread.records->rend(); ++record)
        if (record->get()->number == from.number) return record->get()->scope;
    return nullptr;
}

inline tn_scope *scope_for(origin from) {
    if (tn_scope *s = program_scope(from)) return s;
    return this_thread.own ? this_thread.own : start_own_scope();
}

/* The scope of one call. Whatever the call leaves in it goes when this does. */
class call {
  public:
    explicit call(origin first = {}, origin second = {})
        : origin_(first.number ? first : second), scope_(scope_for(origin_)),
          mark_(tn_mark(scope_)), suspends_grad_(this_thread.no_grad) {
        if (!suspends_grad_) return;
        suspends_grad_ = tn_scope_grad_enabled(scope_);
        tn_scope_set_grad_enabled(scope_, false);
    }
    call(const call &) = delete;
    call &operator=(const call &) = delete;
    ~call() {
        tn_drop_since(scope_, mark_, nullptr);
        if (suspends_grad_) tn_scope_set_grad_enabled(scope_, true);
    }

    operator tn_scope *() const noexcept { return scope_; }

    /* Gives its argument, unless the scope has failed. */
    template <typename Value> Value check(Value value) const {
        if (tn_scope_status(scope_) != TN_OK) throw_error_of(scope_);
        return value;
    }

    /* These take a result out of the scope, and throw on a failed one. */
    template <typename Object> reference<Object> take(Object *result) const {
        if (!result) throw_error_of(scope_);
        return reference<Object>(tn_disown(scope_, mark_, result));
    }
    tensor give(tn_tensor *result) const;
    std::vector<tensor> give(tn_list results) const;

    /* Zeroed room that lasts as long as the call. */
    template <typename Item> Item *allocate(size_t count) const {
        return static_cast<Item *>(check(tn_scope_alloc(scope_, count, sizeof(Item))));
    }

  private:
    origin origin_;
    tn_scope *scope_;
    uint64_t mark_;
    bool suspends_grad_;
};

/* Sets a member of the thread's state until the end of a block. */
template <typename Value, Value thread_state::*member> class setting {
  public:
    explicit setting(Value value) noexcept : before_(std::exchange(this_thread.*member, value)) {}
    setting(const setting &) = delete;
    setting &operator=(const setting &) = delete;
    ~setting() { this_thread.*member = before_; }

  private:
    Value before_;
};

} // namespace detail

/* While one of these lives, all of the thread's C++ calls run in that scope, such as a recording.
 */
using use_scope = detail::setting<tn_scope *, &detail::thread_state::chosen>;

/* While this lives, the thread's C++ calls are not taped. no_grad(false) lifts an outer one. */
class no_grad : detail::setting<bool, &detail::thread_state::no_grad> {
  public:
    explicit no_grad(bool active = true) noexcept : setting(active) {}
};
using NoGradGuard = no_grad;

/* The scope in which the thread makes tensors, for settings such as tn_scope_set_device. */
inline tn_scope *current_scope() { return detail::scope_for({}); }

/* Seeds the generator that all threads share or, under use_scope, that scope's. */
inline void manual_seed(uint64_t seed) {
    detail::call call;
    call.check(tn_manual_seed(detail::this_thread.chosen ? call : detail::root_scope(), seed));
}

/* For the calls of this thread. */
inline void set_num_threads(int threads) {
    detail::call call;
    call.check(tn_scope_set_threads(call, threads));
}

} // namespace tn

#endif
