// libtorch's side of benchmark_tensors.py: the same call and the same output as calls.c.
#include <ATen/ATen.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

int main() {
    constexpr int calls = 20000, rounds = 7;
    const at::Tensor a = at::randn({4}), b = at::randn({4});
    auto least = std::chrono::duration<double, std::nano>::max();
    for (int round = 0; round < rounds; round++) {
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < calls; i++) at::add(a, b);
        least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
    }
    std::printf("%.1f\n", least.count() / calls);
}
