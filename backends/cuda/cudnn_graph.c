/* A convolution as cuDNN's descriptors: tensors, operations, their graph, the heuristic's engines,
 * and a plan. Dimensions are always N, C, spatial...; only the strides say channels last. */
#include <stdio.h>

#include "backends/cuda/cudnn.h"

enum {
    FIRST_CHOICES = 8, /* each choice that the heuristic gives costs time, and the first is best */
    MOST_CHOICES = 64,
    MOST_DESCRIPTORS = 32 + 4 * MOST_CHOICES,
    MOST_NOTES = 32,
    MOST_OPERATIONS = 4,
    FIRST_REAL_ID = 100, /* of a tensor: this and its place. Virtual ones count from 1. */
    SPARE_WORKSPACE = 128 << 20
};

/* Engines that round their operands, spread a NaN to outputs that do not read it, or give other
 * bits in each run. Those that round partial sums are the quickest for a stem, but would spoil a
 * gradient's long sums. */
static unsigned refused_notes(const gpu_convolution *c) {
    const bool has_short_sums =
        c->result == PLACE_Y && c->groups == 1 && c->channels <= STEM_CHANNELS;
    return 1U << CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS | 1U << CUDNN_NUMERICAL_NOTE_FFT |
           1U << CUDNN_NUMERICAL_NOTE_WINOGRAD | 1U << CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC |
           (has_short_sums && c->dtype == TN_F16
                ? 0
                : 1U << CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
}

typedef cudnnBackendDescriptor_t descriptor;

/* Owns the descriptors, and keeps the first error, after which its calls do nothing. */
typedef struct builder {
    cudnnStatus_t status;
    int count;
    descriptor made[MOST_DESCRIPTORS];
} builder;

static descriptor make(builder *b, cudnnBackendDescriptorType_t type) {
    descriptor d = NULL;
    if (!b->status) b->status = cudnn.cudnnBackendCreateDescriptor(type, &d);
    if (!b->status) b->made[b->count++] = d;
    return d;
}

static void set(builder *b, descriptor d, cudnnBackendAttributeName_t name,
                cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    if (!b->status) b->status = cudnn.cudnnBackendSetAttribute(d, name, type, count, values);
}

/* Gives how many there were. */
static int64_t get(builder *b, descriptor d, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t most, void *values) {
    int64_t count = 0;
    if (!b->status) b->status = cudnn.cudnnBackendGetAttribute(d, name, type, most, &count, values);
    return b->status ? 0 : count < most ? count : most;
}

static descriptor finish(builder *b, descriptor d) {
    if (!b->status) b->status = cudnn.cudnnBackendFinalize(d);
    return d;
}

static void destroy_since(builder *b, int count) {
    while (b->count > count) cudnn.cudnnBackendDestroyDescriptor(b->made[--b->count]);
}

#define MAKE(b, type) make(b, CUDNN_BACKEND_##type##_DESCRIPTOR)
#define SET_ALL(b, d, name, type, count, values)                                                   \
    set(b, d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values)
#define SET(b, d, name, type, c_type, value) SET_ALL(b, d, name, type, 1, &(c_type){value})
#define LINK(b, d, name, other) SET(b, d, name, BACKEND_DESCRIPTOR, descriptor, other)
#define GET(b, d, name, type, most, values)                                                        \
    get(b, d, CUDNN_ATTR_##name, CUDNN_TYPE_##type, most, values)

/* cuDNN takes two or three spatial dimensions, so this is 1 unless the first is in use. */
static int first_dim(const gpu_convolution *c) {
    return c->input[0] == 1 && c->taps[0] == 1 && c->output[0] == 1 && c->begin[0] == 0;
}

/* Gives the rank. */
static int shape_at(const gpu_convolution *c, int place, int64_t sizes[5]) {
    const int32_t *plane = place == PLACE_X ? c->input : place == PLACE_W ? c->taps : c->output;
    int rank = 2;
    sizes[0] = place == PLACE_W ? c->filters : place == PLACE_BIAS ? 1 : c->images;
    sizes[1] = place == PLACE_W   ? c->channels / c->groups
               : place == PLACE_X ? c->channels
                                  : c->filters;
    for (int d = first_dim(c); d < 3; d++) sizes[rank++] = place == PLACE_BIAS ? 1 : plane[d];
    return rank;
}

static int data_type(int32_t dtype) {
    return dtype == TN_F16    ? CUDNN_DATA_HALF
           : dtype == TN_BF16 ? CUDNN_DATA_BFLOAT16
                              : CUDNN_DATA_FLOAT;
}

/* With a `virtual_id` it has the place's shape but no memory, and is f32. */
static descriptor tensor(builder *b, const gpu_convolution *c, int place, int virtual_id) {
    int64_t sizes[5], strides[5] = {0, 1};
    const int rank = shape_at(c, place, sizes);
    strides[0] = sizes[1];
    for (int d = rank - 1; d >= 2; d--) {
        strides[d] = strides[0];
        strides[0] *= sizes[d];
    }
    descriptor d = MAKE(b, TENSOR);
    SET(b, d, TENSOR_DATA_TYPE, DATA_TYPE, int, data_type(virtual_id ? TN_F32 : c->dtype));
    SET_ALL(b, d, TENSOR_DIMENSIONS, INT64, rank, sizes);
    SET_ALL(b, d, TENSOR_STRIDES, INT64, rank, strides);
    SET(b, d, TENSOR_UNIQUE_ID, INT64, int64_t, virtual_id ? virtual_id : FIRST_REAL_ID + place);
    SET(b, d, TENSOR_BYTE_ALIGNMENT, INT64, int64_t, LIBRARY_ALIGNMENT);
    SET(b, d, TENSOR_IS_VIRTUAL, BOOLEAN, bool, virtual_id != 0);
    return finish(b, d);
}

/* Any of `stride` paddings after the input give the same outputs. More engines take the one that
 * equals the padding before it. */
static int64_t end_padding(const gpu_convolution *c, int d) {
    const int64_t reach =
        (int64_t)(c->output[d] - 1) * c->stride[d] + (int64_t)(c->taps[d] - 1) * c->dilation[d] + 1;
    const int64_t least = reach - c->input[d] - c->begin[d];
    if (c->begin[d] >= least && c->begin[d] < least + c->stride[d]) return c->begin[d];
    return least > 0 ? least : 0;
}

static descriptor window(builder *b, const gpu_convolution *c) {
    int64_t begin[3], end[3], stride[3], dilation[3], rank = 0;
    for (int d = first_dim(c); d < 3; d++, rank++) {
        begin[rank] = c->begin[d];
        end[rank] = end_padding(c, d);
        stride[rank] = c->stride[d];
        dilation[rank] = c->dilation[d];
    }
    descriptor d = MAKE(b, CONVOLUTION);
    SET(b, d, CONVOLUTION_COMP_TYPE, DATA_TYPE, int, CUDNN_DATA_FLOAT);
    SET(b, d, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, int, CUDNN_CROSS_CORRELATION);
    SET(b, d, CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, rank);
    SET_ALL(b, d, CONVOLUTION_PRE_PADDINGS, INT64, rank, begin);
    SET_ALL(b, d, CONVOLUTION_POST_PADDINGS, INT64, rank, end);
    SET_ALL(b, d, CONVOLUTION_FILTER_STRIDES, INT64, rank, stride);
    SET_ALL(b, d, CONVOLUTION_DILATIONS, INT64, rank, dilation);
    return finish(b, d);
}

#define PASS(operation, prefix, x, w, y)                                                           \
    {                                                                                              \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, prefix##_ALPHA,              \
            prefix##_BETA, prefix##_CONV_DESC, {                                                   \
            prefix##_##x, prefix##_##w, prefix##_##y                                               \
        }                                                                                          \
    }

/* The operation that computes each place, and the names of its attributes. */
static const struct pass {
    int type, alpha, beta, window, tensors[3];
} passes[] = {[PLACE_X] = PASS(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
              [PLACE_W] =
                  PASS(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
              [PLACE_Y] = PASS(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD, X, W, Y)};

static descriptor convolution(builder *b, const gpu_convolution *c, descriptor result) {
    const struct pass *pass = &passes[c->result];
    descriptor d = make(b, pass->type), how = window(b, c);
    set(b, d, pass->window, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &how);
    for (int place = PLACE_X; place <= PLACE_Y; place++) {
        descriptor operand = place == c->result ? result : tensor(b, c, place, 0);
        set(b, d, pass->tensors[place], CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &operand);
    }
    set(b, d, pass->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    set(b, d, pass->beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    return finish(b, d);
}

/* A sum or, without `addend`, ReLU. */
static descriptor pointwise(builder *b, descriptor x, descriptor addend, descriptor y) {
    descriptor how = MAKE(b, POINTWISE), d = MAKE(b, OPERATION_POINTWISE);
    SET(b, how, POINTWISE_MODE, POINTWISE_MODE, int,
        addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD);
    SET(b, how, POINTWISE_MATH_PREC, DATA_TYPE, int, CUDNN_DATA_FLOAT);
    if (!addend) SET(b, how, POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, int, CUDNN_PROPAGATE_NAN);
    LINK(b, d, OPERATION_POINTWISE_PW_DESCRIPTOR, finish(b, how));
    LINK(b, d, OPERATION_POINTWISE_XDESC, x);
    if (addend) LINK(b, d, OPERATION_POINTWISE_BDESC, addend);
    LINK(b, d, OPERATION_POINTWISE_YDESC, y);
    return finish(b, d);
}

/* The order of the operations is that of cuDNN's compiled engines. */
static descriptor operation_graph(builder *b, cudnn_target target, const gpu_convolution *c,
                                  int fuses) {
    static const struct {
        int bit, addend;
    } steps[] = {{FUSES_RESIDUAL, PLACE_RESIDUAL}, {FUSES_BIAS, PLACE_BIAS}, {FUSES_RELU, -1}};
    descriptor operations[MOST_OPERATIONS], y = tensor(b, c, c->result, fuses);
    int count = 0;
    operations[count++] = convolution(b, c, y);
    for (int i = 0; i < 3; i++) {
        if (!(fuses & steps[i].bit)) continue;
        fuses &= ~steps[i].bit;
        descriptor x = y, addend = steps[i].addend < 0 ? NULL : tensor(b, c, steps[i].addend, 0);
        y = tensor(b, c, c->result, fuses);
        operations[count++] = pointwise(b, x, addend, y);
    }
    descriptor graph = MAKE(b, OPERATIONGRAPH);
    SET_ALL(b, graph, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, operations);
    if (target.handle) SET(b, graph, OPERATIONGRAPH_HANDLE, HANDLE, cudnnHandle_t, target.handle);
    return finish(b, graph);
}

static unsigned bits_of(const int *notes, int64_t count) {
    unsigned bits = 0;
    for (int64_t i = 0; i < count; i++) bits |= 1U << notes[i] % MOST_NOTES;
    return bits;
}

/* An engine that is compiled at run time takes up to a second for each shape. */
static bool is_suitable(builder *b, const gpu_convolution *c, descriptor configuration,
                        int64_t *index) {
    descriptor engine = MAKE(b, ENGINE);
    int notes[MOST_NOTES];
    GET(b, configuration, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine);
    GET(b, engine, ENGINE_GLOBAL_INDEX, INT64, 1, index);
    int64_t count = GET(b, engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, MOST_NOTES, notes);
    if (bits_of(notes, count) & refused_notes(c)) return false;
    count = GET(b, engine, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE, MOST_NOTES, notes);
    return !b->status && !(bits_of(notes, count) >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1);
}

static int64_t workspace_limit(const gpu_convolution *c) {
    int64_t limit = SPARE_WORKSPACE;
    for (int place = PLACE_X; place <= PLACE_Y; place++) {
        int64_t sizes[5], bytes = sizeof(float);
        for (int d = shape_at(c, place, sizes) - 1; d >= 0; d--) bytes *= sizes[d];
        limit += bytes;
    }
    return limit;
}

/* Statuses come in classes of a thousand. Those above these are the library's or the device's own
 * trouble, such as a lack of memory. */
static bool is_refusal(cudnnStatus_t status) {
    return status >= CUDNN_STATUS_BAD_PARAM && status < CUDNN_STATUS_INTERNAL_ERROR;
}

static bool try_engine(builder *b, cudnn_target target, const gpu_convolution *c,
                       descriptor configuration, cudnn_plan *plan) {
    const int before = b->count;
    int64_t bytes = 0;
    if (is_suitable(b, c, configuration, &plan->engine)) {
        descriptor d = MAKE(b, EXECUTION_PLAN);
        LINK(b, d, EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (target.handle)
            SET(b, d, EXECUTION_PLAN_HANDLE, HANDLE, cudnnHandle_t, target.handle);
        else
            LINK(b, d, EXECUTION_PLAN_DEVICEPROP, target.description);
        GET(b, finish(b, d), EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &bytes);
        if (!b->status && bytes <= workspace_limit(c)) plan->descriptor = b->made[--b->count];
    }
    plan->workspace_bytes = (size_t)bytes;
    if (is_refusal(b->status)) b->status = CUDNN_STATUS_SUCCESS;
    destroy_since(b, before);
    return plan->descriptor != NULL;
}

/* Takes the first suitable of the heuristic's choices. Its fallback list has no tensor cores. */
static void choose(builder *b, cudnn_target target, const gpu_convolution *c, descriptor graph,
                   cudnn_plan *plan) {
    descriptor heuristic = MAKE(b, ENGINEHEUR), choices[MOST_CHOICES];
    LINK(b, heuristic, ENGINEHEUR_OPERATION_GRAPH, graph);
    SET(b, heuristic, ENGINEHEUR_MODE, HEUR_MODE, int, CUDNN_HEUR_MODE_A);
    if (!target.handle) LINK(b, heuristic, ENGINEHEUR_DEVICEPROP, target.description);
    finish(b, heuristic);
    int64_t tried = 0;
    for (int64_t wanted = FIRST_CHOICES;; wanted = MOST_CHOICES) {
        for (int i = 0; i < wanted; i++) choices[i] = MAKE(b, ENGINECFG);
        int64_t count = GET(b, heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, wanted, choices);
        for (; tried < count; tried++)
            if (try_engine(b, target, c, choices[tried], plan)) return;
        if (count < wanted || wanted == MOST_CHOICES) return;
    }
}

/* Compiled engines fuse only forwards, and only with a bias. In TF32 those for one tap can lose a
 * NaN in their ReLU. */
static int fusions_to_try(const gpu_convolution *c) {
    if (c->result != PLACE_Y || !(c->fuses & FUSES_BIAS)) return 0;
    const bool has_one_tap = c->taps[0] == 1 && c->taps[1] == 1 && c->taps[2] == 1;
    return c->dtype == TN_F32 && has_one_tap ? c->fuses & ~FUSES_RELU : c->fuses;
}

cudnnStatus_t cudnn_make_plan(cudnn_target target, const gpu_convolution *c, cudnn_plan *plan,
                              char reason[CUDNN_REASON_BYTES]) {
    builder b = {.count = 0};
    for (int fuses = fusions_to_try(c);; fuses = fuses == FUSES_BIAS ? 0 : FUSES_BIAS) {
        *plan = (cudnn_plan){.fuses = fuses};
        b.status = CUDNN_STATUS_SUCCESS;
        descriptor graph = operation_graph(&b, target, c, fuses);
        choose(&b, target, c, graph, plan);
        if (b.status)
            cudnn.cudnnGetLastErrorString(reason, CUDNN_REASON_BYTES);
        else
            snprintf(reason, CUDNN_REASON_BYTES, "it has no compiled engine that is exact enough");
        destroy_since(&b, 0);
        if (plan->descriptor) return CUDNN_STATUS_SUCCESS;
        if (!fuses || (b.status && !is_refusal(b.status)))
            return b.status && !is_refusal(b.status) ? b.status : CUDNN_STATUS_NOT_SUPPORTED;
    }
}

cudnnStatus_t cudnn_execute(cudnnHandle_t handle, const cudnn_plan *plan,
                            void *const tensors[PLACE_COUNT], void *workspace) {
    int64_t ids[PLACE_COUNT], count = 0;
    void *addresses[PLACE_COUNT];
    for (int place = 0; place < PLACE_COUNT; place++) {
        if ((place == PLACE_BIAS && !(plan->fuses & FUSES_BIAS)) ||
            (place == PLACE_RESIDUAL && !(plan->fuses & FUSES_RESIDUAL)))
            continue;
        ids[count] = FIRST_REAL_ID + place;
        addresses[count++] = tensors[place];
    }
    builder b = {.count = 0};
    descriptor pack = MAKE(&b, VARIANT_PACK);
    SET_ALL(&b, pack, VARIANT_PACK_UNIQUE_IDS, INT64, count, ids);
    SET_ALL(&b, pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses);
    SET(&b, pack, VARIANT_PACK_WORKSPACE, VOID_PTR, void *, workspace);
    finish(&b, pack);
    if (!b.status) b.status = cudnn.cudnnBackendExecute(handle, plan->descriptor, pack);
    destroy_since(&b, 0);
    return b.status;
}
