/* The library of convolutions: each device's cuDNN handle, and its plans. Equal layers share a
 * plan, whichever model or call they are in. */
#include "backends/cuda/cudnn.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_WITH_TENSOR_CORES = 7, /* compute capabilities */
    FIRST_WITH_BF16_AND_TF32 = 8,
    SETS = 512, /* of the cache, in each of which the plan that was used longest ago makes room */
    WAYS = 8
};

typedef struct known_plan {
    gpu_convolution key;
    cudnn_plan plan; /* has no descriptor if cuDNN declined */
    uint64_t last_use;
} known_plan;

/* A handle takes one thread at a time. */
typedef struct cudnn_device {
    tn_mutex lock;
    cudnnHandle_t handle;
    uint64_t uses;
    known_plan *plans[SETS][WAYS];
} cudnn_device;

/* They last as long as the process. */
static cudnn_device *devices;

tn_status cuda_start_cudnn(tn_scope *s) {
    if (*cuda_cudnn.path && !devices)
        devices = tn_alloc(s, (size_t)cuda_device_count, sizeof *devices);
    return tn_scope_status(s);
}

static bool takes(tn_scope *s, int device, tn_dtype dtype) {
    static atomic_bool has_warned;
    const bool may_round = cuda_options.tf32 || tn_scope_precision(s) == TN_PRECISION_FAST;
    const int first = dtype == TN_F16 ? FIRST_WITH_TENSOR_CORES : FIRST_WITH_BF16_AND_TF32;
    if (dtype == TN_F64 || (dtype == TN_F32 && !may_round) ||
        cuda_devices[device].capability.major < first)
        return false;
    if (!devices && !atomic_exchange(&has_warned, true))
        tn_log_message(s, TN_LOG_WARN, "%s, so convolutions run on slower kernels",
                       cuda_options.cudnn ? "there is no cuDNN 9 (libcudnn.so.9) for this driver"
                                          : "cuda.cudnn is 0");
    return devices != NULL;
}

typedef struct description {
    char text[256];
} description;

static description describe(const gpu_convolution *c) {
    static const char *const passes[] = {"backward_input", "backward_weight", "forward"};
    description d;
#define THREE(name) c->name[0], c->name[1], c->name[2]
    snprintf(d.text, sizeof d.text,
             "%s %s fuses=%d images=%d channels=%d filters=%d groups=%d input=%d,%d,%d "
             "taps=%d,%d,%d output=%d,%d,%d stride=%d,%d,%d dilation=%d,%d,%d begin=%d,%d,%d",
             tn_dtype_name(c->dtype), passes[c->result], c->fuses, c->images, c->channels,
             c->filters, c->groups, THREE(input), THREE(taps), THREE(output), THREE(stride),
             THREE(dilation), THREE(begin));
#undef THREE
    return d;
}

/* The plan's slot if it has one, else the slot that it should get. */
static known_plan **slot_for(cudnn_device *d, const gpu_convolution *c) {
    uint32_t words[sizeof *c / sizeof(uint32_t)], hash = 0;
    memcpy(words, c, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = (hash + words[i]) * 0x9e3779b1U;
    known_plan **set = d->plans[(hash >> 16) % SETS], **oldest = set;
    for (known_plan **slot = set; slot < set + WAYS; slot++) {
        if (!*slot || memcmp(&(*slot)->key, c, sizeof *c) == 0) return slot;
        if ((*slot)->last_use < (*oldest)->last_use) oldest = slot;
    }
    return oldest;
}

/* What one visit to the library is for, and what came of it. */
typedef struct request {
    const gpu_convolution *convolution;
    void *tensors[PLACE_COUNT], *workspace; /* to run it */
    size_t workspace_bytes;
    bool runs;

    cudnn_plan plan;
    bool is_new;
    char reason[CUDNN_REASON_BYTES];
} request;

/* That cuDNN has no plan is remembered too; its other troubles may pass. */
static cudnnStatus_t find_plan(tn_scope *s, cudnn_device *d, request *r) {
    const gpu_convolution *c = r->convolution;
    known_plan **slot = slot_for(d, c);
    r->is_new = !*slot || memcmp(&(*slot)->key, c, sizeof *c) != 0;
    if (r->is_new) {
        const cudnnStatus_t status =
            cudnn_make_plan((cudnn_target){d->handle, NULL}, c, &r->plan, r->reason);
        if (status && status != CUDNN_STATUS_NOT_SUPPORTED) return status;
        if (!*slot) *slot = tn_alloc(s, 1, sizeof **slot);
        cudnnBackendDescriptor_t unwanted = *slot ? (*slot)->plan.descriptor : r->plan.descriptor;
        if (unwanted) cudnn.cudnnBackendDestroyDescriptor(unwanted);
        if (!*slot) return CUDNN_STATUS_INTERNAL_ERROR;
        **slot = (known_plan){*c, r->plan, 0};
    }
    (*slot)->last_use = ++d->uses;
    r->plan = (*slot)->plan;
    return r->plan.descriptor ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

/* A handle cannot be made during a capture, and an ordinary run always comes before one. */
static cudnnStatus_t serve(tn_scope *s, cudnn_device *d, const cuda_stream *state, request *r) {
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    if (!d->handle && state->kind == STREAM_CAPTURE) return CUDNN_STATUS_NOT_INITIALIZED;
    if (!d->handle && (status = cudnn.cudnnCreate(&d->handle))) d->handle = NULL;
    if (!status) status = cudnn.cudnnSetStream(d->handle, state->handle);
    if (!status) status = find_plan(s, d, r);
    if (status || !r->runs) return status;
    if (r->plan.workspace_bytes > r->workspace_bytes)
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    status = cudnn_execute(d->handle, &r->plan, r->tensors, r->workspace);
    if (status) cudnn.cudnnGetLastErrorString(r->reason, sizeof r->reason);
    return status;
}

static cudnnStatus_t visit(tn_scope *s, int device, CUstream stream, request *r) {
    cuda_stream *state = cuda_start_work(s, device, stream);
    if (!state) return CUDNN_STATUS_EXECUTION_FAILED;
    tn_mutex_lock(&devices[device].lock);
    const cudnnStatus_t status = serve(s, &devices[device], state, r);
    tn_mutex_unlock(&devices[device].lock);
    cuda_finish_work(s, device, state, "a convolution", CUDA_SUCCESS);
    return status;
}

/* cuDNN loads kernels as it needs them, and has several names for finding no room. */
static bool may_lack_memory(cudnnStatus_t status) {
    return status == CUDNN_STATUS_NOT_INITIALIZED || status >= CUDNN_STATUS_INTERNAL_ERROR;
}

static tn_status ask(tn_scope *s, int device, CUstream stream, request *r) {
    cudnnStatus_t status = visit(s, device, stream, r);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    if (may_lack_memory(status) && cuda_find_stream(device, stream)->kind == STREAM_CAPTURE)
        /* A graph would keep the slower kernel for good. */
        return tn_fail(s, TN_ERROR_MEMORY, "cuDNN has no room on cuda:%d (%s)", device,
                       cudnn.cudnnGetErrorString(status));
    if (may_lack_memory(status) && gpu_make_room(s, device)) status = visit(s, device, stream, r);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);

    if (!status && r->is_new)
        tn_log_message(s, TN_LOG_INFO, "cuda:%d has cuDNN's engine %d for the convolution %s",
                       device, (int)r->plan.engine, describe(r->convolution).text);
    const bool is_known_refusal = status == CUDNN_STATUS_NOT_SUPPORTED && !*r->reason;
    if (status && !is_known_refusal)
        tn_log_message(
            s, TN_LOG_WARN,
            "cuDNN declined on cuda:%d (%s: %s), so a slower kernel runs the convolution %s",
            device, cudnn.cudnnGetErrorString(status), r->reason, describe(r->convolution).text);
    return status ? TN_ERROR_UNSUPPORTED : TN_OK;
}

static size_t workspace_for(tn_scope *s, int device, void *stream, const gpu_convolution *c) {
    request r = {.convolution = c};
    return ask(s, device, stream, &r) == TN_OK ? r.plan.workspace_bytes : 0;
}

static void *address_at(gpu_memory memory) {
    return memory.buffer ? pointer_to(address_of(memory.buffer, memory.offset)) : NULL;
}

static tn_status run(tn_scope *s, int device, void *stream, const gpu_convolution *c,
                     const gpu_memory tensors[PLACE_COUNT], gpu_memory workspace,
                     size_t workspace_bytes, int *fused) {
    request r = {.convolution = c,
                 .workspace = address_at(workspace),
                 .workspace_bytes = workspace_bytes,
                 .runs = true};
    for (int place = 0; place < PLACE_COUNT; place++) r.tensors[place] = address_at(tensors[place]);
    const tn_status status = ask(s, device, stream, &r);
    *fused = r.plan.fuses;
    return status;
}

const gpu_convolution_library cuda_convolution_library = {takes, workspace_for, run};
