/* Written by "make update-docs" from the C headers and packaging/cxx-forms.txt. */
tensor new_zeros(const int_list &shape, const tensor_options &options = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(options.finish(call, tn_to(call, tn_zeros(call, options.dtype_or(x.dtype()), shape), TN_DTYPE_DEFAULT, tn_device_of(x.get()))));
}
tensor new_ones(const int_list &shape, const tensor_options &options = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(options.finish(call, tn_to(call, tn_ones(call, options.dtype_or(x.dtype()), shape), TN_DTYPE_DEFAULT, tn_device_of(x.get()))));
}
tensor arange_tensors(const tensor &end, const tensor &step) const {
    const tensor &start = *this;
    detail::call call(start, end);
    return call.give(tn_arange_tensors(call, start.get(), end.get(), step.get()));
}
tensor multinomial(exactly<int64_t> count, exactly<bool> replacement = false) const {
    const tensor &weights = *this;
    detail::call call(weights);
    return call.give(tn_multinomial(call, weights.get(), count.value, replacement.value));
}
const tensor &zero_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_zero_(call, x.get()));
    return x;
}
const tensor &uniform_(exactly<double> low = 0, exactly<double> high = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_uniform_(call, x.get(), low.value, high.value));
    return x;
}
const tensor &normal_(exactly<double> mean = 0, exactly<double> std = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_normal_(call, x.get(), mean.value, std.value));
    return x;
}
tensor view(const int_list &shape) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_view(call, x.get(), shape));
}
tensor view_as(const tensor &other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    return call.give(tn_view(call, x.get(), other.sizes()));
}
tensor reshape(const int_list &shape) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_reshape(call, x.get(), shape));
}
tensor reshape_as(const tensor &other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    return call.give(tn_reshape(call, x.get(), other.sizes()));
}
tensor flatten(exactly<int64_t> start_dim = 0, exactly<int64_t> end_dim = -1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_flatten(call, x.get(), detail::dimension(start_dim), detail::dimension(end_dim)));
}
tensor transpose(exactly<int64_t> dim0, exactly<int64_t> dim1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_transpose(call, x.get(), detail::dimension(dim0), detail::dimension(dim1)));
}
tensor swapaxes(exactly<int64_t> dim0, exactly<int64_t> dim1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_transpose(call, x.get(), detail::dimension(dim0), detail::dimension(dim1)));
}
tensor mT() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_transpose(call, x.get(), -2, -1));
}
tensor permute(const int_list &dims) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_permute(call, x.get(), dims));
}
tensor squeeze(const int_list &dims = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_squeeze(call, x.get(), dims));
}
tensor unsqueeze(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_unsqueeze(call, x.get(), detail::dimension(dim)));
}
tensor expand(const int_list &shape) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_expand(call, x.get(), shape));
}
tensor expand_as(const tensor &other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    return call.give(tn_expand(call, x.get(), other.sizes()));
}
tensor slice(exactly<int64_t> dim = 0, maybe<int64_t> start = {}, maybe<int64_t> end = {}, exactly<int64_t> step = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_slice(call, x.get(), detail::dimension(dim), start.value_or(0), end.value_or(INT64_MAX), step.value));
}
tensor select(exactly<int64_t> dim, exactly<int64_t> index) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_select(call, x.get(), detail::dimension(dim), index.value));
}
tensor unfold(exactly<int64_t> dim, exactly<int64_t> size, exactly<int64_t> step) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_unfold(call, x.get(), detail::dimension(dim), size.value, step.value));
}
tensor contiguous() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_contiguous(call, x.get()));
}
tensor clone() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_clone(call, x.get()));
}
tensor to(const tensor_options &how) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, x.get(), how.dtype_or(), how.device_name()));
}
tensor to(text device, tn_dtype dtype) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, x.get(), dtype, device.value));
}
tensor to(const tensor &other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    return call.give(tn_to(call, x.get(), other.dtype(), tn_device_of(other.get())));
}
tensor type_as(const tensor &other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    return call.give(tn_to(call, x.get(), other.dtype(), tn_device_of(other.get())));
}
tensor cpu() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, x.get(), TN_DTYPE_DEFAULT, kCPU));
}
tensor cuda() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, x.get(), TN_DTYPE_DEFAULT, kCUDA));
}
const tensor &copy_(operand source) const {
    const tensor &x = *this;
    detail::call call(x, source);
    call.check(tn_copy_(call, x.get(), source.in(call)));
    return x;
}
tensor shape_tensor() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_shape_tensor(call, x.get()));
}
tensor narrow(exactly<int64_t> dim, exactly<int64_t> start, exactly<int64_t> length) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_narrow(call, x.get(), detail::dimension(dim), start.value, length.value));
}
tensor movedim(exactly<int64_t> source, exactly<int64_t> destination) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_movedim(call, x.get(), detail::dimension(source), detail::dimension(destination)));
}
std::vector<tensor> split(exactly<int64_t> size, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_split(call, x.get(), size.value, detail::dimension(dim)));
}
std::vector<tensor> split_with_sizes(const std::vector<int64_t> &sizes, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_split_with_sizes(call, x.get(), sizes.data(), static_cast<int>(sizes.size()), detail::dimension(dim)));
}
std::vector<tensor> split(const std::vector<int64_t> &sizes, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_split_with_sizes(call, x.get(), sizes.data(), static_cast<int>(sizes.size()), detail::dimension(dim)));
}
std::vector<tensor> chunk(exactly<int64_t> chunks, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_chunk(call, x.get(), chunks.value, detail::dimension(dim)));
}
std::vector<tensor> tensor_split(exactly<int64_t> sections, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_tensor_split(call, x.get(), sections.value, detail::dimension(dim)));
}
std::vector<tensor> tensor_split(const std::vector<int64_t> &indices, exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_tensor_split_at(call, x.get(), indices.data(), static_cast<int>(indices.size()), detail::dimension(dim)));
}
std::vector<tensor> unbind(exactly<int64_t> dim = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_unbind(call, x.get(), detail::dimension(dim)));
}
const tensor &squeeze_(const int_list &dims = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_squeeze_(call, x.get(), dims));
    return x;
}
const tensor &unsqueeze_(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_unsqueeze_(call, x.get(), detail::dimension(dim)));
    return x;
}
const tensor &transpose_(exactly<int64_t> dim0, exactly<int64_t> dim1) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_transpose_(call, x.get(), detail::dimension(dim0), detail::dimension(dim1)));
    return x;
}
tensor repeat(const int_list &repeats) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_repeat(call, x.get(), repeats));
}
tensor repeat_interleave(operand repeats, exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x, repeats);
    return call.give(tn_repeat_interleave(call, x.get(), repeats.in(call), detail::dimension(dim)));
}
tensor repeat_interleave(operand repeats) const {
    const tensor &x = *this;
    detail::call call(x, repeats);
    return call.give(tn_repeat_interleave(call, tn_flatten(call, x.get(), 0, -1), repeats.in(call), 0));
}
tensor flip(const int_list &dims) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_flip(call, x.get(), dims));
}
tensor roll(const int_list &shifts, const int_list &dims = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_roll(call, x.get(), shifts, dims));
}
tensor pad(const int_list &pads, text mode = "constant", exactly<double> value = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_pad(call, x.get(), pads, mode.value, value.value));
}
tensor tril(exactly<int64_t> diagonal = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_tril(call, x.get(), diagonal.value));
}
tensor triu(exactly<int64_t> diagonal = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_triu(call, x.get(), diagonal.value));
}
tensor index_select(exactly<int64_t> dim, const tensor &index) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_index_select(call, x.get(), detail::dimension(dim), index.get()));
}
tensor gather(exactly<int64_t> dim, const tensor &index) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_gather(call, x.get(), detail::dimension(dim), index.get()));
}
tensor scatter(exactly<int64_t> dim, const tensor &index, operand source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_scatter(call, x.get(), detail::dimension(dim), index.get(), source.in(call)));
}
tensor scatter_add(exactly<int64_t> dim, const tensor &index, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_scatter_add(call, x.get(), detail::dimension(dim), index.get(), source.get()));
}
tensor scatter_reduce(exactly<int64_t> dim, const tensor &index, const tensor &source, text reduce) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_scatter_reduce(call, x.get(), detail::dimension(dim), index.get(), source.get(), reduce.value));
}
tensor one_hot(exactly<int64_t> classes) const {
    const tensor &index = *this;
    detail::call call(index);
    return call.give(tn_one_hot(call, index.get(), classes.value));
}
tensor masked_fill(const tensor &mask, operand value) const {
    const tensor &x = *this;
    detail::call call(x, mask);
    return call.give(tn_masked_fill(call, x.get(), mask.get(), value.in(call)));
}
tensor masked_select(const tensor &mask) const {
    const tensor &x = *this;
    detail::call call(x, mask);
    return call.give(tn_masked_select(call, x.get(), mask.get()));
}
tensor nonzero() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_nonzero(call, x.get()));
}
const tensor &scatter_(exactly<int64_t> dim, const tensor &index, operand source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    call.check(tn_scatter_(call, x.get(), detail::dimension(dim), index.get(), source.in(call)));
    return x;
}
const tensor &scatter_add_(exactly<int64_t> dim, const tensor &index, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    call.check(tn_scatter_add_(call, x.get(), detail::dimension(dim), index.get(), source.get()));
    return x;
}
const tensor &masked_fill_(const tensor &mask, operand value) const {
    const tensor &x = *this;
    detail::call call(x, mask);
    call.check(tn_masked_fill_(call, x.get(), mask.get(), value.in(call)));
    return x;
}
const tensor &tril_(exactly<int64_t> diagonal = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_tril_(call, x.get(), diagonal.value));
    return x;
}
const tensor &triu_(exactly<int64_t> diagonal = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_triu_(call, x.get(), diagonal.value));
    return x;
}
tensor index_put(tensor_list indices, const tensor &values, exactly<bool> accumulate = false) const {
    const tensor &x = *this;
    detail::call call(x, indices);
    return call.give(tn_index_put(call, x.get(), indices.in(call), indices.count(), values.get(), accumulate.value));
}
tensor index_add(exactly<int64_t> dim, const tensor &index, const tensor &source, exactly<double> alpha = 1) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_index_add(call, x.get(), detail::dimension(dim), index.get(), source.get(), alpha.value));
}
tensor index_copy(exactly<int64_t> dim, const tensor &index, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_index_copy(call, x.get(), detail::dimension(dim), index.get(), source.get()));
}
tensor index_fill(exactly<int64_t> dim, const tensor &index, operand value) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_index_fill(call, x.get(), detail::dimension(dim), index.get(), value.in(call)));
}
tensor masked_scatter(const tensor &mask, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, mask);
    return call.give(tn_masked_scatter(call, x.get(), mask.get(), source.get()));
}
tensor take(const tensor &index) const {
    const tensor &x = *this;
    detail::call call(x, index);
    return call.give(tn_take(call, x.get(), index.get()));
}
tensor take_along_dim(const tensor &indices, exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x, indices);
    return call.give(tn_take_along_dim(call, x.get(), indices.get(), detail::dimension(dim)));
}
const tensor &index_put_(tensor_list indices, const tensor &values, exactly<bool> accumulate) const {
    const tensor &x = *this;
    detail::call call(x, indices);
    call.check(tn_index_put_(call, x.get(), indices.in(call), indices.count(), values.get(), accumulate.value));
    return x;
}
const tensor &index_add_(exactly<int64_t> dim, const tensor &index, const tensor &source, exactly<double> alpha = 1) const {
    const tensor &x = *this;
    detail::call call(x, index);
    call.check(tn_index_add_(call, x.get(), detail::dimension(dim), index.get(), source.get(), alpha.value));
    return x;
}
const tensor &index_copy_(exactly<int64_t> dim, const tensor &index, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, index);
    call.check(tn_index_copy_(call, x.get(), detail::dimension(dim), index.get(), source.get()));
    return x;
}
const tensor &index_fill_(exactly<int64_t> dim, const tensor &index, operand value) const {
    const tensor &x = *this;
    detail::call call(x, index);
    call.check(tn_index_fill_(call, x.get(), detail::dimension(dim), index.get(), value.in(call)));
    return x;
}
const tensor &masked_scatter_(const tensor &mask, const tensor &source) const {
    const tensor &x = *this;
    detail::call call(x, mask);
    call.check(tn_masked_scatter_(call, x.get(), mask.get(), source.get()));
    return x;
}
tensor add(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_add(call, a.get(), b.in(call)));
}
tensor add(operand b, scalar alpha) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_add(call, a.get(), tn_mul(call, b.in(call), alpha.in(call))));
}
tensor sub(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_sub(call, a.get(), b.in(call)));
}
tensor sub(operand b, scalar alpha) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_sub(call, a.get(), tn_mul(call, b.in(call), alpha.in(call))));
}
tensor mul(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_mul(call, a.get(), b.in(call)));
}
tensor div(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_div(call, a.get(), b.in(call)));
}
tensor pow(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_pow(call, a.get(), b.in(call)));
}
tensor trunc_divide(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_trunc_divide(call, a.get(), b.in(call)));
}
tensor fmod(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_fmod(call, a.get(), b.in(call)));
}
tensor floor_divide(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_floor_divide(call, a.get(), b.in(call)));
}
tensor remainder(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_remainder(call, a.get(), b.in(call)));
}
tensor maximum(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_maximum(call, a.get(), b.in(call)));
}
tensor max(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_maximum(call, a.get(), b.get()));
}
tensor minimum(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_minimum(call, a.get(), b.in(call)));
}
tensor min(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_minimum(call, a.get(), b.get()));
}
tensor clamp(operand low = {}, operand high = {}) const {
    const tensor &x = *this;
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), high.in(call)));
}
tensor clip(operand low = {}, operand high = {}) const {
    const tensor &x = *this;
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), high.in(call)));
}
tensor clamp_min(operand low) const {
    const tensor &x = *this;
    detail::call call(x, low);
    return call.give(tn_clamp(call, x.get(), low.in(call), TN_NONE));
}
tensor clamp_max(operand high) const {
    const tensor &x = *this;
    detail::call call(x, high);
    return call.give(tn_clamp(call, x.get(), TN_NONE, high.in(call)));
}
tensor neg() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_neg(call, x.get()));
}
tensor abs() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_abs(call, x.get()));
}
tensor sign() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sign(call, x.get()));
}
tensor floor() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_floor(call, x.get()));
}
tensor ceil() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_ceil(call, x.get()));
}
tensor trunc() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_trunc(call, x.get()));
}
tensor round() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_round(call, x.get()));
}
tensor square() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_square(call, x.get()));
}
tensor reciprocal() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_reciprocal(call, x.get()));
}
tensor sqrt() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sqrt(call, x.get()));
}
tensor rsqrt() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_rsqrt(call, x.get()));
}
tensor exp() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_exp(call, x.get()));
}
tensor expm1() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_expm1(call, x.get()));
}
tensor log() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_log(call, x.get()));
}
tensor log1p() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_log1p(call, x.get()));
}
tensor log2() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_log2(call, x.get()));
}
tensor log10() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_log10(call, x.get()));
}
tensor erf() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_erf(call, x.get()));
}
tensor sin() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sin(call, x.get()));
}
tensor cos() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_cos(call, x.get()));
}
tensor tan() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_tan(call, x.get()));
}
tensor asin() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_asin(call, x.get()));
}
tensor acos() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_acos(call, x.get()));
}
tensor atan() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_atan(call, x.get()));
}
tensor atan2(const tensor &x) const {
    const tensor &y = *this;
    detail::call call(y, x);
    return call.give(tn_atan2(call, y.get(), x.get()));
}
tensor sinh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sinh(call, x.get()));
}
tensor cosh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_cosh(call, x.get()));
}
tensor tanh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_tanh(call, x.get()));
}
tensor asinh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_asinh(call, x.get()));
}
tensor acosh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_acosh(call, x.get()));
}
tensor atanh() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_atanh(call, x.get()));
}
tensor sigmoid() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sigmoid(call, x.get()));
}
tensor relu() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_relu(call, x.get()));
}
tensor hardtanh(exactly<double> low = -1, exactly<double> high = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_hardtanh(call, x.get(), low.value, high.value));
}
tensor leaky_relu(exactly<double> negative_slope = 0.01) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_leaky_relu(call, x.get(), negative_slope.value));
}
tensor gelu(text approximate = "none") const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_gelu(call, x.get(), detail::is_tanh(approximate)));
}
tensor silu() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_silu(call, x.get()));
}
tensor mish() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_mish(call, x.get()));
}
tensor hardsigmoid() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_hardsigmoid(call, x.get()));
}
tensor hardswish() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_hardswish(call, x.get()));
}
tensor selu() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_selu(call, x.get()));
}
tensor elu(exactly<double> alpha = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_elu(call, x.get(), alpha.value));
}
tensor celu(exactly<double> alpha = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_celu(call, x.get(), alpha.value));
}
tensor softplus(exactly<double> beta = 1, exactly<double> threshold = 20) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_softplus(call, x.get(), beta.value, threshold.value));
}
tensor prelu(const tensor &weight) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_prelu(call, x.get(), weight.get()));
}
tensor eq(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_eq(call, a.get(), b.in(call)));
}
tensor ne(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_ne(call, a.get(), b.in(call)));
}
tensor lt(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_lt(call, a.get(), b.in(call)));
}
tensor le(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_le(call, a.get(), b.in(call)));
}
tensor gt(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_gt(call, a.get(), b.in(call)));
}
tensor ge(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_ge(call, a.get(), b.in(call)));
}
tensor isnan() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_isnan(call, x.get()));
}
tensor isinf() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_isinf(call, x.get()));
}
tensor isfinite() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_isfinite(call, x.get()));
}
tensor isclose(operand b, exactly<double> rtol = 1e-5, exactly<double> atol = 1e-8, exactly<bool> equal_nan = false) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_isclose(call, a.get(), b.in(call), rtol.value, atol.value, equal_nan.value));
}
tensor logical_and(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_logical_and(call, a.get(), b.in(call)));
}
tensor logical_or(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_logical_or(call, a.get(), b.in(call)));
}
tensor logical_xor(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_logical_xor(call, a.get(), b.in(call)));
}
tensor logical_not() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_logical_not(call, x.get()));
}
tensor bitwise_and(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bitwise_and(call, a.get(), b.in(call)));
}
tensor bitwise_or(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bitwise_or(call, a.get(), b.in(call)));
}
tensor bitwise_xor(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bitwise_xor(call, a.get(), b.in(call)));
}
tensor bitwise_not() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_bitwise_not(call, x.get()));
}
tensor bitwise_left_shift(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bitwise_left_shift(call, a.get(), b.in(call)));
}
tensor bitwise_right_shift(operand b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bitwise_right_shift(call, a.get(), b.in(call)));
}
tensor where(const tensor &condition, operand b) const {
    const tensor &a = *this;
    detail::call call(a, condition);
    return call.give(tn_where(call, condition.get(), a.get(), b.in(call)));
}
const tensor &add_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_add_(call, x.get(), other.in(call)));
    return x;
}
const tensor &add_(operand other, scalar alpha) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_add_(call, x.get(), tn_mul(call, other.in(call), alpha.in(call))));
    return x;
}
const tensor &sub_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_sub_(call, x.get(), other.in(call)));
    return x;
}
const tensor &sub_(operand other, scalar alpha) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_sub_(call, x.get(), tn_mul(call, other.in(call), alpha.in(call))));
    return x;
}
const tensor &mul_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_mul_(call, x.get(), other.in(call)));
    return x;
}
const tensor &div_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_div_(call, x.get(), other.in(call)));
    return x;
}
const tensor &pow_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_pow_(call, x.get(), other.in(call)));
    return x;
}
const tensor &fmod_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_fmod_(call, x.get(), other.in(call)));
    return x;
}
const tensor &floor_divide_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_floor_divide_(call, x.get(), other.in(call)));
    return x;
}
const tensor &remainder_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_remainder_(call, x.get(), other.in(call)));
    return x;
}
const tensor &bitwise_and_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_bitwise_and_(call, x.get(), other.in(call)));
    return x;
}
const tensor &bitwise_or_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_bitwise_or_(call, x.get(), other.in(call)));
    return x;
}
const tensor &bitwise_xor_(operand other) const {
    const tensor &x = *this;
    detail::call call(x, other);
    call.check(tn_bitwise_xor_(call, x.get(), other.in(call)));
    return x;
}
const tensor &clamp_(operand low = {}, operand high = {}) const {
    const tensor &x = *this;
    detail::call call(x, low);
    call.check(tn_clamp_(call, x.get(), low.in(call), high.in(call)));
    return x;
}
const tensor &clamp_min_(operand low) const {
    const tensor &x = *this;
    detail::call call(x, low);
    call.check(tn_clamp_(call, x.get(), low.in(call), TN_NONE));
    return x;
}
const tensor &clamp_max_(operand high) const {
    const tensor &x = *this;
    detail::call call(x, high);
    call.check(tn_clamp_(call, x.get(), TN_NONE, high.in(call)));
    return x;
}
const tensor &neg_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_neg_(call, x.get()));
    return x;
}
const tensor &abs_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_abs_(call, x.get()));
    return x;
}
const tensor &floor_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_floor_(call, x.get()));
    return x;
}
const tensor &ceil_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_ceil_(call, x.get()));
    return x;
}
const tensor &trunc_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_trunc_(call, x.get()));
    return x;
}
const tensor &round_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_round_(call, x.get()));
    return x;
}
const tensor &reciprocal_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_reciprocal_(call, x.get()));
    return x;
}
const tensor &sqrt_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_sqrt_(call, x.get()));
    return x;
}
const tensor &rsqrt_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_rsqrt_(call, x.get()));
    return x;
}
const tensor &exp_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_exp_(call, x.get()));
    return x;
}
const tensor &log_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_log_(call, x.get()));
    return x;
}
const tensor &sin_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_sin_(call, x.get()));
    return x;
}
const tensor &cos_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_cos_(call, x.get()));
    return x;
}
const tensor &tanh_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_tanh_(call, x.get()));
    return x;
}
const tensor &sigmoid_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_sigmoid_(call, x.get()));
    return x;
}
const tensor &relu_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_relu_(call, x.get()));
    return x;
}
const tensor &silu_() const {
    const tensor &x = *this;
    detail::call call(x);
    call.check(tn_silu_(call, x.get()));
    return x;
}
tensor sum(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_sum(call, x.get(), dims, keepdim.value));
}
tensor sum(tn_dtype dtype) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, tn_sum(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
tensor prod(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_prod(call, x.get(), dims, keepdim.value));
}
tensor prod(tn_dtype dtype) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, tn_prod(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
tensor cumsum(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_cumsum(call, x.get(), detail::dimension(dim)));
}
tensor cumprod(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_cumprod(call, x.get(), detail::dimension(dim)));
}
tensor mean(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_mean(call, x.get(), dims, keepdim.value));
}
tensor mean(tn_dtype dtype) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_to(call, tn_mean(call, tn_to(call, x.get(), dtype, nullptr), TN_DIMS(), false), dtype, nullptr));
}
tensor var(const int_list &dims = {}, scalar correction = 1, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_var(call, x.get(), dims, correction.real(), keepdim.value));
}
tensor var(exactly<bool> unbiased) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_var(call, x.get(), TN_DIMS(), unbiased.value, false));
}
tensor std(const int_list &dims = {}, scalar correction = 1, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_std(call, x.get(), dims, correction.real(), keepdim.value));
}
tensor std(exactly<bool> unbiased) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_std(call, x.get(), TN_DIMS(), unbiased.value, false));
}
tensor logsumexp(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_logsumexp(call, x.get(), dims, keepdim.value));
}
tensor any(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_any(call, x.get(), dims, keepdim.value));
}
tensor all(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_all(call, x.get(), dims, keepdim.value));
}
tensor max() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_max(call, x.get()));
}
tensor min() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_min(call, x.get()));
}
tensor amax(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_amax(call, x.get(), dims, keepdim.value));
}
tensor amin(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_amin(call, x.get(), dims, keepdim.value));
}
std::tuple<tensor, tensor> max(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
std::tuple<tensor, tensor> min(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_min_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor argmax(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_argmax(call, x.get(), detail::dimension(dim), keepdim.value));
}
tensor argmin(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_argmin(call, x.get(), detail::dimension(dim), keepdim.value));
}
tensor argmax() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_argmax_flat(call, x.get()));
}
tensor argmin() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_argmin_flat(call, x.get()));
}
std::tuple<tensor, tensor> sort(exactly<int64_t> dim = -1, exactly<bool> descending = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_sort(call, x.get(), detail::dimension(dim), descending.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor argsort(exactly<int64_t> dim = -1, exactly<bool> descending = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_argsort(call, x.get(), detail::dimension(dim), descending.value));
}
std::tuple<tensor, tensor> topk(exactly<int64_t> k, exactly<int64_t> dim = -1, exactly<bool> largest = true, exactly<bool> sorted = true) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_topk(call, x.get(), k.value, detail::dimension(dim), largest.value, sorted.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor unique() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_unique(call, x.get(), nullptr, nullptr));
}
std::tuple<tensor, tensor, tensor> unique_with_counts() const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *inverse = nullptr;
    tn_tensor *counts = nullptr;
    tn_tensor *result = tn_unique(call, x.get(), &inverse, &counts);
    return {call.give(result), call.give(inverse), call.give(counts)};
}
bool allclose(const tensor &b, exactly<double> rtol = 1e-5, exactly<double> atol = 1e-8, exactly<bool> equal_nan = false) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.check(tn_allclose(call, a.get(), b.get(), rtol.value, atol.value, equal_nan.value));
}
bool equal(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.check(tn_equal(call, a.get(), b.get()));
}
tensor linear(const tensor &weight, const tensor &bias = {}) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_linear(call, x.get(), weight.get(), bias.get()));
}
tensor conv1d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv1d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
tensor conv2d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv2d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
tensor conv3d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv3d(call, x.get(), weight.get(), bias.get(), stride, padding, dilation, groups.value));
}
tensor conv_transpose1d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv_transpose1d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
tensor conv_transpose2d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv_transpose2d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
tensor conv_transpose3d(const tensor &weight, const tensor &bias = {}, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, const int_list &dilation = {}) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_conv_transpose3d(call, x.get(), weight.get(), bias.get(), stride, padding, output_padding, groups.value, dilation));
}
tensor max_pool1d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_max_pool1d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
std::tuple<tensor, tensor> max_pool1d_with_indices(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool1d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor max_pool2d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_max_pool2d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
std::tuple<tensor, tensor> max_pool2d_with_indices(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool2d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor max_pool3d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_max_pool3d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, nullptr));
}
std::tuple<tensor, tensor> max_pool3d_with_indices(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<bool> ceil_mode = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_max_pool3d(call, x.get(), kernel, stride, padding, dilation, ceil_mode.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor avg_pool1d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_avg_pool1d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
tensor avg_pool2d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_avg_pool2d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
tensor avg_pool3d(const int_list &kernel, const int_list &stride = {}, const int_list &padding = {}, exactly<bool> ceil_mode = false, exactly<bool> count_include_pad = true) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_avg_pool3d(call, x.get(), kernel, stride, padding, ceil_mode.value, count_include_pad.value));
}
tensor adaptive_avg_pool1d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool1d(call, x.get(), size));
}
tensor adaptive_avg_pool2d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool2d(call, x.get(), size));
}
tensor adaptive_avg_pool3d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_avg_pool3d(call, x.get(), size));
}
tensor adaptive_max_pool1d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_max_pool1d(call, x.get(), size));
}
tensor adaptive_max_pool2d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_max_pool2d(call, x.get(), size));
}
tensor adaptive_max_pool3d(const int_list &size) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_adaptive_max_pool3d(call, x.get(), size));
}
tensor softmax(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_softmax(call, x.get(), detail::dimension(dim)));
}
tensor log_softmax(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_log_softmax(call, x.get(), detail::dimension(dim)));
}
tensor normalize(exactly<double> p = 2, exactly<int64_t> dim = 1, exactly<double> eps = 1e-12) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_normalize(call, x.get(), p.value, detail::dimension(dim), eps.value));
}
tensor layer_norm(const int_list &normalized_shape, const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_layer_norm(call, x.get(), normalized_shape, weight.get(), bias.get(), eps.value));
}
tensor rms_norm(const int_list &normalized_shape, const tensor &weight = {}, maybe<double> eps = {}) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_rms_norm(call, x.get(), normalized_shape, weight.get(), eps.value_or(x.dtype() == TN_F64 ? DBL_EPSILON : FLT_EPSILON)));
}
tensor batch_norm(const tensor &weight, const tensor &bias, const tensor &running_mean, const tensor &running_var, exactly<bool> training, exactly<double> momentum, exactly<double> eps, [[maybe_unused]] bool cudnn_enabled = true) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_batch_norm(call, x.get(), running_mean.get(), running_var.get(), weight.get(), bias.get(), training.value, momentum.value, eps.value));
}
tensor group_norm(exactly<int64_t> groups, const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_group_norm(call, x.get(), groups.value, weight.get(), bias.get(), eps.value));
}
tensor instance_norm(const tensor &weight = {}, const tensor &bias = {}, exactly<double> eps = 1e-5) const {
    const tensor &x = *this;
    detail::call call(x, weight);
    return call.give(tn_instance_norm(call, x.get(), weight.get(), bias.get(), eps.value));
}
tensor scaled_dot_product_attention(const tensor &key, const tensor &value, const tensor &mask = {}, exactly<double> dropout_p = 0, exactly<bool> is_causal = false, maybe<double> scale = {}, exactly<bool> enable_gqa = false) const {
    const tensor &query = *this;
    detail::call call(query, key);
    return call.give(tn_scaled_dot_product_attention(call, query.get(), key.get(), value.get(), mask.get(), is_causal.value, detail::attention_scale(dropout_p, scale), enable_gqa.value));
}
tensor interpolate(const int_list &size, text mode = "nearest", exactly<bool> align_corners = false, exactly<bool> antialias = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_interpolate(call, x.get(), size, mode.value, align_corners.value, antialias.value));
}
tensor interpolate_by(const std::vector<double> &scale_factors, text mode = "nearest", exactly<bool> align_corners = false, exactly<bool> antialias = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_interpolate_by(call, x.get(), scale_factors.data(), static_cast<int>(scale_factors.size()), mode.value, align_corners.value, antialias.value));
}
tensor grid_sample(const tensor &grid, text mode = "bilinear", text padding_mode = "zeros", exactly<bool> align_corners = false) const {
    const tensor &x = *this;
    detail::call call(x, grid);
    return call.give(tn_grid_sample(call, x.get(), grid.get(), mode.value, padding_mode.value, align_corners.value));
}
tensor nms(const tensor &scores, exactly<double> iou_threshold) const {
    const tensor &boxes = *this;
    detail::call call(boxes, scores);
    return call.give(tn_nms(call, boxes.get(), scores.get(), iou_threshold.value));
}
tensor nll_loss(const tensor &target, const tensor &weight = {}, text reduction = "mean", exactly<int64_t> ignore_index = -100) const {
    const tensor &x = *this;
    detail::call call(x, target);
    return call.give(tn_nll_loss(call, x.get(), target.get(), weight.get(), ignore_index.value, reduction.value));
}
tensor cross_entropy(const tensor &target, const tensor &weight = {}, text reduction = "mean", exactly<int64_t> ignore_index = -100) const {
    const tensor &x = *this;
    detail::call call(x, target);
    return call.give(tn_cross_entropy(call, x.get(), target.get(), weight.get(), ignore_index.value, reduction.value));
}
tensor mse_loss(const tensor &target, text reduction = "mean") const {
    const tensor &x = *this;
    detail::call call(x, target);
    return call.give(tn_mse_loss(call, x.get(), target.get(), reduction.value));
}
tensor binary_cross_entropy(const tensor &target, const tensor &weight = {}, text reduction = "mean") const {
    const tensor &x = *this;
    detail::call call(x, target);
    return call.give(tn_binary_cross_entropy(call, x.get(), target.get(), weight.get(), reduction.value));
}
tensor binary_cross_entropy_with_logits(const tensor &target, const tensor &weight = {}, const tensor &pos_weight = {}, text reduction = "mean") const {
    const tensor &x = *this;
    detail::call call(x, target);
    return call.give(tn_binary_cross_entropy_with_logits(call, x.get(), target.get(), weight.get(), pos_weight.get(), reduction.value));
}
tensor dropout(exactly<double> p, exactly<bool> training) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_dropout(call, x.get(), p.value, training.value));
}
std::tuple<tensor, tensor, tensor> lstm(const tensor &h0, const tensor &c0, tensor_list params, exactly<bool> has_biases, exactly<int64_t> num_layers, exactly<double> dropout, exactly<bool> train, exactly<bool> bidirectional, exactly<bool> batch_first) const {
    const tensor &x = *this;
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *cn = nullptr;
    tn_tensor *result = tn_lstm(call, x.get(), h0.get(), c0.get(), params.in(call), params.count(), has_biases.value, num_layers.value, dropout.value, train.value, bidirectional.value, batch_first.value, &hn, &cn);
    return {call.give(result), call.give(hn), call.give(cn)};
}
std::tuple<tensor, tensor> gru(const tensor &h0, tensor_list params, exactly<bool> has_biases, exactly<int64_t> num_layers, exactly<double> dropout, exactly<bool> train, exactly<bool> bidirectional, exactly<bool> batch_first) const {
    const tensor &x = *this;
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *result = tn_gru(call, x.get(), h0.get(), params.in(call), params.count(), has_biases.value, num_layers.value, dropout.value, train.value, bidirectional.value, batch_first.value, &hn);
    return {call.give(result), call.give(hn)};
}
tensor matmul(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_matmul(call, a.get(), b.get()));
}
tensor mm(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_mm(call, a.get(), b.get()));
}
tensor bmm(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_bmm(call, a.get(), b.get()));
}
tensor mv(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_mv(call, a.get(), b.get()));
}
tensor dot(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_dot(call, a.get(), b.get()));
}
tensor outer(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_outer(call, a.get(), b.get()));
}
tensor det() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_det(call, x.get()));
}
tensor solve(const tensor &b) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_solve(call, a.get(), b.get()));
}
tensor inv() const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_inv(call, a.get()));
}
tensor inverse() const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_inv(call, a.get()));
}
tensor solve_triangular(const tensor &b, exactly<bool> upper, exactly<bool> left = true, exactly<bool> unitriangular = false) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_solve_triangular(call, a.get(), b.get(), upper.value, left.value, unitriangular.value));
}
tensor matrix_power(exactly<int64_t> n) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_matrix_power(call, a.get(), n.value));
}
std::tuple<tensor, tensor> slogdet() const {
    const tensor &a = *this;
    detail::call call(a);
    tn_tensor *logabsdet = nullptr;
    tn_tensor *result = tn_slogdet(call, a.get(), &logabsdet);
    return {call.give(result), call.give(logabsdet)};
}
tensor logdet() const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_logdet(call, a.get()));
}
tensor cholesky(exactly<bool> upper = false) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_cholesky(call, a.get(), upper.value));
}
tensor cholesky_solve(const tensor &factor, exactly<bool> upper = false) const {
    const tensor &b = *this;
    detail::call call(b, factor);
    return call.give(tn_cholesky_solve(call, b.get(), factor.get(), upper.value));
}
std::tuple<tensor, tensor> qr(text mode = "reduced") const {
    const tensor &a = *this;
    detail::call call(a);
    tn_tensor *r = nullptr;
    tn_tensor *result = tn_qr(call, a.get(), mode.value, &r);
    return {call.give(result), call.give(r)};
}
std::tuple<tensor, tensor> eigh(text uplo = "L") const {
    const tensor &a = *this;
    detail::call call(a);
    tn_tensor *eigenvectors = nullptr;
    tn_tensor *result = tn_eigh(call, a.get(), uplo.value, &eigenvectors);
    return {call.give(result), call.give(eigenvectors)};
}
tensor eigvalsh(text uplo = "L") const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_eigvalsh(call, a.get(), uplo.value));
}
tensor svdvals() const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_svdvals(call, a.get()));
}
tensor pinv() const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, -1));
}
tensor pinv(exactly<double> rtol) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, rtol.value));
}
tensor pinverse(exactly<double> rtol = 1e-15) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), 0, rtol.value));
}
tensor pinv(maybe<double> atol, maybe<double> rtol) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_pinv(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
tensor matrix_rank(exactly<double> atol = 0) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value, -1));
}
tensor matrix_rank(maybe<double> atol, maybe<double> rtol) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_matrix_rank(call, a.get(), atol.value_or(0), rtol.value_or(-1)));
}
std::tuple<tensor, tensor, tensor, tensor> lstsq(const tensor &b, maybe<double> rcond = {}) const {
    const tensor &a = *this;
    detail::call call(a, b);
    tn_tensor *residuals = nullptr;
    tn_tensor *rank = nullptr;
    tn_tensor *singular_values = nullptr;
    tn_tensor *result = tn_lstsq(call, a.get(), b.get(), rcond.value_or(-1), &residuals, &rank, &singular_values);
    return {call.give(result), call.give(residuals), call.give(rank), call.give(singular_values)};
}
tensor vector_norm(exactly<double> ord = 2, const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_vector_norm(call, x.get(), ord.value, dims, keepdim.value));
}
tensor norm(exactly<double> ord = 2, const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_vector_norm(call, x.get(), ord.value, dims, keepdim.value));
}
tensor matrix_norm(text ord = "fro", const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &a = *this;
    detail::call call(a);
    return call.give(tn_matrix_norm(call, a.get(), ord.value, dims, keepdim.value));
}
tensor cdist(const tensor &x2, exactly<double> p = 2) const {
    const tensor &x1 = *this;
    detail::call call(x1, x2);
    return call.give(tn_cdist(call, x1.get(), x2.get(), p.value));
}
tensor cross(const tensor &b, exactly<int64_t> dim) const {
    const tensor &a = *this;
    detail::call call(a, b);
    return call.give(tn_cross(call, a.get(), b.get(), detail::dimension(dim)));
}
tensor diagonal(exactly<int64_t> offset = 0, exactly<int64_t> dim1 = 0, exactly<int64_t> dim2 = 1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_diagonal(call, x.get(), offset.value, detail::dimension(dim1), detail::dimension(dim2)));
}
tensor diag_embed(exactly<int64_t> offset = 0, exactly<int64_t> dim1 = -2, exactly<int64_t> dim2 = -1) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_diag_embed(call, x.get(), offset.value, detail::dimension(dim1), detail::dimension(dim2)));
}
tensor diag(exactly<int64_t> offset = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_diag(call, x.get(), offset.value));
}
tensor trace() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_trace(call, x.get()));
}
tensor median() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_median(call, x.get()));
}
tensor nanmedian() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_nanmedian(call, x.get()));
}
std::tuple<tensor, tensor> median(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_median_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
std::tuple<tensor, tensor> nanmedian(exactly<int64_t> dim, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_nanmedian_dim(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
std::tuple<tensor, tensor> kthvalue(exactly<int64_t> k, exactly<int64_t> dim = -1, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_kthvalue(call, x.get(), k.value, detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
std::tuple<tensor, tensor> mode(exactly<int64_t> dim = -1, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_mode(call, x.get(), detail::dimension(dim), keepdim.value, &indices);
    return {call.give(result), call.give(indices)};
}
tensor quantile(operand q, const int_list &dims = {}, exactly<bool> keepdim = false, text interpolation = "linear") const {
    const tensor &x = *this;
    detail::call call(x, q);
    return call.give(tn_quantile(call, x.get(), q.in(call), dims, keepdim.value, interpolation.value));
}
tensor nanquantile(operand q, const int_list &dims = {}, exactly<bool> keepdim = false, text interpolation = "linear") const {
    const tensor &x = *this;
    detail::call call(x, q);
    return call.give(tn_nanquantile(call, x.get(), q.in(call), dims, keepdim.value, interpolation.value));
}
tensor nansum(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_nansum(call, x.get(), dims, keepdim.value));
}
tensor nanmean(const int_list &dims = {}, exactly<bool> keepdim = false) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_nanmean(call, x.get(), dims, keepdim.value));
}
tensor count_nonzero(const int_list &dims = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_count_nonzero(call, x.get(), dims));
}
tensor nan_to_num(exactly<double> nan = 0, maybe<double> posinf = {}, maybe<double> neginf = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_nan_to_num(call, x.get(), nan.value, posinf.value_or(detail::infinity), neginf.value_or(-detail::infinity)));
}
std::tuple<tensor, tensor> cummax(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_cummax(call, x.get(), detail::dimension(dim), &indices);
    return {call.give(result), call.give(indices)};
}
std::tuple<tensor, tensor> cummin(exactly<int64_t> dim) const {
    const tensor &x = *this;
    detail::call call(x);
    tn_tensor *indices = nullptr;
    tn_tensor *result = tn_cummin(call, x.get(), detail::dimension(dim), &indices);
    return {call.give(result), call.give(indices)};
}
tensor diff(exactly<int64_t> n = 1, exactly<int64_t> dim = -1, const tensor &prepend = {}, const tensor &append = {}) const {
    const tensor &x = *this;
    detail::call call(x, prepend);
    return call.give(tn_diff(call, x.get(), n.value, detail::dimension(dim), prepend.get(), append.get()));
}
tensor histc(exactly<int64_t> bins = 100, exactly<double> min = 0, exactly<double> max = 0) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_histc(call, x.get(), bins.value, min.value, max.value));
}
tensor bincount(const tensor &weights = {}, exactly<int64_t> minlength = 0) const {
    const tensor &x = *this;
    detail::call call(x, weights);
    return call.give(tn_bincount(call, x.get(), weights.get(), minlength.value));
}
tensor searchsorted(operand values, exactly<bool> out_int32 = false, exactly<bool> right = false) const {
    const tensor &sorted_sequence = *this;
    detail::call call(sorted_sequence, values);
    return call.give(tn_searchsorted(call, sorted_sequence.get(), values.in(call), out_int32.value, right.value));
}
tensor bucketize(const tensor &boundaries, exactly<bool> out_int32 = false, exactly<bool> right = false) const {
    const tensor &x = *this;
    detail::call call(x, boundaries);
    return call.give(tn_bucketize(call, x.get(), boundaries.get(), out_int32.value, right.value));
}
tensor cov(exactly<int64_t> correction = 1, const tensor &fweights = {}, const tensor &aweights = {}) const {
    const tensor &x = *this;
    detail::call call(x, fweights);
    return call.give(tn_cov(call, x.get(), correction.value, fweights.get(), aweights.get()));
}
tensor corrcoef() const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(tn_corrcoef(call, x.get()));
}
tensor new_empty(const int_list &shape, const tensor_options &options = {}) const {
    const tensor &x = *this;
    detail::call call(x);
    return call.give(options.finish(call, tn_to(call, tn_empty(call, options.dtype_or(x.dtype()), shape), TN_DTYPE_DEFAULT, tn_device_of(x.get()))));
}
tensor detach() const {
    const tensor &t = *this;
    detail::call call(t);
    return call.give(tn_detach(call, t.get()));
}
tensor data() const {
    const tensor &t = *this;
    detail::call call(t);
    return call.give(tn_detach(call, t.get()));
}
tensor grad() const {
    const tensor &leaf = *this;
    detail::call call(leaf);
    return call.give(tn_grad(call, leaf.get()));
}
