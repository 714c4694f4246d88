/* The first program in C++. */
#include <iostream>

#include <tenon/tenon.hpp>

int main() try {
    tn::tensor w = {{1., 2.}, {3., 4.}};
    tn::tensor x = w["0:1"];
    tn::tensor y = x.matmul(w);
    y += x / 10;
    std::cout << y << ' ' << -(1 - 0.5 * x) << '\n';
} catch (const tn::error &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
