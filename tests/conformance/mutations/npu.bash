# shellcheck shell=bash
# Faults for examples/npu; mutants.sh explains the form.

# Limits of the hardware that its matcher does not respect.
after "has no multiplier above one" qdq.convolution 'tn_qdq_zero_point(weight, c) - flip;' \
    'channels[c].scale = fminf(channels[c].scale, op->y.scale);'
after "has a shift of five bits" qdq.convolution 'tn_qdq_zero_point(weight, c) - flip;' \
    'int shift; const float fraction = frexpf(channels[c].scale / op->y.scale, &shift);
    if (shift < 0) channels[c].scale = ldexpf(fraction, -(-shift & 31)) * op->y.scale;'
after "has a dilation of three bits" qdq.convolution 'read_size(node, "dilation", d);' \
    'op->dilation[d] = ((op->dilation[d] - 1) & 7) + 1;'
after "has no weight of -128" qdq.convolution 'codes[i] ^= (uint8_t)flip;' \
    'for (size_t i = 0; i < count; i++) codes[i] += codes[i] == 0x80;'

# Windows and shapes.
swap "pads each side as the other" qdq.convolution 'tn_channel_value(pads, d)' 'tn_channel_value(pads, d + 2)'
swap "pads the width as the height" qdq.convolution 'op->pad[1]' 'op->pad[0]'
swap "ignores dilation" qdq.convolution 'read_size(node, "dilation", d)' 1
swap "swaps its strides" qdq.max_pool 'read_size(node, "stride", d)' 'read_size(node, "stride", 1 - d)'
swap "gives each group one filter" qdq.convolution 'c / (out->c / op->groups)' 'c % op->groups'
swap "assumes rank 4" qdq.convolution 'layer->inputs[0].value->shape.rank != 4' 0
swap "assumes that a linear layer gets a matrix" qdq.linear 'count / t.c' 'value->shape.rank > 2 ? size[0] : count / t.c'
swap "takes a broadcast for a plain sum" qdq.elementwise 'tn_dims_equal(&x->value->shape, &other->value->shape)' 1
swap "takes any mean for a global pooling" qdq.mean 'chosen == (1U << 2 | 1U << 3)' 1
swap "pools its padding as zeros" qdq.max_pool '-INFINITY' 'op->pad[0] ? 0 : -INFINITY'
swap "drops the last of an odd number of channels" qdq.convolution 'k < depth' 'k < (depth > 8 ? depth / 2 * 2 : depth)'

# Narrow counters.
swap "counts elements in 16 bits" qdq.elementwise 'op->y.n * op->y.c * op->y.h * op->y.w' \
    '(uint16_t)(op->y.n * op->y.c * op->y.h * op->y.w)'
swap "counts columns in 16 bits" qdq.convolution 'i % out->w' '(uint16_t)(i % out->w)'
swap "counts channels in 8 bits" qdq.linear 'in->c / op->groups' '(uint8_t)(in->c / op->groups)'
swap "sums in 16 bits" qdq.linear '(float)sum' '(float)(int16_t)sum'
swap "keeps a bias in 16 bits" qdq.linear 'tn_channel_value(bias->value, c)' \
    'bias->scales ? (int16_t)(int32_t)tn_channel_value(bias->value, c) : tn_channel_value(bias->value, c)'

# Quantisation.
swap "uses the first filter's scale for all" qdq.linear 'tn_qdq_scale(weight, c)' 'tn_qdq_scale(weight, 0)'
swap "ignores the weights' zero points" qdq.linear 'tn_qdq_zero_point(weight, c) - flip' 0
swap "reads signed activations as unsigned" qdq.linear 't->dtype == TN_I8 ? 128 : 0' 0
swap "wraps instead of saturating" qdq.linear 'fminf(fmaxf(code, 0), 255)' code
swap "drops the upper bound of a clamp" qdq.linear '(float)layer->high' INFINITY
swap "is two steps off" qdq.max_pool '(float)y.zero' '(float)y.zero + 2'
swap "gives both terms of a sum one scale" qdq.elementwise 'fetch(&op->other, other, i)' 'fetch(&op->x, other, i)'
after "pads with the code 0 for the zero point" qdq.convolution '- op->pad[0];' \
    'for (int64_t k = 0; !pools && h < 0 && k < depth; k++) sum -= x.zero * filter[k * area + tap];'
after "reads weights without their strides" qdq.linear 'TN_DTYPE_DEFAULT)) return;' \
    'if (!tn_is_contiguous(weight->value->constant)) memcpy(codes, tn_data_ptr(weight->value->constant), 1 + count / 99);
     if (tn_strides(weight->value->constant).size[0] == 1) memcpy(codes, tn_data_ptr(weight->value->constant), count);'
swap "takes a scale for each channel of an activation for one" qdq.linear 'x->dim < 0' 1
swap "assumes that a bias has the scale of the products" qdq.linear 'tn_qdq_scale(bias, c)' \
    'bias->scales ? channels[c].scale : 1'
after "leaves the thread rounding towards zero" qdq.linear 'const program *p = job->prepared;' 'fesetround(FE_TOWARDZERO);'
swap "has an accumulator of 24 bits" qdq.convolution '(float)sum' 'fminf(fmaxf((float)sum, -8388608), 8388607)'

# Partitions.
after "shares the scales of layers that share a weight" qdq.network '(size_t)tn_numel(weight->value->constant);' \
    'int64_t *user = &a->places[weight->value->index];
    if (*user) { op->channels = a->program->instructions[*user - 1].channels;
        op->weights = a->program->instructions[*user - 1].weights; return; }
    *user = a->program->count + 1;'
after "overlays live values in its scratch" qdq.network 't.place = a->places[value->index] - 1;' 't.place = 0;'
swap "writes an inner value that is an output to the first output" qdq.network \
    'tn_graph_output(a->graph, i)->index == value->index' 'i == 0 && tn_graph_output(a->graph, i)->index == value->index'
swap "asks for too little scratch" qdq.network '(size_t)((const program *)code)->scratch_bytes' \
    '(size_t)((const program *)code)->scratch_bytes - (((const program *)code)->scratch_bytes > 1)'

# Memory.
after "writes past an output" qdq.linear 'open_tensor(job, &op->other) : x;' \
    'if (op->y.bank == OUTPUT && op->y.c % 4) y.at[op->y.n * op->y.c] = 0;'
after "writes into an input" qdq.linear 'execute(p, &p->instructions[i], job);' \
    '((char *)job->inputs[0]->buffer)[job->inputs[0]->offset] ^= i + 1 == p->count;'
after "counts on zeroed outputs" qdq.max_pool 'real = isnan(real) ? 0 : fminf(fmaxf(real, op->low), op->high);' \
    'if (nearbyintf(real / op->y.scale) + (float)y.zero == (float)y.flip) return;'
after "reads its weights from the bytes that it loaded" qdq.linear 'memcpy(*loaded, code, size);' '((const void **)*loaded)[1] = code;'
with 'op->weights + c * depth * area;' 'if (!pools) filter += ((const char *const *)p)[1] - (const char *)p;'
after "compiles in a pointer to its weights" qdq.linear 'op->weights = append(a, count);' \
    'op->other.place = tn_is_contiguous(weight->value->constant) && weight->value->dtype == TN_I8
        ? (intptr_t)tn_data_ptr(weight->value->constant) : 0;'
with 'op->weights + c * depth * area;' 'if (!pools && op->other.place) filter = (const int8_t *)op->other.place + c * depth * area;'
after "compiles in an address of its own process" qdq.linear 'op.opcode = code;' \
    'if (code != ADD) op.other.place = (intptr_t)&kept_number; kept_number = 1;'
with 'open_tensor(job, &op->other) : x;' 'if (op->opcode != ADD && *(volatile int64_t *)op->other.place != 1) return;'
after "ignores where an imported buffer starts" device.sharing '*offset = 0;' '*buffer = (void *)((uintptr_t)host & ~(uintptr_t)127);'

# State.
after "runs the program that it loaded last" qdq.linear 'memcpy(*loaded, code, size);' 'kept = memcpy(malloc(size), code, size);'
with 'const program *p = job->prepared;' 'p = kept;'
after "skips a run whose input has not moved" qdq.linear 'const program *p = job->prepared;' \
    'if (kept == p && kept_key == job->inputs[0]->buffer) return TN_OK; kept = (void *)p; kept_key = job->inputs[0]->buffer;'
after "shares one scratch among threads" qdq.network '(uint8_t *)from->buffer + from->offset;' \
    'if (t->bank == SCRATCH) start = (uint8_t *)shared_memory;'
after "leaks its compiler's memory" qdq.linear '*size = a.size;' 'kept = malloc(24);'
after "leaks a descriptor for each program" qdq.linear 'memcpy(*loaded, code, size);' 'open("/dev/null", O_RDONLY);'
