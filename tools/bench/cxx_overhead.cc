/* What tenon.hpp costs over the same C calls, on tensors so small that nothing else shows. The two
 * take turns, and the quickest round of each counts. */
#include <algorithm>
#include <chrono>
#include <cstdio>

#include <tenon/tenon.hpp>

enum { ROUNDS = 200, CALLS = 1000 };

template <typename Work> static double nanoseconds(Work work) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < CALLS; i++) work();
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    return spent.count() / CALLS;
}

template <typename C, typename Cxx> static void row(tn_scope *s, const char *name, C c, Cxx cxx) {
    double theirs = 1e18, ours = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        theirs = std::min(theirs, nanoseconds([&] {
                              const uint64_t mark = tn_mark(s);
                              c();
                              tn_drop_since(s, mark, nullptr);
                          }));
        ours = std::min(ours, nanoseconds(cxx));
    }
    std::printf("| `%s` | %.0f ns | %.0f ns | %.2f |\n", name, theirs, ours, ours / theirs);
}

#define ROW(cxx, ...)                                                                              \
    row(                                                                                           \
        s, #cxx, [&] { __VA_ARGS__; }, [&] { cxx; })

int main() {
    using tn::indexing::Slice;
    tn::scope owner;
    tn_scope *s = owner;
    const tn::tensor a = tn::rand({2, 2}), b = owner(tn_rand(s, TN_F32, TN_DIMS(2, 2)));
    const tn::tensor mask = a > 0.5;
    tn_tensor *pair[] = {a, b}, *x = a, *y = b, *chosen = mask, *output;
    tn_scope *recording = tn_record(s);
    tn_output(recording, "y", tn_relu(recording, tn_input(recording, "x", TN_F32, a.sizes(), 0)));
    const tn::plan plan(tn::graph(tn_graph_finish(s, recording)));

    std::puts("| call | C | C++ | ratio |\n|---|---|---|---|");
    ROW(a + b, tn_add(s, x, y));
    ROW(a * 2, tn_mul(s, x, tn_int(s, 2)));
    ROW(a *= 1, tn_mul_(s, x, tn_int(s, 1)));
    ROW(a.matmul(a).relu().sum(), tn_sum(s, tn_relu(s, tn_matmul(s, x, x)), TN_DIMS(), false));
    ROW(a[0], tn_select(s, x, 0, 0));
    ROW(a.view({4}), tn_view(s, x, TN_DIMS(4)));
    ROW(a["1:"], tn_index(s, x, "1:"));
    ROW(a.index({Slice(1)}), tn_index(s, x, "1:"));
    ROW(a[mask], tn_index_by(s, x, "?", &chosen, 1));
    ROW(a.index_put_({mask}, 1), tn_assign_(s, x, "?", &chosen, 1, tn_int(s, 1)));
    ROW(tn::cat({a, b}), tn_cat(s, pair, 2, 0));
    ROW(tn::zeros({4}), tn_zeros(s, TN_F32, TN_DIMS(4)));
    ROW(plan(a), tn_plan_run(s, plan, &x, 1, &output, 1));
    const tn::no_grad quiet;
    tn_scope_set_grad_enabled(s, false);
    row(
        s, "a + a under no_grad", [&] { tn_add(s, x, x); }, [&] { a + a; });
    return !owner.ok();
}
