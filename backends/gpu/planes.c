/* Pictures in either layout, and copies between the two. */
#include "backends/gpu/planes.h"

planes dense_planes(tn_dtype dtype, int64_t images, int64_t channels, int64_t pixels,
                    bool channels_last) {
    return (planes){.dtype = dtype,
                    .images = images,
                    .channels = channels,
                    .pixels = pixels,
                    .strides = {.image = images ? (int32_t)(channels * pixels) : 0,
                                .channel = channels_last ? 1 : (int32_t)pixels,
                                .pixel = channels_last ? (int32_t)channels : 1}};
}

bool is_channels_last(const tn_operand *x) {
    if (x->shape.size[1] == 1 || x->strides[1] == 0) return false;
    for (int d = 2; d < x->shape.rank; d++)
        if (x->shape.size[d] > 1 && x->strides[d] < x->strides[1]) return false;
    return true;
}

bool planes_describe(const tn_operand *x, planes *p) {
    const int64_t *size = x->shape.size;
    *p = dense_planes(x->dtype, count_of(x) ? size[0] : 0, size[1],
                      size_between(&x->shape, 2, x->shape.rank), is_channels_last(x));
    p->memory = memory_of(x);
    if (count_of(x) == 0) return true;
    if (size[0] > 1) p->strides.image = (int32_t)x->strides[0];
    if (size[1] > 1) p->strides.channel = (int32_t)x->strides[1];
    int64_t inside = 1;
    for (int d = x->shape.rank - 1; d >= 2; inside *= size[d--]) {
        if (size[d] == 1) continue;
        if (inside == 1) p->strides.pixel = (int32_t)x->strides[d];
        if (x->strides[d] != inside * p->strides.pixel) return false;
    }
    return true;
}

planes planes_of(gpu_stages *st, const tn_operand *x) {
    planes p;
    if (planes_describe(x, &p)) return p;
    const tn_operand copy = take_picture(st, x->dtype, &x->shape, is_channels_last(x));
    stage_copy(st, &copy, x);
    planes_describe(&copy, &p);
    return p;
}

bool same_planes(const planes *a, const planes *b) {
    return a->unfolding.taps.size == b->unfolding.taps.size && a->dtype == b->dtype &&
           a->images == b->images && a->channels == b->channels && a->pixels == b->pixels &&
           (a->images == 1 || a->strides.image == b->strides.image) &&
           (a->channels == 1 || a->strides.channel == b->strides.channel) &&
           (a->pixels == 1 || a->strides.pixel == b->strides.pixel);
}

/* The part of `p` that has this shape. */
static tn_operand operand_in(const planes *p, const tn_dims *shape) {
    tn_operand x = {.size = sizeof x,
                    .dtype = p->dtype,
                    .buffer = p->memory.buffer,
                    .offset = p->memory.offset,
                    .shape = *shape,
                    .strides = {p->strides.image, p->strides.channel}};
    for (int d = 2; d < shape->rank; d++)
        x.strides[d] = p->strides.pixel * size_between(shape, d + 1, shape->rank);
    return x;
}

planes planes_as(gpu_stages *st, const tn_operand *x, planes wanted) {
    planes own;
    if ((planes_describe(x, &own) && same_planes(&own, &wanted)) || planes_bytes(&wanted) == 0) {
        wanted.memory = memory_of(x);
        return wanted;
    }
    wanted.memory = take_scratch(st, planes_bytes(&wanted));
    if (wanted.images == own.images && wanted.channels == own.channels &&
        !wanted.unfolding.taps.size) {
        const tn_operand to = operand_in(&wanted, &x->shape);
        stage_copy(st, &to, x);
    } else {
        own = planes_of(st, x);
        planes_arrange(st, &wanted, &own, (gpu_memory){0}, (gpu_planes){0});
    }
    return wanted;
}

void planes_deliver(gpu_stages *st, const tn_operand *to, const planes *from) {
    const tn_operand part = operand_in(from, &to->shape);
    stage_copy(st, to, &part);
}

void planes_arrange(gpu_stages *st, const planes *to, const planes *from, gpu_memory factors,
                    gpu_planes factor_strides) {
    int width = gpu_pack_of(to->dtype);
    while (width > 1 && !takes_packs(to, width)) width = width > 4 ? 4 : 1;
    arrange_arguments a = {.items = items_of(to, to->pixels, width),
                           .to = to->strides,
                           .from = from->strides,
                           .factors = factor_strides,
                           .unfolding =
                               to->unfolding.taps.size
                                   ? to->unfolding
                                   : (gpu_unfolding){divisor_of(1), divisor_of(1), .width = 1},
                           .images = (int32_t)from->images,
                           .channels = (int32_t)from->channels,
                           .from_dtype = from->dtype,
                           .has_factors = factors.buffer != NULL};
    /* A pack is a whole write, so the order is the one that suits the reads. */
    if (width > 1) a.items.channels_last = from->strides.channel < from->strides.pixel;
    const gpu_work work = {
        PROGRAM_ARRANGE, variant_of(to->dtype), divide_up(a.items.count, GROUP_SIZE),
        .buffers = {to->memory, from->memory, factors}, .defines = {{"WIDTH", width}}};
    stage_launch(st, &work, &a, sizeof a);
}

void ask_for_channels_last(gpu_stages *st, int output) {
    const int rank = st->job->outputs[output]->shape.rank;
    int32_t order[TN_MAX_RANK] = {0};
    for (int d = 1; d < rank; d++) order[d] = d + 1 < rank ? d + 1 : 1;
    if (st->is_rehearsal) tn_job_order_output(st->job, output, order);
}

bool takes_packs(const planes *p, int width) {
    return p->strides.channel == 1 && p->channels % width == 0 &&
           (p->images == 1 || p->strides.image % width == 0) &&
           (p->pixels == 1 || p->strides.pixel % width == 0) &&
           gpu_is_aligned(p->memory,
                          (size_t)min(width * (int64_t)bytes_of(p->dtype), GPU_PACK_BYTES));
}

gpu_items items_of(const planes *p, int64_t pixels, int width) {
    const int64_t packs = divide_up(p->channels, width);
    return (gpu_items){.packs = divisor_of(packs),
                       .pixels = divisor_of(pixels),
                       .count = (uint32_t)(p->images * packs * pixels),
                       .channels_last = p->strides.channel < p->strides.pixel};
}
