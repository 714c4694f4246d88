#include "tools/peers/training/models.h"

#include <stdio.h>
#include <string.h>

enum { TOKENS = 256, WIDTH = 128, HEAD_SIZE = 32, LSTM_WIDTH = 256 };

static tn_tensor *take(parameters *p, tn_dims shape, double centre, bool learns) {
    if (p->next == tn_map_count(p->map)) {
        char name[16];
        snprintf(name, sizeof name, "%d", p->next);
        tn_scope *s = p->owner;
        tn_tensor *t = tn_uniform_(s, tn_empty(s, TN_F32, shape), centre - 0.05, centre + 0.05);
        tn_map_set(s, p->map, name, learns ? tn_require_grad(s, t) : t);
    }
    return tn_map_tensor(p->map, p->next++);
}

static tn_tensor *weight(parameters *p, tn_dims shape) { return take(p, shape, 0, true); }

static tn_tensor *linear(tn_scope *s, parameters *p, tn_tensor *x, int64_t outputs) {
    tn_tensor *matrix = weight(p, TN_DIMS(outputs, tn_size(x, -1)));
    return tn_linear(s, x, matrix, weight(p, TN_DIMS(outputs)));
}

static tn_tensor *convolve(tn_scope *s, parameters *p, tn_tensor *x, int64_t outputs, int64_t side,
                           int64_t stride, bool has_bias) {
    tn_tensor *filters = weight(p, TN_DIMS(outputs, tn_size(x, 1), side, side));
    tn_tensor *bias = has_bias ? weight(p, TN_DIMS(outputs)) : TN_NONE;
    return tn_conv2d(s, x, filters, bias, TN_DIMS(stride), TN_DIMS(side / 2), TN_DIMS(), 1);
}

static tn_tensor *mlp(tn_scope *s, parameters *p, tn_tensor *x) {
    return linear(s, p, tn_relu(s, linear(s, p, tn_flatten(s, x, 1, -1), 256)), 10);
}

static tn_tensor *cnn(tn_scope *s, parameters *p, tn_tensor *x) {
    for (int64_t channels = 16; channels <= 32; channels *= 2) {
        x = tn_relu(s, convolve(s, p, x, channels, 3, 1, true));
        x = tn_max_pool2d(s, x, TN_DIMS(2), TN_DIMS(), TN_DIMS(), TN_DIMS(), false, NULL);
    }
    return linear(s, p, tn_flatten(s, x, 1, -1), 10);
}

static tn_tensor *normalized_convolution(tn_scope *s, parameters *p, tn_tensor *x, int64_t outputs,
                                         int64_t side, int64_t stride) {
    x = convolve(s, p, x, outputs, side, stride, false);
    tn_tensor *mean = take(p, TN_DIMS(outputs), 0, false);
    tn_tensor *variance = take(p, TN_DIMS(outputs), 1, false);
    tn_tensor *gain = take(p, TN_DIMS(outputs), 1, true);
    return tn_batch_norm(s, x, mean, variance, gain, weight(p, TN_DIMS(outputs)), true, 0.1, 1e-5);
}

static tn_tensor *residual_block(tn_scope *s, parameters *p, tn_tensor *x, int64_t channels) {
    const int64_t stride = channels / tn_size(x, 1);
    tn_tensor *y = tn_relu(s, normalized_convolution(s, p, x, channels, 3, stride));
    y = normalized_convolution(s, p, y, channels, 3, 1);
    if (stride > 1) x = normalized_convolution(s, p, x, channels, 1, stride);
    return tn_relu(s, tn_add(s, y, x));
}

static tn_tensor *classify(tn_scope *s, parameters *p, tn_tensor *x, int64_t classes) {
    return linear(s, p, tn_flatten(s, tn_adaptive_avg_pool2d(s, x, TN_DIMS(1)), 1, -1), classes);
}

static tn_tensor *resnet(tn_scope *s, parameters *p, tn_tensor *x) {
    x = tn_relu(s, normalized_convolution(s, p, x, 32, 3, 1));
    for (int64_t channels = 32; channels <= 128; channels *= 2)
        x = residual_block(s, p, x, channels);
    return classify(s, p, x, 10);
}

static tn_tensor *resnet18(tn_scope *s, parameters *p, tn_tensor *x) {
    x = tn_relu(s, normalized_convolution(s, p, x, 64, 7, 2));
    x = tn_max_pool2d(s, x, TN_DIMS(3), TN_DIMS(2), TN_DIMS(1), TN_DIMS(), false, NULL);
    for (int64_t channels = 64; channels <= 512; channels *= 2)
        x = residual_block(s, p, residual_block(s, p, x, channels), channels);
    return classify(s, p, x, 1000);
}

static tn_tensor *layer_norm(tn_scope *s, parameters *p, tn_tensor *x) {
    const tn_dims width = TN_DIMS(tn_size(x, -1));
    tn_tensor *gain = take(p, width, 1, true);
    return tn_layer_norm(s, x, width, gain, weight(p, width), 1e-5);
}

static tn_tensor *attention(tn_scope *s, parameters *p, tn_tensor *x) {
    const int64_t width = tn_size(x, -1);
    const tn_dims split = TN_DIMS(tn_size(x, 0), tn_size(x, 1), 3, width / HEAD_SIZE, HEAD_SIZE);
    tn_tensor *all = tn_view(s, linear(s, p, x, 3 * width), split), *parts[3];
    for (int i = 0; i < 3; i++) parts[i] = tn_transpose(s, tn_select(s, all, 2, i), 1, 2);
    tn_tensor *y =
        tn_scaled_dot_product_attention(s, parts[0], parts[1], parts[2], TN_NONE, true, 0, false);
    return linear(s, p, tn_flatten(s, tn_transpose(s, y, 1, 2), 2, 3), width);
}

static tn_tensor *decoder(tn_scope *s, parameters *p, tn_tensor *x, int64_t width, int blocks,
                          double dropout) {
    x = tn_embedding(s, x, weight(p, TN_DIMS(TOKENS, width)));
    x = tn_add(s, x, weight(p, TN_DIMS(tn_size(x, 1), width)));
    for (int i = 0; i < blocks; i++) {
        x = tn_add(s, x, tn_dropout(s, attention(s, p, layer_norm(s, p, x)), dropout, true));
        tn_tensor *wide = tn_gelu(s, linear(s, p, layer_norm(s, p, x), 4 * width), NULL);
        x = tn_add(s, x, tn_dropout(s, linear(s, p, wide, width), dropout, true));
    }
    return tn_flatten(s, linear(s, p, layer_norm(s, p, x), TOKENS), 0, 1);
}

static tn_tensor *transformer(tn_scope *s, parameters *p, tn_tensor *x) {
    return decoder(s, p, x, WIDTH, 2, 0);
}

static tn_tensor *transformer6(tn_scope *s, parameters *p, tn_tensor *x) {
    return decoder(s, p, x, 384, 6, 0.1);
}

static tn_tensor *lstm(tn_scope *s, parameters *p, tn_tensor *x) {
    tn_tensor *inputs[5] = {tn_embedding(s, x, weight(p, TN_DIMS(TOKENS, WIDTH)))}, *outputs[3];
    inputs[1] = weight(p, TN_DIMS(4 * LSTM_WIDTH, WIDTH));
    inputs[2] = weight(p, TN_DIMS(4 * LSTM_WIDTH, LSTM_WIDTH));
    for (int i = 3; i < 5; i++) inputs[i] = weight(p, TN_DIMS(4 * LSTM_WIDTH));
    tn_call(s, tn_op_find("recurrent"), inputs, 5, NULL, 0, outputs, 3);
    return tn_flatten(s, linear(s, p, outputs[0], TOKENS), 0, 1);
}

const model *model_named(const char *name) {
    static const model models[] = {
        {"mlp", mlp, 4, {128, 1, 28, 28}, false, 10},
        {"cnn", cnn, 4, {128, 1, 28, 28}, false, 10},
        {"resnet", resnet, 4, {32, 3, 32, 32}, false, 10},
        {"transformer", transformer, 2, {16, 64}, true, TOKENS},
        {"lstm", lstm, 2, {32, 32}, true, TOKENS},
        {"resnet18", resnet18, 4, {32, 3, 224, 224}, false, 1000},
        {"transformer6", transformer6, 2, {32, 128}, true, TOKENS},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++)
        if (strcmp(models[i].name, name) == 0) return &models[i];
    return NULL;
}
