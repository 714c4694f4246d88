/* What tenon.hpp has that libtorch has not, or that no value shows: ownership, scopes, threads and
 * models. Each line that it prints is 1 or 0, and a sentence. */
#include <cstdio>
#include <sstream>
#include <thread>

#include "tests/cxx/refused.hpp"

using tn::tensor;

static void holds(bool passed, const char *sentence) { std::printf("%d %s\n", passed, sentence); }

template <typename Work> static bool throws(tn_status status, const char *words, Work work) {
    try {
        work();
    } catch (const tn::error &failure) {
        return failure.status() == status && std::string(failure.what()).find(words) != SIZE_MAX;
    }
    return false;
}

static uint64_t bytes_in_use() {
    tn_device_usage usage = {};
    usage.size = sizeof usage;
    tn_device_get_usage(tn::current_scope(), "cpu", &usage);
    return usage.bytes_in_use;
}

static void subscripts() {
    tensor a = tn::arange(4.);
    a["0:2"] = a["2:4"];
    holds(a.equal({2., 3., 2., 3.}), "assigning to a string subscript copies the elements");
    a[a > 2] = 7;
    a[a < 7] += 1;
    holds(a.equal({3., 7., 3., 7.}), "assigning through a mask reaches the tensor");
    a["::-1"] = tn::arange(4);
    a["[0, 3]"] *= 10;
    holds(a.equal({30., 2., 1., 0.}), "so it does through a list or a negative step");
    a[a > 1] = a[a < 2];
    holds(a.equal({1., 0., 1., 0.}), "one selection is written into another");
    auto chosen = a[a > 0];
    chosen += 5;
    chosen = a["1:2"];
    holds(a.equal({1., 0., 1., 0.}), "a selection in a variable is a copy");
    holds(tn::stack(std::vector<tensor>(9, a)).size(0) == 9, "a long list of tensors is taken");
    tensor m = {{1, 2}, {3, 4}};
    m[{tn::indexing::Slice(), 0}] = -1;
    holds(m.to_vector<int>() == std::vector<int>{-1, 2, -1, 4}, "[] takes several terms");
    m.accessor<int64_t, 2>()[1][0] = 9;
    holds(m[1][0].item<int>() == 9, "an accessor writes in place");
    holds(throws(TN_ERROR_ARGUMENT, "300", [] { tn::zeros(2, tn::kUInt8)[0] = 300; }),
          "a number that the dtype cannot hold is refused");
    m.fill_(INT64_MAX - 1);
    holds(m[0][0].item<int64_t>() == INT64_MAX - 1, "an integer does not pass through a double");
}

static void making() {
    std::vector<std::vector<float>> rows = {{1, 2}, {3, 4}, {5, 6}};
    holds(tensor(rows).equal(tn::arange(1., 7.).view({3, 2})), "nested vectors make a tensor");
    holds(tensor(std::vector<bool>{true, false}).equal({true, false}), "so do packed bools");
    holds(tensor(std::vector<float>()).sizes() == tn::int_list{0}, "and an empty vector");
    holds(tensor({1, 2.5}).equal({1., 2.5}), "integers among reals become reals");
    rows[1].pop_back();
    holds(throws(TN_ERROR_SHAPE, "one length", [&] { tensor ragged(rows); }) &&
              throws(TN_ERROR_SHAPE, "one length",
                     [] {
                         tensor({{1, 2}, 3});
                     }),
          "ragged lists throw");
    float memory[] = {1, 2, 3, 4};
    tn::from_blob(memory, {2}, {2}) *= 10;
    holds(memory[1] == 2 && memory[2] == 30, "from_blob shares the memory, by its strides");
    std::ostringstream stream;
    stream << tensor({1, 2}) << tensor({1, 2}).sizes() << tensor() << tn::kHalf;
    holds(stream.str() == "tensor([1, 2])[2]Nonef16", "<< gives the text of tn_print");
}

static void ownership() {
    const uint64_t before = bytes_in_use();
    tn::scope s;
    tensor x = s(tn_ones(s, TN_F32, TN_DIMS(1000)));
    const uint64_t with_one = bytes_in_use();
    bool is_steady = with_one > before;
    for (int step = 0; step < 2000; step++) {
        x = s(tn_relu(s, x)) * 0.5 + std::get<0>(x.sort())["::-1"] / 2;
        x["0:500"] = tn::cat(x.chunk(2))["500:"];
        is_steady = is_steady && bytes_in_use() == with_one;
    }
    holds(is_steady && x.sum().item<float>() == 1000, "a loop runs in constant memory");
    tensor view = x["1:"];
    x = tensor();
    holds(bytes_in_use() == with_one, "a view keeps the memory");
    view = {};
    holds(bytes_in_use() == before, "which goes with the last handle, though the scope lives");

    tn_tensor *raw = tn_ones(s, TN_F32, TN_DIMS(1000));
    s(raw);
    s(tn_mul_(s, raw, raw));
    tn_tensor *sum = s(raw) + 1;
    holds(tn_get_as_double(s, raw, TN_DIMS(9)) == 1 && tn_get_as_double(s, sum, TN_DIMS(9)) == 2 &&
              bytes_in_use() - before == 2 * (with_one - before),
          "C handles that a program holds stay good");
    {
        tn::scope inner(s);
        x = inner(tn_ones(inner, TN_F32, TN_DIMS(2))) + 1;
    }
    holds((x * 2).equal({4., 4.}), "a tensor outlives its scope");
}

static void errors() {
    tn::scope s;
    tensor x = s(tn_ones(s, TN_F32, TN_DIMS(2)));
    tn_matmul(s, x, tn::ones(3));
    const std::string message = s.message();
    tn_scope_clear_error(s);
    holds(throws(TN_ERROR_SHAPE, message.c_str(), [&] { x.matmul(tn::ones(3)); }),
          "an exception has the status and the message of the C call");
    holds(throws(TN_ERROR_INDEX, "", [&] { s(tn_select(s, x, 0, 5)); }), "s(NULL) throws");
    holds(s.ok() && x.sum().item<int>() == 2, "and the work can go on");
    holds(throws(TN_ERROR_ARGUMENT, "", [&] { tensor().exp(); }), "an undefined tensor throws");
    holds(throws(TN_ERROR_INDEX, "", [&] { x.sum(0).softmax(int64_t(1) << 32); }),
          "a dimension that no int holds is out of range");
}

static void settings() {
    tn::scope s;
    tensor w = s(tn_require_grad(s, tn_ones(s, TN_F32, TN_DIMS(2))));
    {
        tn::scope quiet(s);
        tn_scope_set_grad_enabled(quiet, false);
        holds(!(2 * quiet(w)).requires_grad() && (2 * w).requires_grad(),
              "a call has the settings of the scope that its tensor came from");
    }
    {
        tn::no_grad quiet;
        holds(!(w * 2).requires_grad() && throws(TN_ERROR_INDEX, "", [&] { w[2]; }),
              "no_grad holds in such a scope too");
    }
    holds((w * 2).requires_grad(), "and ends, even after an exception");

    tensor results[2];
    auto work = [&](tensor *result) {
        for (int step = 0; step < 1000; step++) *result = w.detach() * step + tn::rand(2);
    };
    std::thread other(work, &results[0]);
    work(&results[1]);
    other.join();
    holds(tn::cat({results[0], results[1]}).sub(999.5).abs().max().item<float>() <= 0.5F &&
              !results[0].equal(results[1]),
          "threads share tensors, and draw different numbers");
    tn::manual_seed(3);
    const tensor first = tn::randn(4);
    tn::manual_seed(3);
    holds(first.equal(tn::randn(4)), "a seed repeats them");
}

static void graphs() {
    tn::scope s;
    tn_scope *recording = tn_record(s);
    {
        tn::use_scope inside(recording);
        tensor a(tn_input(recording, "a", TN_F32, TN_DIMS(TN_UNKNOWN), 0));
        tensor b(tn_input(recording, "b", TN_F32, TN_DIMS(), 0));
        a = a.clone();
        a[a < 0] = 0;
        tn_output(recording, "y", a - b);
    }
    const tn::plan plan(tn::graph(tn_graph_finish(s, recording)));
    const tensor a = {-1., 5.}, b(2.), y = {-2., 3.};
    holds(plan.run({{"b", b}, {"a", a}})["y"].equal(y), "a recorded plan takes inputs by name");
    holds(plan(a, b).equal(y) && plan.forward({a, b})[0].equal(y), "or in order");
    holds(throws(TN_ERROR_ARGUMENT, "\"b\"",
                 [&] {
                     plan.run({{"a", a}});
                 }),
          "and names a missing one");

    int traces = 0;
    auto f = tn::capture<2>([&](tensor p, tensor q) { return traces++, p.relu() - q; });
    holds(f(a, b).equal(y) && f(a, b).equal(y) && traces == 1, "a captured lambda is traced once");
    auto broken = tn::capture([](tensor) -> tensor { throw std::logic_error("not today"); });
    holds(throws(TN_ERROR_STATE, "not today", [&] { broken(a); }), "what it throws comes back");

    tensor w = tn::zeros(2, tn::requires_grad());
    tn::optimizer sgd("sgd", {{"w", w}}, {{"lr", 0.25}});
    for (int step = 0; step < 2; step++) {
        sgd.zero_grad();
        (w - y).square().sum().backward();
        sgd.step();
    }
    holds(w.allclose(0.75 * y), "an optimiser halves the distance at each step");
}

struct Net : tn::nn::Module {
    Module fc = linear("fc", 2, 1), drop = dropout("drop");
    tensor forward(const tensor &x) const { return drop(fc(x)); }
};

static void layers() {
    const Net net;
    std::string names;
    for (auto [name, value] : net.state_dict()) names += name + " ";
    holds(names == "fc.weight fc.bias ", "a struct of layers has PyTorch's names");

    net.eval();
    const tensor x = tn::randn({32, 2}), y = x.matmul({{2.}, {-3.}}) + 1;
    tn::optimizer sgd("sgd", net.parameters(), {{"lr", 0.25}});
    tn::scheduler halving("step", sgd, {{"step_size", 30}, {"gamma", 0.5}});
    tn::loader batches({x, y}, 16, true);
    int steps = 0;
    for (int epoch = 0; epoch < 30; epoch++) {
        for (const auto &batch : batches) {
            tn::mse_loss(net.forward(batch[0]), batch[1]).backward();
            sgd.step();
            steps++;
        }
        halving.step();
    }
    holds(steps == 60 && sgd.lr() == 0.125, "a loader gives each epoch, and a schedule the rate");
    holds(net.at("fc.weight").allclose({{2., -3.}}, 1e-3), "and the layer learns a line");

    const tn::nn::Module root;
    auto [output, h, c] = root.lstm("rnn", 2, 3).lstm_forward(x.view({8, 4, 2}));
    holds(h[0].equal(output[-1]) && c.sizes() == tn::int_list{1, 4, 3},
          "an LSTM gives its last states too");
}

static void model(const std::string &folder) {
    const tn::graph graph(folder + "/model.onnx");
    const tn::tensor_map outputs =
        tn::plan(graph).run({{"picture", tn::load(folder + "/input.npy")}});
    bool agrees = outputs.size() == 1;
    for (auto [name, value] : outputs)
        agrees = agrees && name == graph.output_names()[0] &&
                 value.allclose(tn::load(folder + "/expected.npy"), 1e-4, 1e-4);
    holds(agrees, "a model runs by its inputs' names");
}

int main(int argc, char **argv) {
    subscripts();
    making();
    ownership();
    errors();
    settings();
    graphs();
    layers();
    if (argc > 1) model(argv[1]);
}
