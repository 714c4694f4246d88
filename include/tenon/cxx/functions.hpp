/* Written by "make update-docs" from the C headers and packaging/cxx-forms.txt. */
#ifndef TENON_CXX_FUNCTIONS_HPP
#define TENON_CXX_FUNCTIONS_HPP

#include <tenon/cxx/complex.hpp>

namespace tn {

inline tensor zeros(const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_zeros(call, options.dtype_or(), shape)));
}
inline tensor ones(const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_ones(call, options.dtype_or(), shape)));
}
inline tensor full(const int_list &shape, scalar value, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_full(call, value.real(), options.dtype_or(value.dtype()), shape)));
}
inline tensor eye(exactly<int64_t> rows, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_eye(call, rows.value, rows.value, options.dtype_or())));
}
inline tensor eye(exactly<int64_t> rows, exactly<int64_t> columns, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_eye(call, rows.value, columns.value, options.dtype_or())));
}
inline tensor arange(scalar end, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_arange(call, 0, end.real(), 1, options.dtype_or(end.dtype()))));
}
inline tensor arange(scalar start, scalar end, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_arange(call, start.real(), end.real(), 1, options.dtype_or(detail::common_dtype(start, end)))));
}
inline tensor arange(scalar start, scalar end, scalar step, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_arange(call, start.real(), end.real(), step.real(), options.dtype_or(detail::common_dtype(start, end, step)))));
}
inline tensor arange_tensors(const tensor &start, const tensor &end, const tensor &step) {
    detail::call call(start, end);
    return call.give(tn_arange_tensors(call, start.get(), end.get(), step.get()));
}
inline tensor linspace(exactly<double> start, exactly<double> end, exactly<int64_t> count, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_linspace(call, start.value, end.value, count.value, options.dtype_or())));
}
inline tensor rand(const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_rand(call, options.dtype_or(), shape)));
}
inline tensor randn(const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_randn(call, options.dtype_or(), shape)));
}
inline tensor randint(exactly<int64_t> high, const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_randint(call, 0, high.value, options.dtype_or(), shape)));
}
inline tensor randint(exactly<int64_t> low, exactly<int64_t> high, const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_randint(call, low.value, high.value, options.dtype_or(), shape)));
}
inline tensor randperm(exactly<int64_t> count, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_randperm(call, count.value, options.dtype_or())));
}
inline tensor multinomial(const tensor &weights, exactly<int64_t> count, exactly<bool> replacement = false) {
    detail::call call(weights);
    return call.give(tn_multinomial(call, weights.get(), count.value, replacement.value));
}
inline tensor empty_like(const tensor &x, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_empty_like(call, x.get(), options.dtype_or(), options.device_name())));
}
inline tensor zeros_like(const tensor &x, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_zeros_like(call, x.get(), options.dtype_or(), options.device_name())));
}
inline tensor ones_like(const tensor &x, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_ones_like(call, x.get(), options.dtype_or(), options.device_name())));
}
inline tensor full_like(const tensor &x, exactly<double> value, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_full_like(call, x.get(), value.value, options.dtype_or(), options.device_name())));
}
inline tensor rand_like(const tensor &x, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_rand_like(call, x.get(), options.dtype_or(), options.device_name())));
}
inline tensor randn_like(const tensor &x, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_randn_like(call, x.get(), options.dtype_or(), options.device_name())));
}
inline tensor randint_like(const tensor &x, exactly<int64_t> low, exactly<int64_t> high, const tensor_options &options = {}) {
    detail::call call(x);
    return call.give(options.finish(call, tn_randint_like(call, x.get(), low.value, high.value, options.dtype_or(), options.device_name())));
}
inline tensor view(const tensor &x, const int_list &shape) {
    detail::call call(x);
    return call.give(tn_view(call, x.get(), shape));
}
inline tensor reshape(const tensor &x, const int_list &shape) {
    detail::call call(x);
    return call.give(tn_reshape(call, x.get(), shape));
}
inline tensor flatten(const tensor &x, exactly<int64_t> start_dim = 0, exactly<int64_t> end_dim = -1) {
    detail::call call(x);
    return call.give(tn_flatten(call, x.get(), detail::dimension(start_dim), detail::dimension(end_dim)));
}
inline tensor transpose(const tensor &x, exactly<int64_t> dim0, exactly<int64_t> dim1) {
    detail::call call(x);
    return call.give(tn_transpose(call, x.get(), detail::dimension(dim0), detail::dimension(dim1)));
}
inline tensor swapaxes(const tensor &x, exactly<int64_t> dim0, exactly<int64_t> dim1) {
    detail::call call(x);
    return call.give(tn_transpose(call, x.get(), detail::dimension(dim0), detail::dimension(dim1)));
}
inline tensor permute(const tensor &x, const int_list &dims) {
    detail::call call(x);
    return call.give(tn_permute(call, x.get(), dims));
}
inline tensor squeeze(const tensor &x, const int_list &dims = {}) {
    detail::call call(x);
    return call.give(tn_squeeze(call, x.get(), dims));
}
inline tensor unsqueeze(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    return call.give(tn_unsqueeze(call, x.get(), detail::dimension(dim)));
}
inline tensor expand(const tensor &x, const int_list &shape) {
    detail::call call(x);
    return call.give(tn_expand(call, x.get(), shape));
}
inline tensor slice(const tensor &x, exactly<int64_t> dim = 0, maybe<int64_t> start = {}, maybe<int64_t> end = {}, exactly<int64_t> step = 1) {
    detail::call call(x);
    return call.give(tn_slice(call, x.get(), detail::dimension(dim), start.value_or(0), end.value_or(INT64_MAX), step.value));
}
inline tensor select(const tensor &x, exactly<int64_t> dim, exactly<int64_t> index) {
    detail::call call(x);
    return call.give(tn_select(call, x.get(), detail::dimension(dim), index.value));
}
inline tensor unfold(const tensor &x, exactly<int64_t> dim, exactly<int64_t> size, exactly<int64_t> step) {
    detail::call call(x);
    return call.give(tn_unfold(call, x.get(), detail::dimension(dim), size.value, step.value));
}
inline tensor contiguous(const tensor &x) {
    detail::call call(x);
    return call.give(tn_contiguous(call, x.get()));
}
inline tensor clone(const tensor &x) {
    detail::call call(x);
    return call.give(tn_clone(call, x.get()));
}
inline tensor shape_tensor(const tensor &x) {
    detail::call call(x);
    return call.give(tn_shape_tensor(call, x.get()));
}
inline tensor narrow(const tensor &x, exactly<int64_t> dim, exactly<int64_t> start, exactly<int64_t> length) {
    detail::call call(x);
    return call.give(tn_narrow(call, x.get(), detail::dimension(dim), start.value, length.value));
}
inline tensor movedim(const tensor &x, exactly<int64_t> source, exactly<int64_t> destination) {
    detail::call call(x);
    return call.give(tn_movedim(call, x.get(), detail::dimension(source), detail::dimension(destination)));
}
inline std::vector<tensor> split(const tensor &x, exactly<int64_t> size, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_split(call, x.get(), size.value, detail::dimension(dim)));
}
inline std::vector<tensor> split_with_sizes(const tensor &x, const std::vector<int64_t> &sizes, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_split_with_sizes(call, x.get(), sizes.data(), static_cast<int>(sizes.size()), detail::dimension(dim)));
}
inline std::vector<tensor> split(const tensor &x, const std::vector<int64_t> &sizes, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_split_with_sizes(call, x.get(), sizes.data(), static_cast<int>(sizes.size()), detail::dimension(dim)));
}
inline std::vector<tensor> chunk(const tensor &x, exactly<int64_t> chunks, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_chunk(call, x.get(), chunks.value, detail::dimension(dim)));
}
inline std::vector<tensor> tensor_split(const tensor &x, exactly<int64_t> sections, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_tensor_split(call, x.get(), sections.value, detail::dimension(dim)));
}
inline std::vector<tensor> tensor_split(const tensor &x, const std::vector<int64_t> &indices, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_tensor_split_at(call, x.get(), indices.data(), static_cast<int>(indices.size()), detail::dimension(dim)));
}
inline std::vector<tensor> unbind(const tensor &x, exactly<int64_t> dim = 0) {
    detail::call call(x);
    return call.give(tn_unbind(call, x.get(), detail::dimension(dim)));
}
inline std::vector<tensor> meshgrid(tensor_list vectors, text indexing = "ij") {
    detail::call call(vectors);
    return call.give(tn_meshgrid(call, vectors.in(call), vectors.count(), indexing.value));
}
inline tensor cat(tensor_list tensors, exactly<int64_t> dim = 0) {
    detail::call call(tensors);
    return call.give(tn_cat(call, tensors.in(call), tensors.count(), detail::dimension(dim)));
}
inline tensor stack(tensor_list tensors, exactly<int64_t> dim = 0) {
    detail::call call(tensors);
    return call.give(tn_stack(call, tensors.in(call), tensors.count(), detail::dimension(dim)));
}
inline tensor repeat(const tensor &x, const int_list &repeats) {
    detail::call call(x);
    return call.give(tn_repeat(call, x.get(), repeats));
}
inline tensor repeat_interleave(const tensor &x, operand repeats, exactly<int64_t> dim) {
    detail::call call(x, repeats);
    return call.give(tn_repeat_interleave(call, x.get(), repeats.in(call), detail::dimension(dim)));
}
inline tensor repeat_interleave(const tensor &x, operand repeats) {
    detail::call call(x, repeats);
    return call.give(tn_repeat_interleave(call, tn_flatten(call, x.get(), 0, -1), repeats.in(call), 0));
}
inline tensor flip(const tensor &x, const int_list &dims) {
    detail::call call(x);
    return call.give(tn_flip(call, x.get(), dims));
}
inline tensor roll(const tensor &x, const int_list &shifts, const int_list &dims = {}) {
    detail::call call(x);
    return call.give(tn_roll(call, x.get(), shifts, dims));
}
inline tensor pad(const tensor &x, const int_list &pads, text mode = "constant", exactly<double> value = 0) {
    detail::call call(x);
    return call.give(tn_pad(call, x.get(), pads, mode.value, value.value));
}
inline tensor tril(const tensor &x, exactly<int64_t> diagonal = 0) {
    detail::call call(x);
    return call.give(tn_tril(call, x.get(), diagonal.value));
}
inline tensor triu(const tensor &x, exactly<int64_t> diagonal = 0) {
    detail::call call(x);
    return call.give(tn_triu(call, x.get(), diagonal.value));
}
inline tensor index_select(const tensor &x, exactly<int64_t> dim, const tensor &index) {
    detail::call call(x, index);
    return call.give(tn_index_select(call, x.get(), detail::dimension(dim), index.get()));
}
inline tensor gather(const tensor &x, exactly<int64_t> dim, const tensor &index) {
    detail::call call(x, index);
    return call.give(tn_gather(call, x.get(), detail::dimension(dim), index.get()));
}
inline tensor scatter(const tensor &x, exactly<int64_t> dim, const tensor &index, operand source) {
    detail::call call(x, index);
    return call.give(tn_scatter(call, x.get(), detail::dimension(dim), index.get(), source.in(call)));
}
inline tensor scatter_add(const tensor &x, exactly<int64_t> dim, const tensor &index, const tensor &source) {
    detail::call call(x, index);
    return call.give(tn_scatter_add(call, x.get(), detail::dimension(dim), index.get(), source.get()));
}
inline tensor scatter_reduce(const tensor &x, exactly<int64_t> dim, const tensor &index, const tensor &source, text reduce) {
    detail::call call(x, index);
    return call.give(tn_scatter_reduce(call, x.get(), detail::dimension(dim), index.get(), source.get(), reduce.value));
}
inline tensor one_hot(const tensor &index, exactly<int64_t> classes) {
    detail::call call(index);
    return call.give(tn_one_hot(call, index.get(), classes.value));
}
inline tensor masked_fill(const tensor &x, const tensor &mask, operand value) {
    detail::call call(x, mask);
    return call.give(tn_masked_fill(call, x.get(), mask.get(), value.in(call)));
}
inline tensor masked_select(const tensor &x, const tensor &mask) {
    detail::call call(x, mask);
    return call.give(tn_masked_select(call, x.get(), mask.get()));
}
inline tensor nonzero(const tensor &x) {
    detail::call call(x);
    return call.give(tn_nonzero(call, x.get()));
}
inline tensor index_put(const tensor &x, tensor_list indices, const tensor &values, exactly<bool> accumulate = false) {
    detail::call call(x, indices);
    return call.give(tn_index_put(call, x.get(), indices.in(call), indices.count(), values.get(), accumulate.value));
}
inline tensor index_add(const tensor &x, exactly<int64_t> dim, const tensor &index, const tensor &source, exactly<double> alpha = 1) {
    detail::call call(x, index);
    return call.give(tn_index_add(call, x.get(), detail::dimension(dim), index.get(), source.get(), alpha.value));
}
inline tensor index_copy(const tensor &x, exactly<int64_t> dim, const tensor &index, const tensor &source) {
    detail::call call(x, index);
    return call.give(tn_index_copy(call, x.get(), detail::dimension(dim), index.get(), source.get()));
}
inline tensor index_fill(const tensor &x, exactly<int64_t> dim, const tensor &index, operand value) {
    detail::call call(x, index);
    return call.give(tn_index_fill(call, x.get(), detail::dimension(dim), index.get(), value.in(call)));
}
inline tensor masked_scatter(const tensor &x, const tensor &mask, const tensor &source) {
    detail::call call(x, mask);
    return call.give(tn_masked_scatter(call, x.get(), mask.get(), source.get()));
}
inline tensor take(const tensor &x, const tensor &index) {
    detail::call call(x, index);
    return call.give(tn_take(call, x.get(), index.get()));
}
inline tensor take_along_dim(const tensor &x, const tensor &indices, exactly<int64_t> dim) {
    detail::call call(x, indices);
    return call.give(tn_take_along_dim(call, x.get(), indices.get(), detail::dimension(dim)));
}
inline tensor add(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_add(call, a.in(call), b.in(call)));
}
inline tensor add(operand a, operand b, scalar alpha) {
    detail::call call(a, b);
    return call.give(tn_add(call, a.in(call), tn_mul(call, b.in(call), alpha.in(call))));
}
inline tensor sub(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_sub(call, a.in(call), b.in(call)));
}
inline tensor sub(operand a, operand b, scalar alpha) {
    detail::call call(a, b);
    return call.give(tn_sub(call, a.in(call), tn_mul(call, b.in(call), alpha.in(call))));
}
inline tensor mul(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_mul(call, a.in(call), b.in(call)));
}
inline tensor div(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_div(call, a.in(call), b.in(call)));
}
inline tensor pow(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_pow(call, a.in(call), b.in(call)));
}
inline tensor trunc_divide(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_trunc_divide(call, a.in(call), b.in(call)));
}
inline tensor fmod(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_fmod(call, a.in(call), b.in(call)));
}
inline tensor floor_divide(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_floor_divide(call, a.in(call), b.in(call)));
}
inline tensor remainder(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_remainder(call, a.in(call), b.in(call)));
}
inline tensor maximum(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_maximum(call, a.in(call), b.in(call)));
}
inline tensor max(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_maximum(call, a.get(), b.get()));
}
inline tensor minimum(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_minimum(call, a.in(call), b.in(call)));
}
inline tensor min(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_minimum(call, a.get(), b.get()));
}
inline tensor clamp(const tensor &x, operand low = {}, operand high = {}) {
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), high.in(call)));
}
inline tensor clip(const tensor &x, operand low = {}, operand high = {}) {
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), high.in(call)));
}
inline tensor clamp_min(const tensor &x, operand low) {
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), TN_NONE));
}
inline tensor clamp_max(const tensor &x, operand high) {
    detail::call call(x, high);
    return call.give(tn_clamp(call, x.get(), TN_NONE, high.in(call)));
}
inline tensor neg(const tensor &x) {
    detail::call call(x);
    return call.give(tn_neg(call, x.get()));
}
inline tensor abs(const tensor &x) {
    detail::call call(x);
    return call.give(tn_abs(call, x.get()));
}
inline tensor sign(const tensor &x) {
    detail::call call(x);
    return call.give(tn_sign(call, x.get()));
}
inline tensor floor(const tensor &x) {
    detail::call call(x);
    return call.give(tn_floor(call, x.get()));
}
inline tensor ceil(const tensor &x) {
    detail::call call(x);
    return call.give(tn_ceil(call, x.get()));
}
inline tensor trunc(const tensor &x) {
    detail::call call(x);
    return call.give(tn_trunc(call, x.get()));
}
inline tensor round(const tensor &x) {
    detail::call call(x);
    return call.give(tn_round(call, x.get()));
}
inline tensor square(const tensor &x) {
    detail::call call(x);
    return call.give(tn_square(call, x.get()));
}
inline tensor reciprocal(const tensor &x) {
    detail::call call(x);
    return call.give(tn_reciprocal(call, x.get()));
}
inline tensor sqrt(const tensor &x) {
    detail::call call(x);
    return call.give(tn_sqrt(call, x.get()));
}
inline tensor rsqrt(const tensor &x) {
    detail::call call(x);
    return call.give(tn_rsqrt(call, x.get()));
}
inline tensor exp(const tensor &x) {
    detail::call call(x);
    return call.give(tn_exp(call, x.get()));
}
inline tensor expm1(const tensor &x) {
    detail::call call(x);
    return call.give(tn_expm1(call, x.get()));
}
inline tensor log(const tensor &x) {
    detail::call call(x);
    return call.give(tn_log(call, x.get()));
}
inline tensor log1p(const tensor &x) {
    detail::call call(x);
    return call.give(tn_log1p(call, x.get()));
}
inline tensor log2(const tensor &x) {
    detail::call call(x);
    return call.give(tn_log2(call, x.get()));
}
inline tensor log10(const tensor &x) {
    detail::call call(x);
    return call.give(tn_log10(call, x.get()));
}
inline tensor erf(const tensor &x) {
    detail::call call(x);
    return call.give(tn_erf(call, x.get()));
}
inline tensor sin(const tensor &x) {
    detail::call call(x);
    return call.give(tn_sin(call, x.get()));
}
inline tensor cos(const tensor &x) {
    detail::call call(x);
    return call.give(tn_cos(call, x.get()));
}
inline tensor tan(const tensor &x) {
    detail::call call(x);
    return call.give(tn_tan(call, x.get()));
}
inline tensor asin(const tensor &x) {
    detail::call call(x);
    return call.give(tn_asin(call, x.get()));
}
inline tensor acos(const tensor &x) {
    detail::call call(x);
    return call.give(tn_acos(call, x.get()));
}
inline tensor atan(const tensor &x) {
    detail::call call(x);
    return call.give(tn_atan(call, x.get()));
}
inline tensor atan2(const tensor &y, const tensor &x) {
    detail::call call(y, x);
    return call.give(tn_atan2(call, y.get(), x.get()));
}
inline tensor sinh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_sinh(call, x.get()));
}
inline tensor cosh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_cosh(call, x.get()));
}
inline tensor tanh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_tanh(call, x.get()));
}
inline tensor asinh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_asinh(call, x.get()));
}
inline tensor acosh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_acosh(call, x.get()));
}
inline tensor atanh(const tensor &x) {
    detail::call call(x);
    return call.give(tn_atanh(call, x.get()));
}
inline tensor sigmoid(const tensor &x) {
    detail::call call(x);
    return call.give(tn_sigmoid(call, x.get()));
}
inline tensor relu(const tensor &x) {
    detail::call call(x);
    return call.give(tn_relu(call, x.get()));
}
inline tensor hardtanh(const tensor &x, exactly<double> low = -1, exactly<double> high = 1) {
    detail::call call(x);
    return call.give(tn_hardtanh(call, x.get(), low.value, high.value));
}
inline tensor leaky_relu(const tensor &x, exactly<double> negative_slope = 0.01) {
    detail::call call(x);
    return call.give(tn_leaky_relu(call, x.get(), negative_slope.value));
}
inline tensor gelu(const tensor &x, text approximate = "none") {
    detail::call call(x);
    return call.give(tn_gelu(call, x.get(), detail::is_tanh(approximate)));
}
inline tensor silu(const tensor &x) {
    detail::call call(x);
    return call.give(tn_silu(call, x.get()));
}
inline tensor mish(const tensor &x) {
    detail::call call(x);
    return call.give(tn_mish(call, x.get()));
}
inline tensor hardsigmoid(const tensor &x) {
    detail::call call(x);
    return call.give(tn_hardsigmoid(call, x.get()));
}
inline tensor hardswish(const tensor &x) {
    detail::call call(x);
    return call.give(tn_hardswish(call, x.get()));
}
inline tensor selu(const tensor &x) {
    detail::call call(x);
    return call.give(tn_selu(call, x.get()));
}
inline tensor elu(const tensor &x, exactly<double> alpha = 1) {
    detail::call call(x);
    return call.give(tn_elu(call, x.get(), alpha.value));
}
inline tensor celu(const tensor &x, exactly<double> alpha = 1) {
    detail::call call(x);
    return call.give(tn_celu(call, x.get(), alpha.value));
}
inline tensor softplus(const tensor &x, exactly<double> beta = 1, exactly<double> threshold = 20) {
    detail::call call(x);
    return call.give(tn_softplus(call, x.get(), beta.value, threshold.value));
}
inline tensor prelu(const tensor &x, const tensor &weight) {
    detail::call call(x, weight);
    return call.give(tn_prelu(call, x.get(), weight.get()));
}
inline tensor eq(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_eq(call, a.in(call), b.in(call)));
}
inline tensor ne(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_ne(call, a.in(call), b.in(call)));
}
inline tensor lt(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_lt(call, a.in(call), b.in(call)));
}
inline tensor le(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_le(call, a.in(call), b.in(call)));
}
inline tensor gt(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_gt(call, a.in(call), b.in(call)));
}
inline tensor ge(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_ge(call, a.in(call), b.in(call)));
}
inline tensor isnan(const tensor &x) {
    detail::call call(x);
    return call.give(tn_isnan(call, x.get()));
}
inline tensor isinf(const tensor &x) {
    detail::call call(x);
    return call.give(tn_isinf(call, x.get()));
}
inline tensor isfinite(const tensor &x) {
    detail::call call(x);
    return call.give(tn_isfinite(call, x.get()));
}
inline tensor isclose(operand a, operand b, exactly<double> rtol = 1e-5, exactly<double> atol = 1e-8, exactly<bool> equal_nan = false) {
    detail::call call(a, b);
    return call.give(tn_isclose(call, a.in(call), b.in(call), rtol.value, atol.value, equal_nan.value));
}
inline tensor logical_and(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_logical_and(call, a.in(call), b.in(call)));
}
inline tensor logical_or(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_logical_or(call, a.in(call), b.in(call)));
}
inline tensor logical_xor(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_logical_xor(call, a.in(call), b.in(call)));
}
inline tensor logical_not(const tensor &x) {
    detail::call call(x);
    return call.give(tn_logical_not(call, x.get()));
}
inline tensor bitwise_and(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_bitwise_and(call, a.in(call), b.in(call)));
}
inline tensor bitwise_or(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_bitwise_or(call, a.in(call), b.in(call)));
}
inline tensor bitwise_xor(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_bitwise_xor(call, a.in(call), b.in(call)));
}
inline tensor bitwise_not(const tensor &x) {
    detail::call call(x);
    return call.give(tn_bitwise_not(call, x.get()));
}
inline tensor bitwise_left_shift(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_bitwise_left_shift(call, a.in(call), b.in(call)));
}
inline tensor bitwise_right_shift(operand a, operand b) {
    detail::call call(a, b);
    return call.give(tn_bitwise_right_shift(call, a.in(call), b.in(call)));
}
inline tensor where(const tensor &condition, operand a, operand b) {
    detail::call call(condition, a);
    return call.give(tn_where(call, condition.get(), a.in(call), b.in(call)));
}
inline tensor sum(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_sum(call, x.get(), dims, keepdim.value));
}
inline tensor sum(const tensor &x, tn_dtype dtype) {
    detail::call call(x);
    return call.give(tn_to(call, tn_sum(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
inline tensor prod(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_prod(call, x.get(), dims, keepdim.value));
}
inline tensor prod(const tensor &x, tn_dtype dtype) {
    detail::call call(x);
    return call.give(tn_to(call, tn_prod(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
inline tensor cumsum(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    return call.give(tn_cumsum(call, x.get(), detail::dimension(dim)));
}
inline tensor cumprod(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    return call.give(tn_cumprod(call, x.get(), detail::dimension(dim)));
}
inline tensor mean(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_mean(call, x.get(), dims, keepdim.value));
}
inline tensor mean(const tensor &x, tn_dtype dtype) {
    detail::call call(x);
    return call.give(tn_to(call, tn_mean(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
inline tensor var(const tensor &x, const int_list &dims = {}, scalar correction = 1, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_var(call, x.get(), dims, correction.real(), keepdim.value));
}
inline tensor var(const tensor &x, exactly<bool> unbiased) {
    detail::call call(x);
    return call.give(tn_var(call, x.get(), TN_DIMS(), unbiased.value, false));
}
inline tensor std(const tensor &x, const int_list &dims = {}, scalar correction = 1, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_std(call, x.get(), dims, correction.real(), keepdim.value));
}
inline tensor std(const tensor &x, exactly<bool> unbiased) {
    detail::call call(x);
    return call.give(tn_std(call, x.get(), TN_DIMS(), unbiased.value, false));
}
inline tensor logsumexp(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_logsumexp(call, x.get(), dims, keepdim.value));
}
inline tensor any(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_any(call, x.get(), dims, keepdim.value));
}
inline tensor all(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_all(call, x.get(), dims, keepdim.value));
}
inline tensor max(const tensor &x) {
    detail::call call(x);
    return call.give(tn_max(call, x.get()));
}
inline tensor min(const tensor &x) {
    detail::call call(x);
    return call.give(tn_min(call, x.get()));
}
inline tensor amax(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_amax(call, x.get(), dims, keepdim.value));
}
inline tensor amin(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_amin(call, x.get(), dims, keepdim.value));
}
inline std::tuple<tensor, tensor> max(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline std::tuple<tensor, tensor> min(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_min_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor argmax(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_argmax(call, x.get(), detail::dimension(dim), keepdim.value));
}
inline tensor argmin(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_argmin(call, x.get(), detail::dimension(dim), keepdim.value));
}
inline tensor argmax(const tensor &x) {
    detail::call call(x);
    return call.give(tn_argmax_flat(call, x.get()));
}
inline tensor argmin(const tensor &x) {
    detail::call call(x);
    return call.give(tn_argmin_flat(call, x.get()));
}
inline std::tuple<tensor, tensor> sort(const tensor &x, exactly<int64_t> dim = -1, exactly<bool> descending = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_sort(call, x.get(), detail::dimension(dim), descending.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor argsort(const tensor &x, exactly<int64_t> dim = -1, exactly<bool> descending = false) {
    detail::call call(x);
    return call.give(tn_argsort(call, x.get(), detail::dimension(dim), descending.value));
}
inline std::tuple<tensor, tensor> topk(const tensor &x, exactly<int64_t> k, exactly<int64_t> dim = -1, exactly<bool> largest = true, exactly<bool> sorted = true) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_topk(call, x.get(), k.value, detail::dimension(dim), largest.value, sorted.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor unique(const tensor &x) {
    detail::call call(x);
    return call.give(tn_unique(call, x.get(), nullptr, nullptr));
}
inline std::tuple<tensor, tensor, tensor> unique_with_counts(const tensor &x) {
    detail::call call(x);
    tn_tensor *inverse = nullptr;
    tn_tensor *counts = nullptr;
    tn_tensor *result = tn_unique(call, x.get(), &inverse, &counts);
    return {call.give(result), call.give(inverse), call.give(counts)};
}
inline bool allclose(const tensor &a, const tensor &b, exactly<double> rtol = 1e-5, exactly<double> atol = 1e-8, exactly<bool> equal_nan = false) {
    detail::call call(a, b);
    return call.check(tn_allclose(call, a.get(), b.get(), rtol.value, atol.value, equal_nan.value));
}
inline bool equal(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.check(tn_equal(call, a.get(), b.get()));
}
inline tensor linear(const tensor &x, const tensor &weight, const tensor &bias = {}) {
    detail::call call(x, weight);
    return call.give(tn_linear(call, x.get(), weight.get(), bias.get()));
}
inline tensor embedding(const tensor &weight, const tensor &indices) {
    detail::call call(weight, indices);
    return call.give(tn_embedding(call, indices.get(), weight.get()));
}
inline tensor conv1d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) {
    detail::call call(x, weight);
    return call.give(tn_conv1d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
inline tensor conv2d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) {
    detail::call call(x, weight);
    return call.give(tn_conv2d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
inline tensor conv3d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) {
    detail::call call(x, weight);
    return call.give(tn_conv3d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
inline tensor conv_transpose1d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) {
    detail::call call(x, weight);
    return call.give(tn_conv_transpose1d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
inline tensor conv_transpose2d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) {
    detail::call call(x, weight);
    return call.give(tn_conv_transpose2d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
inline tensor conv_transpose3d(const tensor &x, const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) {
    detail::call call(x, weight);
    return call.give(tn_conv_transpose3d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
inline tensor max_pool1d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    return call.give(tn_max_pool1d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
inline std::tuple<tensor, tensor> max_pool1d_with_indices(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool1d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor max_pool2d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    return call.give(tn_max_pool2d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
inline std::tuple<tensor, tensor> max_pool2d_with_indices(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool2d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor max_pool3d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    return call.give(tn_max_pool3d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
inline std::tuple<tensor, tensor> max_pool3d_with_indices(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool3d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor avg_pool1d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) {
    detail::call call(x);
    return call.give(tn_avg_pool1d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
inline tensor avg_pool2d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) {
    detail::call call(x);
    return call.give(tn_avg_pool2d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
inline tensor avg_pool3d(const tensor &x, const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) {
    detail::call call(x);
    return call.give(tn_avg_pool3d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
inline tensor adaptive_avg_pool1d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool1d(call, x.get(), size));
}
inline tensor adaptive_avg_pool2d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool2d(call, x.get(), size));
}
inline tensor adaptive_avg_pool3d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool3d(call, x.get(), size));
}
inline tensor adaptive_max_pool1d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_max_pool1d(call, x.get(), size));
}
inline tensor adaptive_max_pool2d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_max_pool2d(call, x.get(), size));
}
inline tensor adaptive_max_pool3d(const tensor &x, const int_list &size) {
    detail::call call(x);
    return call.give(tn_adaptive_max_pool3d(call, x.get(), size));
}
inline tensor softmax(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    return call.give(tn_softmax(call, x.get(), detail::dimension(dim)));
}
inline tensor log_softmax(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    return call.give(tn_log_softmax(call, x.get(), detail::dimension(dim)));
}
inline tensor normalize(const tensor &x, exactly<double> p = 2, exactly<int64_t> dim = 1, exactly<double> eps = 1e-12) {
    detail::call call(x);
    return call.give(tn_normalize(call, x.get(), p.value, detail::dimension(dim), eps.value));
}
inline tensor layer_norm(const tensor &x, const int_list &normalized_shape, const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) {
    detail::call call(x, weight);
    return call.give(tn_layer_norm(call, x.get(), normalized_shape, weight.get(), bias.get(), eps.value));
}
inline tensor rms_norm(const tensor &x, const int_list &normalized_shape, const tensor &weight = {}, maybe<double> eps = {}) {
    detail::call call(x, weight);
    return call.give(tn_rms_norm(call, x.get(), normalized_shape, weight.get(), eps.value_or(x.dtype() == TN_F64 ? DBL_EPSILON : FLT_EPSILON)));
}
inline tensor batch_norm(const tensor &x, const tensor &weight, const tensor &bias, const tensor &running_mean, const tensor &running_var, exactly<bool> training, exactly<double> momentum, exactly<double> eps, [[maybe_unused]] bool cudnn_enabled = true) {
    detail::call call(x, weight);
    return call.give(tn_batch_norm(call, x.get(), running_mean.get(), running_var.get(), weight.get(), bias.get(), training.value, momentum.value, eps.value));
}
inline tensor group_norm(const tensor &x, exactly<int64_t> groups, const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) {
    detail::call call(x, weight);
    return call.give(tn_group_norm(call, x.get(), groups.value, weight.get(), bias.get(), eps.value));
}
inline tensor instance_norm(const tensor &x, const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) {
    detail::call call(x, weight);
    return call.give(tn_instance_norm(call, x.get(), weight.get(), bias.get(), eps.value));
}
inline tensor scaled_dot_product_attention(const tensor &query, const tensor &key, const tensor &value, const tensor &mask = {}, exactly<double> dropout_p = 0, exactly<bool> is_causal = false, maybe<double> scale = {}, exactly<bool> enable_gqa = false) {
    detail::call call(query, key);
    return call.give(tn_scaled_dot_product_attention(call, query.get(), key.get(), value.get(), mask.get(), is_causal.value, detail::attention_scale(dropout_p, scale), enable_gqa.value));
}
inline tensor interpolate(const tensor &x, const int_list &size, text mode = "nearest", exactly<bool> align_corners = false, exactly<bool> antialias = false) {
    detail::call call(x);
    return call.give(tn_interpolate(call, x.get(), size, mode.value, align_corners.value, antialias.value));
}
inline tensor interpolate_by(const tensor &x, const std::vector<double> &scale_factors, text mode = "nearest", exactly<bool> align_corners = false, exactly<bool> antialias = false) {
    detail::call call(x);
    return call.give(tn_interpolate_by(call, x.get(), scale_factors.data(), static_cast<int>(scale_factors.size()), mode.value, align_corners.value, antialias.value));
}
inline tensor grid_sample(const tensor &x, const tensor &grid, text mode = "bilinear", text padding_mode = "zeros", exactly<bool> align_corners = false) {
    detail::call call(x, grid);
    return call.give(tn_grid_sample(call, x.get(), grid.get(), mode.value, padding_mode.value, align_corners.value));
}
inline tensor nms(const tensor &boxes, const tensor &scores, exactly<double> iou_threshold) {
    detail::call call(boxes, scores);
    return call.give(tn_nms(call, boxes.get(), scores.get(), iou_threshold.value));
}
inline tensor nll_loss(const tensor &x, const tensor &target, const tensor &weight = {}, text reduction = "mean", exactly<int64_t> ignore_index = -100) {
    detail::call call(x, target);
    return call.give(tn_nll_loss(call, x.get(), target.get(), weight.get(), ignore_index.value, reduction.value));
}
inline tensor cross_entropy(const tensor &x, const tensor &target, const tensor &weight = {}, text reduction = "mean", exactly<int64_t> ignore_index = -100) {
    detail::call call(x, target);
    return call.give(tn_cross_entropy(call, x.get(), target.get(), weight.get(), ignore_index.value, reduction.value));
}
inline tensor cross_entropy_loss(const tensor &x, const tensor &target, const tensor &weight = {}, text reduction = "mean", exactly<int64_t> ignore_index = -100) {
    detail::call call(x, target);
    return call.give(tn_cross_entropy(call, x.get(), target.get(), weight.get(), ignore_index.value, reduction.value));
}
inline tensor mse_loss(const tensor &x, const tensor &target, text reduction = "mean") {
    detail::call call(x, target);
    return call.give(tn_mse_loss(call, x.get(), target.get(), reduction.value));
}
inline tensor binary_cross_entropy(const tensor &x, const tensor &target, const tensor &weight = {}, text reduction = "mean") {
    detail::call call(x, target);
    return call.give(tn_binary_cross_entropy(call, x.get(), target.get(), weight.get(), reduction.value));
}
inline tensor binary_cross_entropy_with_logits(const tensor &x, const tensor &target, const tensor &weight = {}, const tensor &pos_weight = {}, text reduction = "mean") {
    detail::call call(x, target);
    return call.give(tn_binary_cross_entropy_with_logits(call, x.get(), target.get(), weight.get(), pos_weight.get(), reduction.value));
}
inline tensor dropout(const tensor &x, exactly<double> p, exactly<bool> training) {
    detail::call call(x);
    return call.give(tn_dropout(call, x.get(), p.value, training.value));
}
inline std::tuple<tensor, tensor, tensor> lstm(const tensor &x, const tensor &h0, const tensor &c0, tensor_list params, exactly<bool> has_biases, exactly<int64_t> num_layers, exactly<double> dropout, exactly<bool> train, exactly<bool> bidirectional, exactly<bool> batch_first) {
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *cn = nullptr;
    tn_tensor *result = tn_lstm(call, x.get(), h0.get(), c0.get(), params.in(call), params.count(), has_biases.value, num_layers.value, dropout.value, train.value, bidirectional.value, batch_first.value, &hn, &cn);
    return {call.give(result), call.give(hn), call.give(cn)};
}
inline std::tuple<tensor, tensor> gru(const tensor &x, const tensor &h0, tensor_list params, exactly<bool> has_biases, exactly<int64_t> num_layers, exactly<double> dropout, exactly<bool> train, exactly<bool> bidirectional, exactly<bool> batch_first) {
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *result = tn_gru(call, x.get(), h0.get(), params.in(call), params.count(), has_biases.value, num_layers.value, dropout.value, train.value, bidirectional.value, batch_first.value, &hn);
    return {call.give(result), call.give(hn)};
}
inline tensor matmul(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_matmul(call, a.get(), b.get()));
}
inline tensor mm(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_mm(call, a.get(), b.get()));
}
inline tensor bmm(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_bmm(call, a.get(), b.get()));
}
inline tensor mv(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_mv(call, a.get(), b.get()));
}
inline tensor dot(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_dot(call, a.get(), b.get()));
}
inline tensor outer(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_outer(call, a.get(), b.get()));
}
inline tensor einsum(text equation, tensor_list operands) {
    detail::call call(operands);
    return call.give(tn_einsum(call, equation.value, operands.in(call), operands.count()));
}
inline tensor det(const tensor &x) {
    detail::call call(x);
    return call.give(tn_det(call, x.get()));
}
inline tensor linalg_det(const tensor &x) {
    detail::call call(x);
    return call.give(tn_det(call, x.get()));
}
inline tensor solve(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_solve(call, a.get(), b.get()));
}
inline tensor linalg_solve(const tensor &a, const tensor &b) {
    detail::call call(a, b);
    return call.give(tn_solve(call, a.get(), b.get()));
}
inline tensor inv(const tensor &a) {
    detail::call call(a);
    return call.give(tn_inv(call, a.get()));
}
inline tensor inverse(const tensor &a) {
    detail::call call(a);
    return call.give(tn_inv(call, a.get()));
}
inline tensor linalg_inv(const tensor &a) {
    detail::call call(a);
    return call.give(tn_inv(call, a.get()));
}
inline tensor solve_triangular(const tensor &a, const tensor &b, exactly<bool> upper, exactly<bool> left = true, exactly<bool> unitriangular = false) {
    detail::call call(a, b);
    return call.give(tn_solve_triangular(call, a.get(), b.get(), upper.value, left.value, unitriangular.value));
}
inline tensor linalg_solve_triangular(const tensor &a, const tensor &b, exactly<bool> upper, exactly<bool> left = true, exactly<bool> unitriangular = false) {
    detail::call call(a, b);
    return call.give(tn_solve_triangular(call, a.get(), b.get(), upper.value, left.value, unitriangular.value));
}
inline tensor matrix_power(const tensor &a, exactly<int64_t> n) {
    detail::call call(a);
    return call.give(tn_matrix_power(call, a.get(), n.value));
}
inline tensor linalg_matrix_power(const tensor &a, exactly<int64_t> n) {
    detail::call call(a);
    return call.give(tn_matrix_power(call, a.get(), n.value));
}
inline std::tuple<tensor, tensor> slogdet(const tensor &a) {
    detail::call call(a);
    tn_tensor *logabsdet = nullptr;
    tn_tensor *result = tn_slogdet(call, a.get(), &logabsdet);
    return {call.give(result), call.give(logabsdet)};
}
inline std::tuple<tensor, tensor> linalg_slogdet(const tensor &a) {
    detail::call call(a);
    tn_tensor *logabsdet = nullptr;
    tn_tensor *result = tn_slogdet(call, a.get(), &logabsdet);
    return {call.give(result), call.give(logabsdet)};
}
inline tensor logdet(const tensor &a) {
    detail::call call(a);
    return call.give(tn_logdet(call, a.get()));
}
inline tensor cholesky(const tensor &a, exactly<bool> upper = false) {
    detail::call call(a);
    return call.give(tn_cholesky(call, a.get(), upper.value));
}
inline tensor linalg_cholesky(const tensor &a, exactly<bool> upper = false) {
    detail::call call(a);
    return call.give(tn_cholesky(call, a.get(), upper.value));
}
inline tensor cholesky_solve(const tensor &b, const tensor &factor, exactly<bool> upper = false) {
    detail::call call(b, factor);
    return call.give(tn_cholesky_solve(call, b.get(), factor.get(), upper.value));
}
inline std::tuple<tensor, tensor> qr(const tensor &a, text mode = "reduced") {
    detail::call call(a);
    tn_tensor *r = nullptr;
    tn_tensor *result = tn_qr(call, a.get(), mode.value, &r);
    return {call.give(result), call.give(r)};
}
inline std::tuple<tensor, tensor> linalg_qr(const tensor &a, text mode = "reduced") {
    detail::call call(a);
    tn_tensor *r = nullptr;
    tn_tensor *result = tn_qr(call, a.get(), mode.value, &r);
    return {call.give(result), call.give(r)};
}
inline std::tuple<tensor, tensor> eigh(const tensor &a, text uplo = "L") {
    detail::call call(a);
    tn_tensor *eigenvectors = nullptr;
    tn_tensor *result = tn_eigh(call, a.get(), uplo.value, &eigenvectors);
    return {call.give(result), call.give(eigenvectors)};
}
inline std::tuple<tensor, tensor> linalg_eigh(const tensor &a, text uplo = "L") {
    detail::call call(a);
    tn_tensor *eigenvectors = nullptr;
    tn_tensor *result = tn_eigh(call, a.get(), uplo.value, &eigenvectors);
    return {call.give(result), call.give(eigenvectors)};
}
inline tensor eigvalsh(const tensor &a, text uplo = "L") {
    detail::call call(a);
    return call.give(tn_eigvalsh(call, a.get(), uplo.value));
}
inline tensor linalg_eigvalsh(const tensor &a, text uplo = "L") {
    detail::call call(a);
    return call.give(tn_eigvalsh(call, a.get(), uplo.value));
}
inline std::tuple<tensor, tensor, tensor> linalg_svd(const tensor &a, exactly<bool> full_matrices = true) {
    detail::call call(a);
    tn_tensor *singular_values = nullptr;
    tn_tensor *vh = nullptr;
    tn_tensor *result = tn_svd(call, a.get(), full_matrices.value, &singular_values, &vh);
    return {call.give(result), call.give(singular_values), call.give(vh)};
}
inline tensor svdvals(const tensor &a) {
    detail::call call(a);
    return call.give(tn_svdvals(call, a.get()));
}
inline tensor linalg_svdvals(const tensor &a) {
    detail::call call(a);
    return call.give(tn_svdvals(call, a.get()));
}
inline tensor pinv(const tensor &a) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, -1));
}
inline tensor linalg_pinv(const tensor &a) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, -1));
}
inline tensor pinv(const tensor &a, exactly<double> rtol) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, rtol.value));
}
inline tensor linalg_pinv(const tensor &a, exactly<double> rtol) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, rtol.value));
}
inline tensor pinverse(const tensor &a, exactly<double> rtol = 1e-15) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, rtol.value));
}
inline tensor pinv(const tensor &a, maybe<double> atol, maybe<double> rtol) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
inline tensor linalg_pinv(const tensor &a, maybe<double> atol, maybe<double> rtol) {
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
inline tensor matrix_rank(const tensor &a, exactly<double> atol = 0) {
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value, -1));
}
inline tensor linalg_matrix_rank(const tensor &a, exactly<double> atol = 0) {
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value, -1));
}
inline tensor matrix_rank(const tensor &a, maybe<double> atol, maybe<double> rtol) {
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
inline tensor linalg_matrix_rank(const tensor &a, maybe<double> atol, maybe<double> rtol) {
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
inline std::tuple<tensor, tensor, tensor, tensor> lstsq(const tensor &a, const tensor &b, maybe<double> rcond = {}) {
    detail::call call(a, b);
    tn_tensor *residuals = nullptr;
    tn_tensor *rank = nullptr;
    tn_tensor *singular_values = nullptr;
    tn_tensor *result = tn_lstsq(call, a.get(), b.get(), rcond.value_or(-1), &residuals, &rank, &singular_values);
    return {call.give(result), call.give(residuals), call.give(rank), call.give(singular_values)};
}
inline std::tuple<tensor, tensor, tensor, tensor> linalg_lstsq(const tensor &a, const tensor &b, maybe<double> rcond = {}) {
    detail::call call(a, b);
    tn_tensor *residuals = nullptr;
    tn_tensor *rank = nullptr;
    tn_tensor *singular_values = nullptr;
    tn_tensor *result = tn_lstsq(call, a.get(), b.get(), rcond.value_or(-1), &residuals, &rank, &singular_values);
    return {call.give(result), call.give(residuals), call.give(rank), call.give(singular_values)};
}
inline tensor vector_norm(const tensor &x, exactly<double> ord = 2, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_vector_norm(call, x.get(), ord.value, dims, keepdim.value));
}
inline tensor norm(const tensor &x, exactly<double> ord = 2, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_vector_norm(call, x.get(), ord.value, dims, keepdim.value));
}
inline tensor linalg_vector_norm(const tensor &x, exactly<double> ord = 2, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_vector_norm(call, x.get(), ord.value, dims, keepdim.value));
}
inline tensor matrix_norm(const tensor &a, text ord = "fro", const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(a);
    return call.give(tn_matrix_norm(call, a.get(), ord.value, dims, keepdim.value));
}
inline tensor linalg_matrix_norm(const tensor &a, text ord = "fro", const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(a);
    return call.give(tn_matrix_norm(call, a.get(), ord.value, dims, keepdim.value));
}
inline tensor cdist(const tensor &x1, const tensor &x2, exactly<double> p = 2) {
    detail::call call(x1, x2);
    return call.give(tn_cdist(call, x1.get(), x2.get(), p.value));
}
inline tensor cross(const tensor &a, const tensor &b, exactly<int64_t> dim) {
    detail::call call(a, b);
    return call.give(tn_cross(call, a.get(), b.get(), detail::dimension(dim)));
}
inline tensor linalg_cross(const tensor &a, const tensor &b, exactly<int64_t> dim = -1) {
    detail::call call(a, b);
    return call.give(tn_cross(call, a.get(), b.get(), detail::dimension(dim)));
}
inline tensor diagonal(const tensor &x, exactly<int64_t> offset = 0, exactly<int64_t> dim1 = 0, exactly<int64_t> dim2 = 1) {
    detail::call call(x);
    return call.give(tn_diagonal(call, x.get(), offset.value, detail::dimension(dim1), detail::dimension(dim2)));
}
inline tensor diag_embed(const tensor &x, exactly<int64_t> offset = 0, exactly<int64_t> dim1 = -2, exactly<int64_t> dim2 = -1) {
    detail::call call(x);
    return call.give(tn_diag_embed(call, x.get(), offset.value, detail::dimension(dim1), detail::dimension(dim2)));
}
inline tensor diag(const tensor &x, exactly<int64_t> offset = 0) {
    detail::call call(x);
    return call.give(tn_diag(call, x.get(), offset.value));
}
inline tensor trace(const tensor &x) {
    detail::call call(x);
    return call.give(tn_trace(call, x.get()));
}
inline tensor median(const tensor &x) {
    detail::call call(x);
    return call.give(tn_median(call, x.get()));
}
inline tensor nanmedian(const tensor &x) {
    detail::call call(x);
    return call.give(tn_nanmedian(call, x.get()));
}
inline std::tuple<tensor, tensor> median(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_median_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline std::tuple<tensor, tensor> nanmedian(const tensor &x, exactly<int64_t> dim, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_nanmedian_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline std::tuple<tensor, tensor> kthvalue(const tensor &x, exactly<int64_t> k, exactly<int64_t> dim = -1, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_kthvalue(call, x.get(), k.value, detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline std::tuple<tensor, tensor> mode(const tensor &x, exactly<int64_t> dim = -1, exactly<bool> keepdim = false) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_mode(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor quantile(const tensor &x, operand q, const int_list &dims = {}, exactly<bool> keepdim = false, text interpolation = "linear") {
    detail::call call(x, q);
    return call.give(tn_quantile(call, x.get(), q.in(call), dims, keepdim.value, interpolation.value));
}
inline tensor nanquantile(const tensor &x, operand q, const int_list &dims = {}, exactly<bool> keepdim = false, text interpolation = "linear") {
    detail::call call(x, q);
    return call.give(tn_nanquantile(call, x.get(), q.in(call), dims, keepdim.value, interpolation.value));
}
inline tensor nansum(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_nansum(call, x.get(), dims, keepdim.value));
}
inline tensor nanmean(const tensor &x, const int_list &dims = {}, exactly<bool> keepdim = false) {
    detail::call call(x);
    return call.give(tn_nanmean(call, x.get(), dims, keepdim.value));
}
inline tensor count_nonzero(const tensor &x, const int_list &dims = {}) {
    detail::call call(x);
    return call.give(tn_count_nonzero(call, x.get(), dims));
}
inline tensor nan_to_num(const tensor &x, exactly<double> nan = 0, maybe<double> posinf = {}, maybe<double> neginf = {}) {
    detail::call call(x);
    return call.give(tn_nan_to_num(call, x.get(), nan.value, posinf.value_or(detail::infinity), neginf.value_or(-detail::infinity)));
}
inline std::tuple<tensor, tensor> cummax(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_cummax(call, x.get(), detail::dimension(dim), &indices);
    return {call.give(result), call.give(indices)};
}
inline std::tuple<tensor, tensor> cummin(const tensor &x, exactly<int64_t> dim) {
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_cummin(call, x.get(), detail::dimension(dim), &indices);
    return {call.give(result), call.give(indices)};
}
inline tensor diff(const tensor &x, exactly<int64_t> n = 1, exactly<int64_t> dim = -1, const tensor &prepend = {}, const tensor &append = {}) {
    detail::call call(x, prepend);
    return call.give(tn_diff(call, x.get(), n.value, detail::dimension(dim), prepend.get(), append.get()));
}
inline tensor histc(const tensor &x, exactly<int64_t> bins = 100, exactly<double> min = 0, exactly<double> max = 0) {
    detail::call call(x);
    return call.give(tn_histc(call, x.get(), bins.value, min.value, max.value));
}
inline tensor bincount(const tensor &x, const tensor &weights = {}, exactly<int64_t> minlength = 0) {
    detail::call call(x, weights);
    return call.give(tn_bincount(call, x.get(), weights.get(), minlength.value));
}
inline tensor searchsorted(const tensor &sorted_sequence, operand values, exactly<bool> out_int32 = false, exactly<bool> right = false) {
    detail::call call(sorted_sequence, values);
    return call.give(tn_searchsorted(call, sorted_sequence.get(), values.in(call), out_int32.value, right.value));
}
inline tensor bucketize(const tensor &x, const tensor &boundaries, exactly<bool> out_int32 = false, exactly<bool> right = false) {
    detail::call call(x, boundaries);
    return call.give(tn_bucketize(call, x.get(), boundaries.get(), out_int32.value, right.value));
}
inline tensor cov(const tensor &x, exactly<int64_t> correction = 1, const tensor &fweights = {}, const tensor &aweights = {}) {
    detail::call call(x, fweights);
    return call.give(tn_cov(call, x.get(), correction.value, fweights.get(), aweights.get()));
}
inline tensor corrcoef(const tensor &x) {
    detail::call call(x);
    return call.give(tn_corrcoef(call, x.get()));
}
inline complex_tensor complex(const tensor &real, const tensor &imag) {
    detail::call call(real, imag);
    return complex_tensor(call.give(tn_complex(call, real.get(), imag.get())));
}
inline complex_tensor polar(const tensor &abs, const tensor &angle) {
    detail::call call(abs, angle);
    return complex_tensor(call.give(tn_polar(call, abs.get(), angle.get())));
}
inline tensor abs(const complex_tensor &z) {
    detail::call call(z);
    return call.give(tn_complex_abs(call, z.parts().get()));
}
inline tensor angle(const complex_tensor &z) {
    detail::call call(z);
    return call.give(tn_angle(call, z.parts().get()));
}
inline complex_tensor conj(const complex_tensor &z) {
    detail::call call(z);
    return complex_tensor(call.give(tn_conj(call, z.parts().get())));
}
namespace fft {
inline complex_tensor fft(const complex_tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fft(call, x.parts().get(), n.value_or(0), detail::dimension(dim), norm.value)));
}
}
namespace fft {
inline complex_tensor fft(const tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fft(call, tn_complex(call, x.get(), TN_NONE), n.value_or(0), detail::dimension(dim), norm.value)));
}
}
namespace fft {
inline complex_tensor ifft(const complex_tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_ifft(call, x.parts().get(), n.value_or(0), detail::dimension(dim), norm.value)));
}
}
namespace fft {
inline complex_tensor ifft(const tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_ifft(call, tn_complex(call, x.get(), TN_NONE), n.value_or(0), detail::dimension(dim), norm.value)));
}
}
namespace fft {
inline complex_tensor rfft(const tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_rfft(call, x.get(), n.value_or(0), detail::dimension(dim), norm.value)));
}
}
namespace fft {
inline tensor irfft(const complex_tensor &x, maybe<int64_t> n = {}, exactly<int64_t> dim = -1, text norm = {}) {
    detail::call call(x);
    return call.give(tn_irfft(call, x.parts().get(), n.value_or(0), detail::dimension(dim), norm.value));
}
}
namespace fft {
inline complex_tensor fftn(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fftn(call, x.parts().get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor fftn(const tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fftn(call, tn_complex(call, x.get(), TN_NONE), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor fft2(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = TN_DIMS(-2, -1), text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fftn(call, x.parts().get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor fft2(const tensor &x, const int_list &sizes = {}, const int_list &dims = TN_DIMS(-2, -1), text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_fftn(call, tn_complex(call, x.get(), TN_NONE), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor ifftn(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_ifftn(call, x.parts().get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor ifftn(const tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_ifftn(call, tn_complex(call, x.get(), TN_NONE), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor ifft2(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = TN_DIMS(-2, -1), text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_ifftn(call, x.parts().get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor rfftn(const tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_rfftn(call, x.get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline complex_tensor rfft2(const tensor &x, const int_list &sizes = {}, const int_list &dims = TN_DIMS(-2, -1), text norm = {}) {
    detail::call call(x);
    return complex_tensor(call.give(tn_rfftn(call, x.get(), sizes, dims, norm.value)));
}
}
namespace fft {
inline tensor irfftn(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = {}, text norm = {}) {
    detail::call call(x);
    return call.give(tn_irfftn(call, x.parts().get(), sizes, dims, norm.value));
}
}
namespace fft {
inline tensor irfft2(const complex_tensor &x, const int_list &sizes = {}, const int_list &dims = TN_DIMS(-2, -1), text norm = {}) {
    detail::call call(x);
    return call.give(tn_irfftn(call, x.parts().get(), sizes, dims, norm.value));
}
}
namespace fft {
inline tensor fftfreq(exactly<int64_t> n, exactly<double> d = 1, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_fftfreq(call, n.value, d.value, options.dtype_or())));
}
}
namespace fft {
inline tensor rfftfreq(exactly<int64_t> n, exactly<double> d = 1, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_rfftfreq(call, n.value, d.value, options.dtype_or())));
}
}
inline complex_tensor stft(const tensor &x, exactly<int64_t> n_fft, maybe<int64_t> hop_length, maybe<int64_t> win_length, const tensor &window, exactly<bool> center, text pad_mode = "reflect", exactly<bool> normalized = false, maybe<bool> onesided = {}, maybe<bool> return_complex = {}) {
    detail::call call(x, window);
    return complex_tensor(call.give(tn_stft(call, x.get(), n_fft.value, hop_length.value_or(0), win_length.value_or(0), window.get(), center.value, pad_mode.value, normalized.value, detail::is_onesided(onesided, return_complex))));
}
inline tensor istft(const complex_tensor &x, exactly<int64_t> n_fft, maybe<int64_t> hop_length = {}, maybe<int64_t> win_length = {}, const tensor &window = {}, exactly<bool> center = true, exactly<bool> normalized = false, maybe<bool> onesided = {}, maybe<int64_t> length = {}) {
    detail::call call(x, window);
    return call.give(tn_istft(call, x.parts().get(), n_fft.value, hop_length.value_or(0), win_length.value_or(0), window.get(), center.value, normalized.value, onesided.value_or(x.size(-2) != n_fft.value), length.value_or(0)));
}
inline tensor hann_window(exactly<int64_t> window_length, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_hann_window(call, window_length.value, true, options.dtype_or())));
}
inline tensor hann_window(exactly<int64_t> window_length, exactly<bool> periodic, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_hann_window(call, window_length.value, periodic.value, options.dtype_or())));
}
inline tensor hamming_window(exactly<int64_t> window_length, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_hamming_window(call, window_length.value, true, options.dtype_or())));
}
inline tensor hamming_window(exactly<int64_t> window_length, exactly<bool> periodic, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_hamming_window(call, window_length.value, periodic.value, options.dtype_or())));
}
inline tensor blackman_window(exactly<int64_t> window_length, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_blackman_window(call, window_length.value, true, options.dtype_or())));
}
inline tensor blackman_window(exactly<int64_t> window_length, exactly<bool> periodic, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_blackman_window(call, window_length.value, periodic.value, options.dtype_or())));
}
inline tensor bartlett_window(exactly<int64_t> window_length, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_bartlett_window(call, window_length.value, true, options.dtype_or())));
}
inline tensor bartlett_window(exactly<int64_t> window_length, exactly<bool> periodic, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_bartlett_window(call, window_length.value, periodic.value, options.dtype_or())));
}
inline tensor kaiser_window(exactly<int64_t> window_length, exactly<bool> periodic = true, exactly<double> beta = 12, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_kaiser_window(call, window_length.value, periodic.value, beta.value, options.dtype_or())));
}
inline tensor melscale_fbanks(exactly<int64_t> n_freqs, exactly<double> f_min, exactly<double> f_max, exactly<int64_t> n_mels, exactly<int64_t> sample_rate, text norm = {}, text mel_scale = "htk") {
    detail::call call;
    return call.give(tn_melscale_fbanks(call, n_freqs.value, f_min.value, f_max.value, n_mels.value, sample_rate.value, norm.value, mel_scale.value));
}
inline tensor empty(const int_list &shape, const tensor_options &options = {}) {
    detail::call call;
    return call.give(options.finish(call, tn_empty(call, options.dtype_or(), shape)));
}
inline tensor detach(const tensor &t) {
    detail::call call(t);
    return call.give(tn_detach(call, t.get()));
}

} // namespace tn

#endif
