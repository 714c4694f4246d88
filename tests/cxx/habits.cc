/* What libtorch's users write by habit. This one file compiles against either library and prints a
 * line for each expression; habits.txt is what libtorch prints (tools/peers/record_habits.py). */
#include <cmath>
#include <cstdio>
#include <exception>
#include <vector>

#ifdef WITH_LIBTORCH
#include <torch/csrc/autograd/autograd.h>
#include <torch/fft.h>
#include <torch/types.h>
#include <torch/utils.h>
#else
#include <tenon/tenon.hpp>
namespace torch = tn;
#endif

using namespace torch::indexing;
using torch::Tensor;

static const char *dtype_name(const Tensor &t) {
    if (t.scalar_type() == torch::kFloat32) return "f32";
    if (t.scalar_type() == torch::kFloat64) return "f64";
    if (t.scalar_type() == torch::kInt64) return "i64";
    if (t.scalar_type() == torch::kInt32) return "i32";
    if (t.scalar_type() == torch::kUInt8) return "u8";
    return t.scalar_type() == torch::kBool ? "bool" : "other";
}

static void describe(const Tensor &t) {
    std::printf(" %s%s [", dtype_name(t), t.requires_grad() ? " taped" : "");
    for (int64_t size : t.sizes()) std::printf(" %d", static_cast<int>(size));
    std::printf(" ]");
    Tensor flat = t.detach().to(torch::kFloat64).reshape({-1});
    for (int64_t i = 0; i < flat.numel(); i++) std::printf(" %.7g", flat[i].item<double>());
}

static void describe(double value) { std::printf(" %.7g", value); }

static void describe(const std::vector<Tensor> &list) {
    for (const Tensor &t : list) describe(t);
}

template <typename... Tensors> static void describe(const std::tuple<Tensors...> &results) {
    std::apply([](const auto &...t) { (describe(t), ...); }, results);
}

#define SHOW(...)                                                                                  \
    do {                                                                                           \
        std::printf("%s\t", #__VA_ARGS__);                                                         \
        try {                                                                                      \
            describe(__VA_ARGS__);                                                                 \
        } catch (const std::exception &) {                                                         \
            std::printf(" throws");                                                                \
        }                                                                                          \
        std::printf("\n");                                                                         \
    } while (0)

/* What the statements make of `y`, a copy of `x`. */
#define AFTER(...)                                                                                 \
    do {                                                                                           \
        Tensor y = x.clone();                                                                      \
        __VA_ARGS__;                                                                               \
        std::printf("%s\t", #__VA_ARGS__);                                                         \
        describe(y);                                                                               \
        std::printf("\n");                                                                         \
    } while (0)

static const Tensor x = torch::tensor({{3., -1., 4., 1.5}, {-5., 9., 2., 6.}, {5.5, 3.5, -8., 7.}});
static const Tensor a =
    torch::tensor({{4., 1., 2.}, {1., 5., 0.5}, {2., 0.5, 6.}}, torch::kFloat64);
static const Tensor n = torch::tensor({2, 0, 1, 2});
static const Tensor cube = torch::arange(24.).reshape({2, 3, 4});

static void making() {
    SHOW(torch::tensor({1, 2}));
    SHOW(torch::tensor({7}));
    SHOW(torch::tensor({{1}, {2}}));
    SHOW(torch::tensor({true, false}));
    SHOW(torch::tensor(0));
    SHOW(torch::tensor(2.5));
    SHOW(torch::tensor({0.1}, torch::kFloat64) * 1e9 - 1e8);
    SHOW(torch::tensor({{1, 2}, {3, 4}}, torch::dtype(torch::kFloat32).requires_grad(true)));
    SHOW(torch::tensor(std::vector<double>{1, 2}));
    SHOW(torch::tensor(std::vector<int>{1, 2}));
    SHOW(torch::tensor(std::vector<uint8_t>{1, 2}));
    SHOW(torch::zeros({2, 1}));
    SHOW(torch::ones(2, torch::kInt32));
    SHOW(torch::ones({}, x.options()));
    SHOW(torch::ones(n.sizes(), torch::requires_grad()));
    SHOW(torch::full({2}, 7));
    SHOW(torch::full({2}, 7.));
    SHOW(torch::full_like(n, 3));
    SHOW(torch::zeros_like(n, torch::kFloat64));
    SHOW(n.new_ones({2}));
    SHOW(torch::eye(2));
    SHOW(torch::eye(2, torch::kFloat64));
    SHOW(torch::eye(2, 3));
    SHOW(torch::arange(3));
    SHOW(torch::arange(3.));
    SHOW(torch::arange(3, torch::kFloat64));
    SHOW(torch::arange(-2, 0));
    SHOW(torch::arange(0, 1, 0.5));
    SHOW(torch::linspace(0, 1, 3));
    SHOW(torch::randint(1, {2}));
    SHOW(torch::randint(4, 5, {2}));
    SHOW(torch::randperm(1));
    SHOW(torch::hann_window(4, torch::kFloat64));
    SHOW(torch::hann_window(4, false));
}

static void operators() {
    SHOW(2 * x + 0.5 - x / 4);
    SHOW(1 / x);
    SHOW(n / 4);
    SHOW(-n % 3);
    SHOW(x == 4);
    SHOW(x != x.t().t());
    SHOW(0 < x);
    SHOW((x >= 2) & ~(x > 6));
    SHOW((n <= 0) | (n ^ 2).to(torch::kBool));
    SHOW(x.add(x, 2));
    SHOW(torch::pow(2, n));
    SHOW(x.clamp(0));
    SHOW(x.clamp({}, 2));
    SHOW(x.clamp_max(2));
    SHOW(torch::where(x > 0, x, 0));
    SHOW(x.where(x > 0, -x));
    SHOW(torch::gelu(x, "none"));
    SHOW(torch::gelu(x, "tanh"));
    SHOW(torch::leaky_relu(x));
    SHOW(torch::softplus(x));
    SHOW(x.softmax(1));
    SHOW(x + a);
    SHOW(x.size(2));
    SHOW(x.size(-1));
    SHOW(x.stride(0));
    SHOW(x.item<float>());
    SHOW(x[0][3].item<int>());
    SHOW((n[0] * 200).item<uint8_t>());
    SHOW(x.accessor<float, 2>()[1][2]);
    SHOW(x.accessor<double, 2>()[1][2]);
    SHOW(x.t().data_ptr<float>()[1]);
    SHOW(torch::allclose(x, x + 1e-9));
    SHOW(x.equal(x + 1));
}

static void indexing() {
    SHOW(x[0]);
    SHOW(x[-1][1]);
    SHOW(x[3]);
    SHOW(x[n[0]]);
    SHOW(x.index({Slice(1), Slice(None, None, 2)}));
    SHOW(x.index({"...", -1}));
    SHOW(x.index({None, Ellipsis, Slice(None, 2), None}));
    SHOW(x.index({x > 4}));
    SHOW(x.index({n, n}));
    SHOW(x.index({Slice(), n}));
    SHOW(cube.index({0, Slice(), n}));
    SHOW(cube.index({cube.sum(2) > 40, 1}));
    SHOW(cube.index({Ellipsis, n}));
    SHOW(x.index({0, 0, 0}));
    SHOW(x.slice(1, 1));
    SHOW(x.slice(0, std::nullopt, -1));
    AFTER(y[0] = y[1]);
    AFTER(y[1][2] = 0);
    AFTER(y[n[0]] = 1);
    AFTER(y[0] += 10);
    AFTER(y.slice(1, 0, 2) = y.slice(1, 2, 4));
    AFTER(y.index({Slice(), 0}) = 2.5);
    AFTER(y.index_put_({y < 0}, 0));
    AFTER(y.index_put_({Slice(1), 0}, torch::tensor({10., 20.})));
    AFTER(y.index_put_({n, n}, torch::ones({4}), true));
    AFTER(Tensor row = y[0]; row = y[1]);
    AFTER(auto part = y.index({Slice(1)}); part = part + 1);
    AFTER(Tensor same = y; same *= 2);
    AFTER(y.mul_(2).add_(x, -1).clamp_(0, 5));
    AFTER(y.masked_fill_(y > 3, -1));
    AFTER(y.t().fill_(2));
}

static void shapes_and_reductions() {
    SHOW(cube.flatten(1).sum(1, true));
    SHOW(cube.mT()[0][0]);
    SHOW(n.view({1, -1, 1}).squeeze());
    SHOW(n.expand_as(x));
    SHOW(n.type_as(x));
    SHOW(n.repeat_interleave(2));
    SHOW(n.roll(1));
    SHOW(x.split(2));
    SHOW(x.split_with_sizes({1, 3}, 1));
    SHOW(x.unbind());
    SHOW(torch::cat({n, n}));
    SHOW(torch::stack(x.chunk(2, 1), 2));
    SHOW(torch::hstack({n[0], n}));
    SHOW(torch::hstack({x, x}));
    SHOW(torch::vstack({x, x[0]}));
    SHOW(torch::column_stack({x, x.sum(1)}));
    SHOW(torch::meshgrid({n, n.slice(0, 2)}, "xy"));
    SHOW(torch::pad(n, {1, 2}));
    SHOW(x.triu());
    SHOW(x.sum());
    SHOW(x.sum(0));
    SHOW(x.sum(torch::kFloat64));
    SHOW(cube.mean({1, 2}));
    SHOW(x.std());
    SHOW(x.std(0));
    SHOW(x.std(false));
    SHOW(x.var(1, false, true));
    SHOW(x.max());
    SHOW(x.max(1));
    SHOW(torch::min(x, -x));
    SHOW(x.argmax());
    SHOW(x.argmin(0));
    SHOW(x.sort());
    SHOW(x.argsort(0, true));
    SHOW(x.topk(2));
    SHOW(x.median());
    SHOW(x.median(0));
    SHOW(x.kthvalue(2));
    SHOW(x.quantile(0.3, 1));
    SHOW(x.diff());
    SHOW(x.histc(3));
    SHOW(n.bincount());
    SHOW(x.cov());
    SHOW(x.norm());
    SHOW(x.norm(1, 1));
}

/* Calls whose default arguments nothing above has used. */
static void defaults() {
    SHOW(torch::hardtanh(x));
    SHOW(torch::elu(x));
    SHOW(torch::celu(x));
    SHOW(torch::isclose(x, x * 1.000001));
    SHOW(x.index_add(0, n.slice(0, 0, 3), x));
    SHOW(x.scatter(1, n.view({1, 4}), 0.5));
    SHOW(x.tensor_split(3, 1));
    SHOW(x.tensor_split({1, 2}));
    SHOW(x.prod(1));
    SHOW(x.amax());
    SHOW(x.all(0));
    SHOW(x.cumsum(1));
    SHOW(n.mode());
    SHOW(x.count_nonzero());
    SHOW(x.log().nan_to_num());
    SHOW(torch::searchsorted(torch::arange(5.), 2));
    SHOW(n.diag_embed());
    SHOW(a.pinverse());
    SHOW(std::get<1>(a.qr()).abs());
    SHOW(torch::linalg_matrix_norm(a));
    SHOW(torch::linalg_solve_triangular(a, a, true));
    SHOW(torch::fft::rfftfreq(4, 1., torch::kFloat64));
    SHOW(torch::kaiser_window(4));
    SHOW(torch::hamming_window(4));
    SHOW(torch::istft(torch::stft(x.flatten(), 4, 2, 4, x[0], true, "reflect", false, true, true),
                      4, 2, 4, x[0]));
    SHOW(torch::group_norm(cube, 3).sum(1));
    SHOW(torch::conv_transpose1d(cube.slice(0, 1), torch::ones({3, 1, 2}), {}, 2));
    SHOW(torch::max_pool1d_with_indices(x, 2));
    SHOW(torch::binary_cross_entropy_with_logits(x, x.sigmoid()));
}

static void algebra_and_layers() {
    SHOW(torch::einsum("ij,kj", {x, x}));
    SHOW(torch::linalg_solve(a, a[0] + 1));
    SHOW(a.inverse());
    SHOW(torch::linalg_cholesky(a));
    SHOW(torch::linalg_slogdet(a));
    SHOW(std::get<0>(torch::linalg_eigh(a)));
    SHOW(std::get<2>(x.svd()).abs());
    SHOW(std::get<2>(torch::linalg_svd(x)).abs());
    SHOW(torch::linalg_pinv(a, 0.5));
    SHOW(torch::linalg_matrix_rank(a, 4.));
    SHOW(std::get<0>(torch::linalg_lstsq(a, a + 1)));
    SHOW(torch::linalg_cross(a, a + 1));
    SHOW(torch::cdist(a, a));
    SHOW(a.diagonal());
    SHOW(torch::fft::rfft(x).abs());
    SHOW(torch::view_as_real(torch::fft::fft(x, 3)));
    SHOW(torch::fft::irfft(torch::fft::rfft(x) * torch::fft::rfft(x).conj()));
    SHOW(torch::real(torch::fft::ifft2(torch::fft::fft2(x) * 2)));
    SHOW(
        torch::stft(x.flatten(), 4, 2, 4, torch::hann_window(4), true, "reflect", false, true, true)
            .abs());
    SHOW(torch::embedding(x, n));
    SHOW(torch::linear(x, x));
    SHOW(torch::conv2d(cube.unsqueeze(0), torch::ones({1, 2, 2, 2}), {}, 2, 1));
    SHOW(torch::max_pool2d(cube, 2));
    SHOW(torch::avg_pool2d(cube, 2, 1));
    SHOW(torch::layer_norm(x, {4}));
    SHOW(torch::rms_norm(x, {4}));
    SHOW(torch::batch_norm(x, x[0], x[1], x[2], x[0].abs(), false, 0.1, 1e-5, false));
    SHOW(torch::scaled_dot_product_attention(cube / 9, cube / 9, cube, {}, 0, true));
    SHOW(torch::cross_entropy_loss(x.t(), n));
    SHOW(torch::nll_loss(x.t(), n, {}, torch::Reduction::Sum, 0));
    SHOW(torch::mse_loss(x, -x, torch::Reduction::None));
}

static void gradients() {
    AFTER(y.requires_grad_(); (y * y).sum().backward(); y = y.grad());
    AFTER(y.requires_grad_(); (y * 3).backward(x); y = y.grad());
    AFTER(y.requires_grad_(); y = y * 2);
    AFTER(y.requires_grad_(); torch::NoGradGuard quiet; y -= 1);
    AFTER(y.requires_grad_(); torch::NoGradGuard quiet; y = y * 2);
    AFTER(y.requires_grad_(); { torch::NoGradGuard quiet; } y = y * 2);
    AFTER(y.requires_grad_(); y = torch::autograd::grad({y.pow(3).sum()}, {y}, {}, true, true)[0]);
    SHOW(x.grad().defined());
    SHOW(x.clone().requires_grad_().add_(1));
}

int main() {
    making();
    operators();
    indexing();
    shapes_and_reductions();
    defaults();
    algebra_and_layers();
    gradients();
}
