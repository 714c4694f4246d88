/* Copying blocks of channels-last pixels from and to images in any layout. */
#include "backends/simd/conv/planes.h"

void planes_lay_out(planes *view, const tn_operand *operand, scratch *memory) {
    *view = (planes){.data = operand->data,
                     .channels = operand->shape.size[1],
                     .pixels = 1,
                     .batch_stride = operand->strides[0],
                     .channel_stride = operand->shape.size[1] == 1 ? 1 : operand->strides[1]};
    view->pixel_stride = view->channels;
    for (int d = operand->shape.rank - 1; d >= 2; d--) {
        if (operand->shape.size[d] == 1) continue;
        if (view->pixels == 1) view->pixel_stride = operand->strides[d];
        view->staged |= operand->strides[d] != mul_sat(view->pixels, view->pixel_stride);
        view->pixels = mul_sat(view->pixels, operand->shape.size[d]);
    }
    if (!view->staged) return;
    view->data = scratch_take(memory, numel(operand));
    view->channel_stride = 1;
    view->pixel_stride = view->channels;
    view->batch_stride = mul_sat(view->pixels, view->channels);
}

void planes_fill(const planes *view, const tn_job *job, const tn_operand *operand) {
    if (!view->staged) return;
    int64_t strides[TN_MAX_RANK];
    dense_strides(strides, &operand->shape, channels_last(operand->shape.rank - 2));
    copy_strided(job, &operand->shape, sizeof(float), view->data, strides, operand->data,
                 operand->strides);
}

void planes_read(const planes *view, float *rows, int64_t width, int64_t first, int64_t count,
                 int64_t channel, int64_t channels) {
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t pixel = (first + done) % view->pixels;
        run = min(count - done, view->pixels - pixel);
        copy_matrix(rows + done * width, width,
                    planes_at(view, (first + done) / view->pixels, channel, pixel),
                    view->pixel_stride, view->channel_stride, run, channels, width);
    }
}

void planes_write(const planes *view, const float *rows, int64_t batch, int64_t channel,
                  int64_t channels) {
    float *out = planes_at(view, batch, channel, 0);
    if (view->channel_stride == 1) {
        copy_matrix(out, view->pixel_stride, rows, channels, 1, view->pixels, channels, channels);
    } else {
        simd.isa.transpose(out, view->channel_stride, rows, channels, view->pixels, channels);
    }
}
