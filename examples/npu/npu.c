/* An int8 accelerator with a graph compiler and static shapes. It has no kernels for single
 * operators: it selects quantised layers, and compiles each partition into a list of instructions.
 * The "device" is the functions under "The machine", and its memory is the host's.
 *
 *     cc -shared -fPIC -O2 npu.c -o npu.so $(pkg-config --cflags --libs tenon) -lm
 *     tenon conform ./npu.so
 *     tenon run model-int8.onnx --plugin ./npu.so --backend npu --explain
 *
 * With -DNPU_RUNTIME_ONLY it has no compiler, and runs what `tenon compile` has made. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/compiler.h>
#include <tenon/plugin.h>
#include <tenon/qdq.h>
#include <tenon/system.h>

/* A program. It is one block with offsets and no pointers, since other processes will load it. */

typedef enum opcode { CONVOLVE, MAX_POOL, MEAN, ADD, CONVERT } opcode;
typedef enum bank { INPUT, OUTPUT, SCRATCH } bank;

/* Elements in row-major order, as [n, c, h, w]. */
typedef struct tensor {
    bank bank;
    tn_dtype dtype; /* u8 or i8; f32 at a model's edges */
    int64_t place;  /* which input or output, or an offset in the scratch */
    int64_t n, c, h, w;
    float scale;
    int32_t zero_point;
} tensor;

typedef struct channel {
    float scale, bias; /* real = sum * scale + bias */
    int32_t zero_point;
} channel;

typedef struct instruction {
    opcode opcode;
    float low, high; /* of the real result */
    tensor x, other, y;
    int64_t kernel[2], stride[2], dilation[2], pad[2], groups;
    int64_t channels, weights; /* offsets in the program, of channel[y.c] and of int8_t[] */
} instruction;

typedef struct program {
    int64_t count, scratch_bytes;
    instruction instructions[];
} program;

/* The machine. */

/* A signed byte is an unsigned one with its top bit flipped, less 128. */
typedef struct bytes {
    uint8_t *at;
    int32_t flip, zero;
} bytes;

static bytes open_tensor(const tn_job *job, const tensor *t) {
    const tn_operand *from = t->bank == INPUT    ? job->inputs[t->place]
                             : t->bank == OUTPUT ? job->outputs[t->place]
                                                 : job->scratch;
    const int32_t flip = t->dtype == TN_I8 ? 128 : 0;
    uint8_t *start = (uint8_t *)from->buffer + from->offset;
    return (bytes){t->bank == SCRATCH ? start + t->place : start, flip, t->zero_point + flip};
}

static int32_t centred(bytes x, int64_t i) { return (x.at[i] ^ x.flip) - x.zero; }

static float fetch(const tensor *t, bytes x, int64_t i) {
    return t->dtype == TN_F32 ? ((float *)x.at)[i] : (float)centred(x, i) * t->scale;
}

static void store(const instruction *op, bytes y, int64_t i, float real) {
    if (op->y.dtype == TN_F32) {
        ((float *)y.at)[i] = real;
        return;
    }
    real = isnan(real) ? 0 : fminf(fmaxf(real, op->low), op->high);
    const float code = nearbyintf(real / op->y.scale) + (float)y.zero;
    y.at[i] = (uint8_t)((int32_t)fminf(fmaxf(code, 0), 255) ^ y.flip);
}

/* Element `i` of a convolution's or a pooling's result. */
static float slide(const program *p, const instruction *op, bytes x, int64_t i) {
    const tensor *in = &op->x, *out = &op->y;
    const int64_t column = i % out->w, row = i / out->w % out->h;
    const int64_t c = i / (out->w * out->h) % out->c, n = i / (out->w * out->h * out->c);
    const int64_t depth = in->c / op->groups, area = op->kernel[0] * op->kernel[1];
    const int64_t first = n * in->c + c / (out->c / op->groups) * depth, plane = in->h * in->w;
    const bool pools = op->opcode == MAX_POOL;
    const channel own = pools ? (channel){0} : ((const channel *)((char *)p + op->channels))[c];
    const int8_t *filter = pools ? NULL : (const int8_t *)p + op->weights + c * depth * area;
    int32_t sum = 0;
    float largest = -INFINITY;
    for (int64_t tap = 0; tap < area; tap++) {
        const int64_t h = row * op->stride[0] + tap / op->kernel[1] * op->dilation[0] - op->pad[0];
        const int64_t w =
            column * op->stride[1] + tap % op->kernel[1] * op->dilation[1] - op->pad[1];
        if (h < 0 || h >= in->h || w < 0 || w >= in->w) continue;
        const int64_t at = first * plane + h * in->w + w;
        if (pools) largest = fmaxf(largest, fetch(in, x, at));
        for (int64_t k = 0; !pools && k < depth; k++)
            sum += centred(x, at + k * plane) * (filter[k * area + tap] - own.zero_point);
    }
    return pools ? largest : (float)sum * own.scale + own.bias;
}

static float average(const tensor *in, bytes x, int64_t i) {
    const int64_t plane = in->h * in->w;
    int64_t total = 0;
    for (int64_t k = 0; k < plane; k++) total += centred(x, i * plane + k);
    return (float)total / (float)plane * in->scale;
}

static void execute(const program *p, const instruction *op, const tn_job *job) {
    const bytes x = open_tensor(job, &op->x), y = open_tensor(job, &op->y);
    const bytes other = op->opcode == ADD ? open_tensor(job, &op->other) : x;
    const int64_t count = op->y.n * op->y.c * op->y.h * op->y.w;
    for (int64_t i = 0; i < count; i++) {
        switch (op->opcode) {
        case CONVOLVE:
        case MAX_POOL: store(op, y, i, slide(p, op, x, i)); break;
        case MEAN: store(op, y, i, average(&op->x, x, i)); break;
        case ADD: store(op, y, i, fetch(&op->x, x, i) + fetch(&op->other, other, i)); break;
        case CONVERT: store(op, y, i, fetch(&op->x, x, i)); break;
        }
    }
}

/* The runtime. A run writes only its outputs and its scratch, so threads can share a program. */

static tn_status run(tn_job *job) {
    static const char *const names[] = {"convolve", "max_pool", "mean", "add", "convert"};
    const program *p = job->prepared;
    for (int64_t i = 0; i < p->count && !tn_job_cancelled(job); i++) {
        const int64_t start = tn_clock_ns();
        execute(p, &p->instructions[i], job);
        tn_job_add_timing(job, tn_clock_ns() - start, "instruction %d: %s", (int)i,
                          names[p->instructions[i].opcode]);
    }
    return TN_OK;
}

static tn_status load(tn_scope *s, int device, const void *code, size_t size, void **loaded,
                      size_t *scratch_bytes) {
    (void)device;
    *scratch_bytes = (size_t)((const program *)code)->scratch_bytes;
    *loaded = tn_alloc(s, size, 1);
    if (*loaded) memcpy(*loaded, code, size);
    return tn_scope_status(s);
}

/* What the machine can run. */

enum { LONGEST_SUM = 32768 }; /* of products of 9-bit numbers, in an int32_t */

static bool is(const tn_node *node, const char *op) { return node->op == tn_op_find(op); }

static bool is_bytes(const tn_qdq_operand *x) {
    return x->scales && (x->value->dtype == TN_U8 || x->value->dtype == TN_I8);
}

static bool is_activation(const tn_qdq_operand *x) {
    return is_bytes(x) && x->dim < 0 && !x->value->constant;
}

static const char *check_window(const tn_qdq *layer, int pads) {
    if (layer->inputs[0].value->shape.rank != 4) return "it is not two-dimensional";
    if (layer->inputs[pads].value && !layer->inputs[pads].value->constant)
        return "its padding is not constant";
    return NULL;
}

static const char *check_weights(const tn_qdq *layer) {
    const tn_qdq_operand *weight = &layer->inputs[1], *bias = &layer->inputs[2];
    const tn_dims *shape = &weight->value->shape;
    if (!is_bytes(weight) || !weight->value->constant || weight->dim > 0 || shape->rank < 2)
        return "its weights are not constant bytes with a scale for each filter";
    if (tn_dims_product(shape) > LONGEST_SUM * shape->size[0]) return "its sums may overflow";
    if (bias->value && !tn_match_per_channel(bias->value, 1, 0, shape->size[0]))
        return "its bias is not a constant for each filter";
    return NULL;
}

static bool averages_planes(const tn_qdq *layer) {
    const tn_attr *dims = tn_node_attr(layer->node, "dims");
    unsigned chosen = 0;
    for (int i = 0; i < dims->count; i++) chosen |= 1U << (dims->as.ints[i] & 3);
    return layer->inputs[0].value->shape.rank == 4 && chosen == (1U << 2 | 1U << 3);
}

/* Sets the opcode, or gives the reason why there is none. Sizes may be unknown. */
static const char *check(const tn_qdq *layer, opcode *code) {
    const tn_node *node = layer->node;
    const tn_qdq_operand *x = &layer->inputs[0], *other = &layer->inputs[1], *y = &layer->output;
    const bool is_edge = is(node, "quantize") || is(node, "dequantize");
    if (!(is_activation(x) || (is_edge && x->value->dtype == TN_F32)) ||
        !(is_activation(y) || (is_edge && y->value->dtype == TN_F32)))
        return "an activation is not bytes with one scale";
    /* A later release may add an attribute that changes what the operator means. */
    static const char known[] = "kernel stride dilation groups dims keepdim start_dim end_dim "
                                "zero_copies dim dtype saturate";
    if (!tn_node_has_only(node, known)) return "it has an attribute that the device lacks";

    *code = is(node, "convolution") || is(node, "linear") ? CONVOLVE
            : is(node, "max_pool")                        ? MAX_POOL
            : is(node, "mean")                            ? MEAN
            : is(node, "add")                             ? ADD
                                                          : CONVERT;
    switch (*code) {
    case CONVOLVE:
        if (is(node, "convolution") && check_window(layer, 3)) return check_window(layer, 3);
        return check_weights(layer);
    case MAX_POOL: return check_window(layer, 1);
    case MEAN: return averages_planes(layer) ? NULL : "it is not over height and width";
    case ADD:
        if (is_activation(other) && tn_dims_equal(&x->value->shape, &other->value->shape))
            return NULL;
        return "it does not add two activations of one shape";
    default:
        if (is_edge || is(node, "flatten") || is(node, "reshape")) return NULL;
        return "there is no instruction for it";
    }
}

static tn_status select_layers(tn_scope *s, tn_offer *offer) {
    const tn_matcher matcher = tn_matcher_of(offer);
    const char *skipped = tn_backend_option(s, "npu.skip");
    for (int i = 0; i < tn_graph_node_count(matcher.graph); i++) {
        const tn_node *node = tn_match_node(&matcher, i, NULL);
        if (!node) continue;
        tn_qdq layer = {.size = sizeof layer};
        opcode code = CONVERT;
        const char *problem =
            tn_match_qdq(&matcher, i, &layer) ? check(&layer, &code) : layer.problem;
        if (skipped && is(node, skipped)) problem = "the option npu.skip names it";
        if (problem)
            tn_offer_decline(offer, i, "%s", problem);
        else
            tn_offer_select(offer, layer.fusion.nodes, layer.fusion.node_count, code != CONVERT);
    }
    return tn_scope_status(s);
}

/* The compiler. */
#ifndef NPU_RUNTIME_ONLY

typedef struct assembler {
    tn_scope *scope;
    const tn_graph *graph;
    program *program;
    size_t size;
    int64_t *places; /* for each value: 1 + its offset in the scratch, or 0 */
} assembler;

/* Makes room at the program's end, and gives its offset. The program may move. */
static int64_t append(assembler *a, size_t size) {
    const size_t start = a->size, end = start + (size + 7) / 8 * 8;
    char *larger = tn_realloc(a->scope, a->program, end, 1);
    if (!larger) return 0;
    memset(larger + start, 0, end - start);
    a->program = (program *)larger;
    a->size = end;
    return (int64_t)start;
}

/* A real compiler would give the scratch of values that have died to later ones. */
static tensor describe(assembler *a, const tn_qdq_operand *operand, bool as_rows) {
    const tn_value *value = operand->value;
    const int64_t *size = value->shape.size, count = tn_dims_product(&value->shape);
    tensor t = {SCRATCH,
                value->dtype,
                0,
                count,
                1,
                1,
                1,
                (float)tn_qdq_scale(operand, 0),
                tn_qdq_zero_point(operand, 0)};
    if (as_rows) {
        t.c = size[value->shape.rank - 1];
        t.n = count / t.c;
    } else if (value->shape.rank == 4) {
        t.n = size[0], t.c = size[1], t.h = size[2], t.w = size[3];
    }
    for (int i = 0; i < tn_graph_input_count(a->graph); i++)
        if (tn_graph_input(a->graph, i)->index == value->index) t.bank = INPUT, t.place = i;
    for (int i = 0; i < tn_graph_output_count(a->graph); i++)
        if (tn_graph_output(a->graph, i)->index == value->index) t.bank = OUTPUT, t.place = i;
    if (t.bank != SCRATCH) return t;
    if (!a->places[value->index]) {
        a->places[value->index] = 1 + a->program->scratch_bytes;
        a->program->scratch_bytes += count;
    }
    t.place = a->places[value->index] - 1;
    return t;
}

/* An empty list means ones, and so does one that the operator lacks. */
static int64_t read_size(const tn_node *node, const char *name, int dim) {
    const tn_attr *attr = tn_node_attr(node, name);
    return attr && attr->count ? attr->as.ints[dim] : 1;
}

static void assemble_window(const tn_qdq *layer, instruction *op) {
    const tn_node *node = layer->node;
    const bool pools = op->opcode == MAX_POOL, convolves = is(node, "convolution");
    const tn_value *weight = layer->inputs[1].value, *pads = layer->inputs[pools ? 1 : 3].value;
    for (int d = 0; d < 2; d++) {
        op->kernel[d] = convolves ? weight->shape.size[2 + d] : read_size(node, "kernel", d);
        op->stride[d] = read_size(node, "stride", d);
        op->dilation[d] = read_size(node, "dilation", d);
        /* Those after each dimension, which come next, show only in the result's size. */
        op->pad[d] = pads ? (int64_t)tn_channel_value(pads, d) : 0;
    }
    op->groups = pools ? op->x.c : convolves ? tn_node_attr(node, "groups")->as.integer : 1;
}

static void assemble_weights(assembler *a, const tn_qdq *layer, instruction *op) {
    const tn_qdq_operand *weight = &layer->inputs[1], *bias = &layer->inputs[2];
    const size_t count = (size_t)tn_numel(weight->value->constant);
    op->channels = append(a, (size_t)op->y.c * sizeof(channel));
    op->weights = append(a, count);
    /* A constant may have any strides. This gives it in row-major order. */
    uint8_t *codes = (uint8_t *)a->program + op->weights;
    if (tn_to_host(a->scope, weight->value->constant, codes, count, TN_DTYPE_DEFAULT)) return;
    const int32_t flip = weight->value->dtype == TN_U8 ? 128 : 0;
    for (size_t i = 0; i < count; i++) codes[i] ^= (uint8_t)flip;

    channel *channels = (channel *)((char *)a->program + op->channels);
    for (int64_t c = 0; c < op->y.c; c++) {
        const double stored = bias->value ? tn_channel_value(bias->value, c) : 0;
        channels[c].scale = op->x.scale * (float)tn_qdq_scale(weight, c);
        channels[c].bias = (float)((stored - tn_qdq_zero_point(bias, c)) * tn_qdq_scale(bias, c));
        channels[c].zero_point = tn_qdq_zero_point(weight, c) - flip;
    }
}

static void assemble(assembler *a, const tn_qdq *layer, opcode code) {
    const bool as_rows = is(layer->node, "linear"); /* a convolution of pictures of one pixel */
    instruction op;
    memset(&op, 0, sizeof op);
    op.opcode = code;
    op.low = (float)layer->low;
    op.high = (float)layer->high;
    op.x = describe(a, &layer->inputs[0], as_rows);
    op.y = describe(a, &layer->output, as_rows);
    if (code == ADD) op.other = describe(a, &layer->inputs[1], false);
    if (code == CONVOLVE || code == MAX_POOL) assemble_window(layer, &op);
    if (code == CONVOLVE) assemble_weights(a, layer, &op);
    a->program->instructions[a->program->count++] = op;
}

/* The graph has only what select_layers took, now with every size known. */
static tn_status compile(tn_scope *s, int device, const tn_graph *graph, void **code,
                         size_t *size) {
    (void)device;
    const tn_matcher matcher = tn_matcher_of_graph(graph);
    const int count = tn_graph_node_count(graph);
    assembler a = {s, graph, NULL, 0,
                   tn_scope_alloc(s, (size_t)tn_graph_value_count(graph), sizeof *a.places)};
    append(&a, sizeof(program) + (size_t)count * sizeof(instruction));
    bool fits = true;
    for (int i = 0; i < count && fits && tn_scope_status(s) == TN_OK; i++) {
        tn_qdq layer = {.size = sizeof layer};
        opcode own = CONVERT;
        if (!tn_match_qdq(&matcher, i, &layer)) continue;
        fits = !check(&layer, &own); /* two sizes that were unknown may differ after all */
        if (fits) assemble(&a, &layer, own);
    }
    *code = a.program;
    *size = a.size;
    return fits ? tn_scope_status(s) : TN_ERROR_UNSUPPORTED;
}
#endif

/* The driver. A buffer is an address that the host can use too, so plans copy nothing. */

static int count_devices(void) { return 1; }

static tn_status allocate(tn_scope *s, int device, size_t size, void **buffer) {
    if (size <= UINT32_MAX && (*buffer = malloc(size))) return TN_OK;
    return tn_fail(s, TN_ERROR_MEMORY, "npu:%d has no room for %zu bytes", device, size);
}

static void release(int device, void *buffer) {
    (void)device;
    free(buffer);
}

static tn_status upload(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                        const void *host, size_t size) {
    (void)s, (void)device, (void)stream;
    memcpy((char *)buffer + offset, host, size);
    return TN_OK;
}

static tn_status download(tn_scope *s, int device, void *stream, void *buffer, size_t offset,
                          void *host, size_t size) {
    (void)s, (void)device, (void)stream;
    memcpy(host, (char *)buffer + offset, size);
    return TN_OK;
}

static void *host_address(int device, void *buffer) {
    (void)device;
    return buffer;
}

static tn_status import_host(tn_scope *s, int device, void *host, size_t size, void **buffer,
                             size_t *offset) {
    (void)s, (void)device, (void)size;
    *buffer = host;
    *offset = 0;
    return TN_OK;
}

static const tn_device_ops devices = {
    .size = sizeof(tn_device_ops),
    .count = count_devices,
    .allocate = allocate,
    .free = release,
    .upload = upload,
    .download = download,
    .host_address = host_address,
    .import_host = import_host,
};

static const tn_compiler compiler = {
    .size = sizeof(tn_compiler),
    .static_shapes = true,
    .least_worth = 1, /* conversions alone are not worth the trip */
#ifndef NPU_RUNTIME_ONLY
    .compile = compile,
#endif
    .load = load,
    .run = run,
    .unload = tn_free,
};

static const tn_backend backend = {
    .size = sizeof(tn_backend),
    .name = "npu",
    .device_kind = "npu",
    .devices = &devices,
    .claim = select_layers,
    .plan_options = "skip",
    .compiler = &compiler,
};

/* Cached programs are good for one version. Raise it with any change to the compiler. */
static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "npu",
    .version = "2.0",
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
