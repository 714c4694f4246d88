/* cuDNN's graph API: descriptors, what finalising each one checks, and the heuristic.
 *
 * The heuristic offers first an engine that is compiled at run time and one that uses the FFT, as
 * the real one may. Neither can be planned. EMULATED_CUDA_CUDNN=declines leaves it no other,
 * =unfused none for a graph of several operations, and with =fails no plan runs. */
#include <stdio.h>
#include <string.h>

#include "tests/cuda/emulator/cudnn.h"

enum {
    MOST_ATTRIBUTES = 7,
    MOST_VALUES = 5,
    LONGEST_WINDOW = 32,
    WORKSPACE_BYTES = 131,
    WORKSPACE_ALIGNMENT = 128,
    HANDLE_BYTES = 8 << 20,
    FIRST_WITH_BF16 = 80
};
enum { COMPILED_ENGINE, FFT_ENGINE, USUAL_ENGINE };

struct cudnnContext {
    object head;
    CUstream stream;
};

typedef struct descriptor {
    object head;
    int type, attribute_count, engine;
    bool is_final;
    struct attribute {
        int name, count;
        union value {
            int64_t integer;
            int choice;
            bool truth;
            float real;
            void *pointer;
        } values[MOST_VALUES];
    } attributes[MOST_ATTRIBUTES];
    const struct descriptor *graph; /* of a heuristic, an engine, its configuration and a plan */
    convolution *operations;        /* of a graph */
} descriptor;

#define TYPE(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define ATTRIBUTE(owner, name, type, is_needed)                                                    \
    { TYPE(owner), CUDNN_ATTR_##name, CUDNN_TYPE_##type, is_needed, #name }
#define LINKED(owner, name) ATTRIBUTE(owner, name, BACKEND_DESCRIPTOR, true)
#define PASS(owner, prefix, x, w, y)                                                               \
    LINKED(owner, prefix##_##x), LINKED(owner, prefix##_##w), LINKED(owner, prefix##_##y),         \
        LINKED(owner, prefix##_CONV_DESC), ATTRIBUTE(owner, prefix##_ALPHA, FLOAT, true),          \
        ATTRIBUTE(owner, prefix##_BETA, FLOAT, true)

/* What may be set. An operation's come in the order that read_convolution wants. */
static const struct rule {
    int owner, name, type;
    bool is_needed;
    const char *text;
} rules[] = {
    ATTRIBUTE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, true),
    ATTRIBUTE(TENSOR, TENSOR_DIMENSIONS, INT64, true),
    ATTRIBUTE(TENSOR, TENSOR_STRIDES, INT64, true),
    ATTRIBUTE(TENSOR, TENSOR_UNIQUE_ID, INT64, true),
    ATTRIBUTE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, true),
    ATTRIBUTE(TENSOR, TENSOR_IS_VIRTUAL, BOOLEAN, false),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, true),
    ATTRIBUTE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, true),
    PASS(OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_FORWARD, X, W, Y),
    PASS(OPERATION_CONVOLUTION_BACKWARD_DATA, OPERATION_CONVOLUTION_BWD_DATA, DX, W, DY),
    PASS(OPERATION_CONVOLUTION_BACKWARD_FILTER, OPERATION_CONVOLUTION_BWD_FILTER, X, DW, DY),
    ATTRIBUTE(POINTWISE, POINTWISE_MODE, POINTWISE_MODE, true),
    ATTRIBUTE(POINTWISE, POINTWISE_MATH_PREC, DATA_TYPE, true),
    ATTRIBUTE(POINTWISE, POINTWISE_NAN_PROPAGATION, NAN_PROPOGATION, false),
    LINKED(OPERATION_POINTWISE, OPERATION_POINTWISE_PW_DESCRIPTOR),
    LINKED(OPERATION_POINTWISE, OPERATION_POINTWISE_XDESC),
    ATTRIBUTE(OPERATION_POINTWISE, OPERATION_POINTWISE_BDESC, BACKEND_DESCRIPTOR, false),
    LINKED(OPERATION_POINTWISE, OPERATION_POINTWISE_YDESC),
    LINKED(OPERATIONGRAPH, OPERATIONGRAPH_OPS),
    ATTRIBUTE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, false),
    LINKED(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH),
    ATTRIBUTE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, true),
    LINKED(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG),
    ATTRIBUTE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, true),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, true),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, true),
    ATTRIBUTE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, false),
    {.text = NULL}};

#define EXPECT(condition, ...) REQUIRE(condition, CUDNN_STATUS_BAD_PARAM, __VA_ARGS__)

/* One that was not set has no values, and reads as zero. */
static const struct attribute *attribute_of(const descriptor *d, int name) {
    static const struct attribute unset;
    for (int i = 0; i < d->attribute_count; i++)
        if (d->attributes[i].name == name) return &d->attributes[i];
    return &unset;
}
#define ALL(d, name) attribute_of(d, CUDNN_ATTR_##name)
#define ONE(d, name) ALL(d, name)->values[0]

static bool behaves(const char *way) { return strcmp(setting("CUDNN", ""), way) == 0; }

size_t cudnnGetVersion(void) { return 91900; }

size_t cudnnGetCudartVersion(void) {
    return (size_t)version_setting("CUDNN_TOOLKIT", setting("TOOLKIT", "13.0")) / 10 * 1000;
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_NOT_SUPPORTED ? "not supported" : "an emulated error";
}

void cudnnGetLastErrorString(char *message, size_t capacity) {
    snprintf(message, capacity, "an emulated reason");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    LOCKED;
    CUcontext context;
    if (current_context(&context) || check_unsafe_call("making a handle"))
        return CUDNN_STATUS_NOT_INITIALIZED;
    if (!has_room(context, HANDLE_BYTES))
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    *handle = object_new(sizeof **handle, "cuDNN", context);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
    LOCKED;
    if (check_handle(handle, "cuDNN")) return CUDNN_STATUS_BAD_PARAM;
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, void **made) {
    descriptor *d = *made = object_new(sizeof *d, "descriptor", NULL);
    d->type = type;
    return CUDNN_STATUS_SUCCESS;
}

/* Those that link to it keep what they need. */
cudnnStatus_t cudnnBackendDestroyDescriptor(void *handle) {
    LOCKED;
    EXPECT(object_is(handle, "descriptor"), "a descriptor is destroyed twice");
    ((descriptor *)handle)->head.kind = NULL;
    return CUDNN_STATUS_SUCCESS;
}

static bool is_final(const void *handle) {
    return object_is(handle, "descriptor") && ((const descriptor *)handle)->is_final;
}

static size_t size_of_type(int type) {
    if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
    const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE ||
                         type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return is_wide ? 8 : 4;
}

cudnnStatus_t cudnnBackendSetAttribute(void *handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    LOCKED;
    descriptor *d = handle;
    EXPECT(object_is(d, "descriptor") && !d->is_final, "attribute %d is set too late", name);
    const struct rule *rule = rules;
    while (rule->text && !(rule->owner == d->type && rule->name == name)) rule++;
    EXPECT(rule->text && rule->type == type && count > 0 && count <= MOST_VALUES &&
               !attribute_of(d, name)->count,
           "attribute %d does not go with this descriptor, type or count", name);
    struct attribute *own = &d->attributes[d->attribute_count++];
    *own = (struct attribute){.name = name, .count = (int)count};
    for (int i = 0; i < count; i++) {
        memcpy(&own->values[i], (const char *)values + (size_t)i * size_of_type(type),
               size_of_type(type));
        EXPECT(type != CUDNN_TYPE_BACKEND_DESCRIPTOR || is_final(own->values[i].pointer),
               "%s is not a finalised descriptor", rule->text);
        if (type == CUDNN_TYPE_HANDLE && check_handle(own->values[i].pointer, "cuDNN"))
            return CUDNN_STATUS_BAD_PARAM;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_tensor(const descriptor *d, const convolution *c, struct tensor *t) {
    const struct attribute *sizes = ALL(d, TENSOR_DIMENSIONS), *strides = ALL(d, TENSOR_STRIDES);
    const int rank = sizes->count, type = ONE(d, TENSOR_DATA_TYPE).choice;
    EXPECT(rank >= 4 && strides->count == rank, "a tensor has 4 or 5 dimensions and strides");
    *t = (struct tensor){ONE(d, TENSOR_UNIQUE_ID).integer, ONE(d, TENSOR_BYTE_ALIGNMENT).integer,
                         sizes->values[0].integer, sizes->values[1].integer, .size = {1, 1, 1}};
    int64_t stride = t->channels;
    bool is_dense = t->images > 0 && t->channels > 0 && strides->values[1].integer == 1;
    for (int i = rank - 1; i >= 2; stride *= sizes->values[i--].integer) {
        t->size[i + 3 - rank] = sizes->values[i].integer;
        is_dense &= sizes->values[i].integer > 0 && strides->values[i].integer == stride;
    }
    EXPECT(is_dense && strides->values[0].integer == stride && t->alignment >= 16,
           "only dense, aligned, channels-last tensors with elements are emulated");
    const cudaDataType own = type == CUDNN_DATA_HALF       ? CUDA_R_16F
                             : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                                           : CUDA_R_32F;
    EXPECT(own == (ONE(d, TENSOR_IS_VIRTUAL).truth ? CUDA_R_32F : c->type),
           "virtual tensors are f32, and the others have one type");
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_window(const descriptor *d, convolution *c) {
    const struct tensor *x = &c->tensors[TENSOR_X], *w = &c->tensors[TENSOR_W];
    const struct tensor *y = &c->tensors[TENSOR_Y];
    const struct attribute *lists[] = {
        ALL(d, CONVOLUTION_PRE_PADDINGS), ALL(d, CONVOLUTION_POST_PADDINGS),
        ALL(d, CONVOLUTION_FILTER_STRIDES), ALL(d, CONVOLUTION_DILATIONS)};
    const int64_t rank = ONE(d, CONVOLUTION_SPATIAL_DIMS).integer;
    EXPECT(ONE(d, CONVOLUTION_COMP_TYPE).choice == CUDNN_DATA_FLOAT &&
               ONE(d, CONVOLUTION_CONV_MODE).choice == CUDNN_CROSS_CORRELATION,
           "only correlation with sums in f32 is emulated");
    for (int i = 0; i < 3; i++) {
        int64_t values[] = {0, 0, 1, 1};
        for (int list = 0; list < 4 && i >= 3 - rank; list++) {
            EXPECT(lists[list]->count == rank && rank >= 2, "a list lacks a spatial dimension");
            values[list] = lists[list]->values[i - 3 + rank].integer;
        }
        c->begin[i] = values[0];
        c->stride[i] = values[2];
        c->dilation[i] = values[3];
        const int64_t room = x->size[i] + values[0] + values[1] - (w->size[i] - 1) * values[3] - 1;
        EXPECT(values[0] >= 0 && values[1] >= 0 && room >= 0 && room / values[2] + 1 == y->size[i],
               "the output's size does not follow from the input's and the window");
    }
    c->groups = x->channels / w->channels;
    EXPECT(x->images == y->images && y->channels == w->images && x->channels % w->channels == 0 &&
               w->images % c->groups == 0,
           "the images, channels and groups do not agree");
    return CUDNN_STATUS_SUCCESS;
}

/* Gives the descriptor of its result too. */
static cudnnStatus_t read_convolution(const descriptor *d, convolution *c,
                                      const descriptor **result) {
    const struct rule *rule = rules;
    while (rule->text && rule->owner != d->type) rule++;
    EXPECT(d->type >= TYPE(OPERATION_CONVOLUTION_FORWARD) &&
               d->type <= TYPE(OPERATION_CONVOLUTION_BACKWARD_DATA),
           "only graphs that start with a convolution are emulated");
    c->result = d->type == TYPE(OPERATION_CONVOLUTION_FORWARD)         ? TENSOR_Y
                : d->type == TYPE(OPERATION_CONVOLUTION_BACKWARD_DATA) ? TENSOR_X
                                                                       : TENSOR_W;
    union value set[6];
    for (int i = 0; i < 6; i++) set[i] = attribute_of(d, rule[i].name)->values[0];
    const int type =
        ONE(set[c->result == TENSOR_W ? TENSOR_X : TENSOR_W].pointer, TENSOR_DATA_TYPE).choice;
    c->type = type == CUDNN_DATA_HALF       ? CUDA_R_16F
              : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                            : CUDA_R_32F;
    for (int i = 0; i < 3; i++) TRY(read_tensor(set[i].pointer, c, &c->tensors[i]));
    EXPECT(set[4].real == 1 && set[5].real == 0, "only alpha 1 and beta 0 are emulated");
    *result = set[c->result].pointer;
    return read_window(set[3].pointer, c);
}

static bool same_plane(const struct tensor *a, const struct tensor *b) {
    return a->images == b->images && memcmp(a->size, b->size, sizeof a->size) == 0;
}

/* Compiled engines have the order residual, bias, ReLU, and nothing else is emulated. */
static cudnnStatus_t read_pointwise(const descriptor *d, convolution *c,
                                    const descriptor **result) {
    const descriptor *how = ONE(d, OPERATION_POINTWISE_PW_DESCRIPTOR).pointer;
    const descriptor *addend = ONE(d, OPERATION_POINTWISE_BDESC).pointer;
    const struct tensor before = c->tensors[c->result],
                        one_pixel = {.images = 1, .size = {1, 1, 1}};
    EXPECT(ONE(d, OPERATION_POINTWISE_XDESC).pointer == *result && !c->has_relu &&
               ONE(*result, TENSOR_IS_VIRTUAL).truth &&
               ONE(how, POINTWISE_MATH_PREC).choice == CUDNN_DATA_FLOAT,
           "an operation takes in f32 the virtual result of the one before, which is no ReLU");
    *result = ONE(d, OPERATION_POINTWISE_YDESC).pointer;
    struct tensor *after = &c->tensors[c->result], other;
    TRY(read_tensor(*result, c, after));
    EXPECT(same_plane(after, &before) && after->channels == before.channels &&
               after->id != before.id,
           "an operation's result has its input's shape and another id");
    c->has_relu = ONE(how, POINTWISE_MODE).choice == CUDNN_POINTWISE_RELU_FWD;
    c->keeps_nan = ONE(how, POINTWISE_NAN_PROPAGATION).choice == CUDNN_PROPAGATE_NAN;
    if (c->has_relu) return CUDNN_STATUS_SUCCESS;
    EXPECT(addend && ONE(how, POINTWISE_MODE).choice == CUDNN_POINTWISE_ADD,
           "only sums and ReLU are emulated");
    TRY(read_tensor(addend, c, &other));
    /* With one pixel, the first of two addends is the residual. */
    if (c->tensors[TENSOR_BIAS].alignment && !c->tensors[TENSOR_RESIDUAL].alignment &&
        same_plane(&before, &one_pixel))
        c->tensors[TENSOR_RESIDUAL] = c->tensors[TENSOR_BIAS];
    else
        EXPECT(!c->tensors[TENSOR_BIAS].alignment, "the bias is the last addend");
    const bool is_bias = same_plane(&other, &one_pixel);
    EXPECT(other.channels == before.channels && (is_bias || same_plane(&other, &before)),
           "an addend is a bias or a residual");
    c->tensors[is_bias ? TENSOR_BIAS : TENSOR_RESIDUAL] = other;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_graph(descriptor *d) {
    const struct attribute *list = ALL(d, OPERATIONGRAPH_OPS);
    const descriptor *result = NULL;
    convolution *c = d->operations = take(sizeof *c);
    TRY(read_convolution(list->values[0].pointer, c, &result));
    for (int i = 1; i < list->count; i++) TRY(read_pointwise(list->values[i].pointer, c, &result));
    EXPECT(!ONE(result, TENSOR_IS_VIRTUAL).truth, "the graph's result is virtual");
    c->workspace_bytes = c->tensors[TENSOR_W].size[2] > 1 ? WORKSPACE_BYTES : 0;
    return CUDNN_STATUS_SUCCESS;
}

static bool has_usual_engine(const descriptor *graph) {
    const convolution *c = graph->operations;
    const bool is_fused = ALL(graph, OPERATIONGRAPH_OPS)->count > 1;
    CUcontext context;
    bool has = !current_context(&context) && !behaves("declines") &&
               (c->type != CUDA_R_16BF || context->capability >= FIRST_WITH_BF16);
    for (int d = 0; d < 3; d++) has &= c->tensors[TENSOR_W].size[d] <= LONGEST_WINDOW;
    return has && (!is_fused || (c->result == TENSOR_Y && c->tensors[TENSOR_BIAS].alignment &&
                                 !behaves("unfused")));
}

cudnnStatus_t cudnnBackendFinalize(void *handle) {
    LOCKED;
    descriptor *d = handle;
    EXPECT(object_is(d, "descriptor") && !d->is_final, "a descriptor is finalised twice");
    for (const struct rule *rule = rules; rule->text; rule++)
        EXPECT(rule->owner != d->type || !rule->is_needed || attribute_of(d, rule->name)->count,
               "%s is not set", rule->text);
    if (d->type == TYPE(OPERATIONGRAPH)) TRY(read_graph(d));
    if (d->type == TYPE(ENGINEHEUR)) d->graph = ONE(d, ENGINEHEUR_OPERATION_GRAPH).pointer;
    if (d->type == TYPE(EXECUTION_PLAN)) {
        const descriptor *configuration = ONE(d, EXECUTION_PLAN_ENGINE_CONFIG).pointer;
        EXPECT(configuration->engine == USUAL_ENGINE,
               "the engine is compiled at run time, or spreads NaNs");
        d->graph = configuration->graph;
        counts.convolution_plans++;
    }
    d->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

/* The caller makes the descriptors that it asks for. */
static cudnnStatus_t give_engine(void *handle, int type, const descriptor *from, int engine) {
    descriptor *d = handle;
    EXPECT(object_is(d, "descriptor") && d->type == type && !d->is_final,
           "a result needs a new descriptor of its type");
    d->graph = from->graph;
    d->engine = engine;
    d->is_final = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(void *handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t most,
                                       int64_t *count, void *values) {
    LOCKED;
    const descriptor *d = handle;
    EXPECT(is_final(d) && most > 0, "attribute %d is read too early", name);
    *count = 1;
#define ASKS(owner, attribute, kind)                                                               \
    (d->type == TYPE(owner) && name == CUDNN_ATTR_##attribute && type == CUDNN_TYPE_##kind)
    if (ASKS(ENGINEHEUR, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR)) {
        *count = USUAL_ENGINE + has_usual_engine(d->graph);
        for (int i = 0; i < *count && i < most; i++)
            TRY(give_engine(((void **)values)[i], TYPE(ENGINECFG), d, i));
    } else if (ASKS(ENGINECFG, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR)) {
        return give_engine(*(void **)values, TYPE(ENGINE), d, d->engine);
    } else if (ASKS(ENGINE, ENGINE_GLOBAL_INDEX, INT64)) {
        *(int64_t *)values = d->engine;
    } else if (ASKS(ENGINE, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE)) {
        *(int *)values =
            d->engine == FFT_ENGINE ? CUDNN_NUMERICAL_NOTE_FFT : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    } else if (ASKS(ENGINE, ENGINE_BEHAVIOR_NOTE, BEHAVIOR_NOTE)) {
        *count = d->engine == COMPILED_ENGINE;
        *(int *)values = CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION;
    } else {
        EXPECT(ASKS(EXECUTION_PLAN, EXECUTION_PLAN_WORKSPACE_SIZE, INT64),
               "attribute %d cannot be read so", name);
        *(int64_t *)values = d->graph->operations->workspace_bytes;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_pack(const descriptor *pack, convolution *c) {
    const struct attribute *ids = ALL(pack, VARIANT_PACK_UNIQUE_IDS);
    const struct attribute *addresses = ALL(pack, VARIANT_PACK_DATA_POINTERS);
    int used = 0;
    for (struct tensor *t = c->tensors; t < c->tensors + TENSOR_COUNT; t++) {
        if (!t->alignment) continue;
        used++;
        for (int i = 0; i < ids->count; i++)
            if (ids->values[i].integer == t->id) t->address = addresses->values[i].pointer;
        EXPECT(t->address && (uintptr_t)t->address % (uintptr_t)t->alignment == 0,
               "a tensor has no address, or not the alignment that was stated");
    }
    c->workspace = ONE(pack, VARIANT_PACK_WORKSPACE).pointer;
    EXPECT(ids->count == used && addresses->count == used,
           "the pack has other tensors than the plan");
    EXPECT((uintptr_t)c->workspace % WORKSPACE_ALIGNMENT == 0, "the workspace is misaligned");
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, void *plan, void *pack) {
    LOCKED;
    if (check_handle(handle, "cuDNN")) return CUDNN_STATUS_BAD_PARAM;
    EXPECT(is_final(plan) && is_final(pack), "the plan or the pack is not finalised");
    const descriptor *graph = ((const descriptor *)plan)->graph;
    REQUIRE(ONE(graph, OPERATIONGRAPH_HANDLE).pointer == handle,
            CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH,
            "the graph was not given the device's handle");
    convolution c = *graph->operations;
    TRY(read_pack(pack, &c));
    if (behaves("fails")) return CUDNN_STATUS_NOT_SUPPORTED;
    return queue_convolution(handle->stream, &c) ? CUDNN_STATUS_EXECUTION_FAILED
                                                 : CUDNN_STATUS_SUCCESS;
}
