/* Choosing a layout for a separable filter, and cutting it into stages of one axis or two. */
#include "backends/simd/sample/separable.h"

lane_type exact_lanes(tn_dtype dtype) {
    if (dtype == TN_I64) return LANE_I64;
    return dtype == TN_F32 || tn_dtype_bits(dtype) <= 16 ? LANE_F32 : LANE_F64;
}

/* The dimensions by falling stride. One of size 1 stays behind the dimension before it. */
static void memory_order(int32_t *order, const tn_operand *x) {
    int64_t weight[TN_MAX_RANK];
    for (int d = 0; d < x->shape.rank; d++) {
        weight[d] = x->shape.size[d] > 1 ? x->strides[d] : d > 0 ? weight[d - 1] : INT64_MAX;
        int place = d;
        for (; place > 0 && weight[order[place - 1]] < weight[d]; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
}

/* Where the input and the output differ, the smaller one is reordered. */
static void choose_order(int32_t *order, const tn_operand *in, const tn_operand *out, int outputs) {
    memory_order(order, in);
    if (!lies_in(in, order) || (!lies_in(out, order) && numel(in) <= outputs * numel(out)))
        memory_order(order, out);
}

static int64_t size_of_places(const tn_dims *shape, const int32_t *order, int first, int end) {
    int64_t count = 1;
    for (int place = first; place < end; place++) count = mul_sat(count, shape->size[order[place]]);
    return count;
}

/* Takes axes from `axes` for the next stage, and gives their number. `shape` becomes its result's.
 */
static int describe_stage(filter_stage *stage, tn_dims *shape, const int32_t *order,
                          const int *place_of, const filter_axis *const *axes, int count) {
    const int place = place_of[axes[0]->dim];
    const int next = count > 1 ? place_of[axes[1]->dim] : place;
    const bool has_places =
        stage->filter->kind == TAPS_ARGMAX && stage->places_dtype; /* from before */
    const bool pairs =
        next < place && size_of_places(shape, order, next + 1, place) == 1 && !has_places;
    const int64_t inner = size_of_places(shape, order, place + 1, shape->rank);
    const int64_t outer = size_of_places(shape, order, 0, pairs ? next : place);
    if (!pairs && (inner >= MAX_LANES || has_places)) {
        stage->down = axes[0];
        stage->across = NULL;
        stage->planes = outer;
        stage->width = inner;
        stage->inner = 1;
    } else {
        stage->down = pairs ? axes[1] : NULL;
        stage->across = axes[0];
        stage->planes = pairs ? outer : 1;
        stage->width = axes[0]->in;
        stage->inner = inner;
    }
    stage->height = stage->down ? stage->down->in : outer;
    for (int i = 0; i <= pairs; i++) shape->size[axes[i]->dim] = axes[i]->out;
    return 1 + pairs;
}

/* Rounding and the choice between equals depend on the order of the axes. Otherwise the innermost
 * goes first, so that it can pair with the next. */
static void order_axes(const filter_axis **axes, const separable_filter *filter,
                       const int *place_of) {
    const bool is_free = filter->kind != TAPS_ARGMAX && filter->lanes != LANE_I32;
    for (int i = 0; i < filter->axis_count; i++) {
        const filter_axis *axis = &filter->axes[i];
        int at = i;
        for (; is_free && at > 0 && place_of[axes[at - 1]->dim] < place_of[axis->dim]; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

void separable_apply(const tn_job *job, const separable_filter *filter, const tn_operand *given,
                     tn_operand *const *results, scratch *memory) {
    const bool has_places = filter->kind == TAPS_ARGMAX;
    const int output_count = 1 + has_places;
    int32_t order[TN_MAX_RANK];
    int place_of[TN_MAX_RANK];
    const filter_axis *axes[TN_MAX_RANK];
    choose_order(order, given, results[0], output_count);
    for (int place = 0; place < given->shape.rank; place++) place_of[order[place]] = place;
    order_axes(axes, filter, place_of);
    const tn_operand in = in_order(given, order, memory);
    tn_operand outputs[2];
    for (int i = 0; i < output_count; i++) outputs[i] = in_order(results[i], order, memory);
    if (memory->base) stage_operand(job, &in, given);

    const int bytes = lane_bytes(filter->lanes);
    tn_dims shape = in.shape;
    filter_stage stage = {.filter = filter, .in = in.data, .in_dtype = in.dtype};
    for (int done = 0; done < filter->axis_count;) {
        done +=
            describe_stage(&stage, &shape, order, place_of, axes + done, filter->axis_count - done);
        if (done == filter->axis_count) {
            stage.out = outputs[0].data;
            stage.out_dtype = outputs[0].dtype;
            stage.out_places = has_places ? outputs[1].data : NULL;
            stage.places_dtype = outputs[output_count - 1].dtype;
        } else {
            const int64_t words = mul_sat(size_of_places(&shape, order, 0, shape.rank), bytes / 4);
            stage.out = scratch_take(memory, words);
            stage.out_dtype = lane_dtype(filter->lanes);
            stage.out_places = has_places ? scratch_take(memory, words) : NULL;
            stage.places_dtype = bytes == 4 ? TN_I32 : TN_I64;
        }
        filter_stage_run(job, &stage, memory);
        stage.in = stage.out;
        stage.in_dtype = stage.out_dtype;
        stage.in_places = stage.out_places;
    }
    for (int i = 0; memory->base && i < output_count; i++)
        stage_operand(job, results[i], &outputs[i]);
}

tn_status separable_reshape(tn_job *job, const separable_filter *filter) {
    const tn_operand *in = job->inputs[0];
    int32_t order[TN_MAX_RANK];
    memory_order(order, in);
    const bool is_reordered = !(in->flags & TN_OPERAND_CONTIGUOUS) && lies_in(in, order);
    for (int i = 0; is_reordered && i < job->output_count; i++) tn_job_order_output(job, i, order);
    scratch memory = {0};
    if (filter->axis_count > 0) separable_apply(job, filter, in, job->outputs, &memory);
    return scratch_request(job, &memory);
}

void separable_run(const tn_job *job, const separable_filter *filter) {
    scratch memory = scratch_of(job);
    if (filter->axis_count > 0)
        separable_apply(job, filter, job->inputs[0], job->outputs, &memory);
    else
        stage_operand(job, job->outputs[0], job->inputs[0]);
}
