/* tenon for C++17, in libtorch's spelling. docs/cxx.md is the manual.
 *
 *     tn::tensor x = tn::arange(6.).reshape({2, 3});
 *     x[0] = 2 * x[1];
 *     std::cout << x.index({x > 4}).sum() << '\n'; */
#ifndef TENON_TENON_HPP
#define TENON_TENON_HPP

#include <tenon/tenon.h>

#if __cplusplus < 201703L
#error "tenon.hpp needs C++17; tenon.h does not"
#elif TN_TARGET_VERSION < TN_MAKE_VERSION(1, 1)
#error "tenon.hpp needs a TN_TARGET_VERSION of 1.1 or later"
#else
#include <tenon/cxx/complex.hpp>
#include <tenon/cxx/functions.hpp>
#include <tenon/cxx/indexing.hpp>
#include <tenon/cxx/layers.hpp>
#include <tenon/cxx/model.hpp>
#include <tenon/cxx/operators.hpp>
#include <tenon/cxx/stacking.hpp>
#include <tenon/cxx/training.hpp>
#endif

#endif
