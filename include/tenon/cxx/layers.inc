/* Written by "make update-docs" from the C headers and packaging/cxx-forms.txt. */
Module group(text name = {}) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_module_new(call, parent.get(), name.value)));
}
tensor register_parameter(text name, const tensor &t) const {
    const Module &module = *this;
    detail::call call(t);
    return call.give(tn_module_register_parameter(call, module.get(), name.value, t.get()));
}
tensor register_buffer(text name, const tensor &t) const {
    const Module &module = *this;
    detail::call call(t);
    return call.give(tn_module_register_buffer(call, module.get(), name.value, t.get()));
}
Module child(text path) const {
    const Module &module = *this;
    detail::call call;
    return Module(call.check(tn_module_child(call, module.get(), path.value)));
}
tensor at(text path) const {
    const Module &module = *this;
    detail::call call;
    return call.give(tn_module_tensor(call, module.get(), path.value));
}
tensor_map parameters() const {
    const Module &module = *this;
    detail::call call;
    return tensor_map(call.check(tn_module_parameters(call, module.get())));
}
tensor_map named_parameters() const {
    const Module &module = *this;
    detail::call call;
    return tensor_map(call.check(tn_module_parameters(call, module.get())));
}
tensor_map state_dict() const {
    const Module &module = *this;
    detail::call call;
    return tensor_map(call.check(tn_module_state_dict(call, module.get())));
}
void load_state_dict(const tensor_map &saved, exactly<bool> strict = true) const {
    const Module &module = *this;
    detail::call call;
    call.check(tn_module_load_state_dict(call, module.get(), saved.get(), strict.value));
}
void train(exactly<bool> training = true) const {
    const Module &module = *this;
    detail::call call;
    call.check(tn_module_train(call, module.get(), training.value));
}
void eval() const {
    const Module &module = *this;
    detail::call call;
    call.check(tn_module_train(call, module.get(), false));
}
bool is_training() const {
    const Module &module = *this;
    detail::call call;
    return call.check(tn_module_is_training(call, module.get()));
}
void to(const tensor_options &how) const {
    const Module &module = *this;
    detail::call call;
    call.check(tn_module_to(call, module.get(), how.dtype_or(), how.device_name()));
}
tensor forward(const tensor &x) const {
    const Module &layer = *this;
    detail::call call(x);
    return call.give(tn_forward(call, layer.get(), x.get()));
}
Module linear(text name, exactly<int64_t> in_features, exactly<int64_t> out_features, exactly<bool> bias = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_linear_new(call, parent.get(), name.value, in_features.value, out_features.value, bias.value)));
}
Module embedding(text name, exactly<int64_t> num_embeddings, exactly<int64_t> embedding_dim, maybe<int64_t> padding_idx = {}) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_embedding_new(call, parent.get(), name.value, num_embeddings.value, embedding_dim.value, padding_idx.value_or(TN_NO_PADDING_IDX))));
}
Module dropout(text name, exactly<double> p = 0.5) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_dropout_new(call, parent.get(), name.value, p.value)));
}
Module conv1d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv1d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, dilation, groups.value, bias.value)));
}
Module conv2d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv2d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, dilation, groups.value, bias.value)));
}
Module conv3d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &dilation = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv3d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, dilation, groups.value, bias.value)));
}
Module conv_transpose1d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true, const int_list &dilation = {}) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv_transpose1d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, output_padding, groups.value, bias.value, dilation)));
}
Module conv_transpose2d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true, const int_list &dilation = {}) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv_transpose2d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, output_padding, groups.value, bias.value, dilation)));
}
Module conv_transpose3d(text name, exactly<int64_t> in_channels, exactly<int64_t> out_channels, const int_list &kernel_size, const int_list &stride = {}, const int_list &padding = {}, const int_list &output_padding = {}, exactly<int64_t> groups = 1, exactly<bool> bias = true, const int_list &dilation = {}) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_conv_transpose3d_new(call, parent.get(), name.value, in_channels.value, out_channels.value, kernel_size, stride, padding, output_padding, groups.value, bias.value, dilation)));
}
Module batch_norm(text name, exactly<int64_t> num_features, exactly<double> eps = 1e-5, exactly<double> momentum = 0.1, exactly<bool> affine = true, exactly<bool> track_running_stats = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_batch_norm_new(call, parent.get(), name.value, num_features.value, eps.value, momentum.value, affine.value, track_running_stats.value)));
}
Module instance_norm(text name, exactly<int64_t> num_features, exactly<double> eps = 1e-5, exactly<bool> affine = false) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_instance_norm_new(call, parent.get(), name.value, num_features.value, eps.value, affine.value)));
}
Module group_norm(text name, exactly<int64_t> num_groups, exactly<int64_t> num_channels, exactly<double> eps = 1e-5, exactly<bool> affine = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_group_norm_new(call, parent.get(), name.value, num_groups.value, num_channels.value, eps.value, affine.value)));
}
Module layer_norm(text name, const int_list &normalized_shape, exactly<double> eps = 1e-5, exactly<bool> elementwise_affine = true, exactly<bool> bias = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_layer_norm_new(call, parent.get(), name.value, normalized_shape, eps.value, elementwise_affine.value, bias.value)));
}
Module rms_norm(text name, const int_list &normalized_shape, maybe<double> eps = {}, exactly<bool> elementwise_affine = true) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_rms_norm_new(call, parent.get(), name.value, normalized_shape, eps.value_or(-1), elementwise_affine.value)));
}
Module multihead_attention(text name, exactly<int64_t> embed_dim, exactly<int64_t> num_heads, exactly<double> dropout = 0, exactly<bool> bias = true, exactly<int64_t> kdim = 0, exactly<int64_t> vdim = 0, exactly<bool> batch_first = false) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_multihead_attention_new(call, parent.get(), name.value, embed_dim.value, num_heads.value, dropout.value, bias.value, kdim.value, vdim.value, batch_first.value)));
}
tensor attend(const tensor &query, const tensor &key, const tensor &value, const tensor &key_padding_mask = {}, const tensor &attn_mask = {}, exactly<bool> is_causal = false) const {
    const Module &layer = *this;
    detail::call call(query, key);
    return call.give(tn_multihead_attention_forward(call, layer.get(), query.get(), key.get(), value.get(), key_padding_mask.get(), nullptr, attn_mask.get(), true, is_causal.value));
}
std::tuple<tensor, tensor> attend_with_weights(const tensor &query, const tensor &key, const tensor &value, const tensor &key_padding_mask = {}, const tensor &attn_mask = {}, exactly<bool> average_attn_weights = true, exactly<bool> is_causal = false) const {
    const Module &layer = *this;
    detail::call call(query, key);
    tn_tensor *weights = nullptr;
    tn_tensor *result = tn_multihead_attention_forward(call, layer.get(), query.get(), key.get(), value.get(), key_padding_mask.get(), &weights, attn_mask.get(), average_attn_weights.value, is_causal.value);
    return {call.give(result), call.give(weights)};
}
Module lstm(text name, exactly<int64_t> input_size, exactly<int64_t> hidden_size, exactly<int64_t> num_layers = 1, exactly<bool> bias = true, exactly<bool> batch_first = false, exactly<double> dropout = 0, exactly<bool> bidirectional = false) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_lstm_new(call, parent.get(), name.value, input_size.value, hidden_size.value, num_layers.value, bias.value, batch_first.value, dropout.value, bidirectional.value)));
}
Module gru(text name, exactly<int64_t> input_size, exactly<int64_t> hidden_size, exactly<int64_t> num_layers = 1, exactly<bool> bias = true, exactly<bool> batch_first = false, exactly<double> dropout = 0, exactly<bool> bidirectional = false) const {
    const Module &parent = *this;
    detail::call call;
    return Module(call.check(tn_gru_new(call, parent.get(), name.value, input_size.value, hidden_size.value, num_layers.value, bias.value, batch_first.value, dropout.value, bidirectional.value)));
}
std::tuple<tensor, tensor, tensor> lstm_forward(const tensor &x, const tensor &h0 = {}, const tensor &c0 = {}) const {
    const Module &layer = *this;
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *cn = nullptr;
    tn_tensor *result = tn_lstm_forward(call, layer.get(), x.get(), h0.get(), c0.get(), &hn, &cn);
    return {call.give(result), call.give(hn), call.give(cn)};
}
std::tuple<tensor, tensor> gru_forward(const tensor &x, const tensor &h0 = {}) const {
    const Module &layer = *this;
    detail::call call(x, h0);
    tn_tensor *hn = nullptr;
    tn_tensor *result = tn_gru_forward(call, layer.get(), x.get(), h0.get(), &hn);
    return {call.give(result), call.give(hn)};
}
