/* The same in C++. */
#include <tenon/tenon.hpp>

__attribute__((noinline)) static void stop_here() {}

int main() {
    const tn::tensor t = {{1, 2}, {3, 4}}, undefined;
    const auto column = t[":, 1"];
    const tn::tensor &same = t;
    stop_here();
    return !same.defined();
}
