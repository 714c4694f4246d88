/* What C++ would convert to another meaning must not compile. Each stands beside a neighbour that
 * does, which shows that the check can pass. */
#include <tenon/tenon.hpp>

#define COMPILES(...)                                                                              \
    [](auto attempt) {                                                                             \
        return std::is_invocable<decltype(attempt), tn::tensor &>();                               \
    }([](auto &x) -> decltype(static_cast<void>(__VA_ARGS__), static_cast<void>(x)) {})

#define ONLY_THE_FIRST(good, bad)                                                                  \
    {                                                                                              \
        auto first = COMPILES good;                                                                \
        auto second = COMPILES bad;                                                                \
        static_assert(decltype(first)::value, #good " must compile");                              \
        static_assert(!decltype(second)::value, #bad " must not compile");                         \
    }

inline void refusals() {
    ONLY_THE_FIRST((static_cast<tn_tensor *>(x)), (static_cast<bool>(x)))
    ONLY_THE_FIRST((~x), (!x))
    ONLY_THE_FIRST((x == 0), (x == nullptr))
    ONLY_THE_FIRST((x & x), (x && x))
    ONLY_THE_FIRST(((x < x).any()), (x < x ? 1 : 2))
    ONLY_THE_FIRST((x[0] = 1), (x = 1))
    ONLY_THE_FIRST((x[0]), (x[0.5]))
    ONLY_THE_FIRST((x[size_t(1)]), (x[true]))
    ONLY_THE_FIRST((x += 1), (x++))
    ONLY_THE_FIRST((x.sum(1, true)), (x.sum(1, tn::kFloat64)))
    ONLY_THE_FIRST((x.amax({0, 1})), (x.max({0, 1})))
    ONLY_THE_FIRST((x.cumsum(0)), (x.cumsum(tn::kFloat64)))
    ONLY_THE_FIRST((x.argsort(1, true)), (x.argsort(true, 1)))
    ONLY_THE_FIRST((x.mse_loss(x, "none")), (x.mse_loss(x, 0)))
    ONLY_THE_FIRST((x.qr("reduced")), (x.qr(false)))
    ONLY_THE_FIRST((x.cross(x, 0)), (x.cross(x)))
    ONLY_THE_FIRST((tn::fft::rfft(x).abs()), (tn::fft::rfft(x) + x))
    ONLY_THE_FIRST((tn::stft(x, 8, 2, 8, x, true)), (tn::stft(x, 8, 2, 8, x)))
    ONLY_THE_FIRST((x.template accessor<float, 1>()), (x.t().template accessor<float, 1>()))
    ONLY_THE_FIRST((tn::tensor_map().insert("x", x)), (tn::tensor_map()["x"] = x))
}
