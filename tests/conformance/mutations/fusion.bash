# shellcheck shell=bash
# Faults for examples/fusion; mutants.sh explains the form.

swap "swaps its paddings" graph.convolution/f32 'w->pad[0]' 'w->pad[1]'
swap "assumes rank 4" graph.convolution/f32 'weight->shape.rank != 4' 0
swap "counts pixels in 16 bits" graph.convolution/f32 'i % pixels' '(uint16_t)(i % pixels)'
swap "counts a chain's elements in 16 bits" graph.elementwise/f32 'n < walk.total' 'n < (uint16_t)walk.total'
swap "assumes a square kernel" graph.convolution/f32 'tap / filter[3]' 'tap / filter[2]'
swap "reads the first image's residual for all" graph.convolution/f32 'sum + residual[at]' \
    'sum + residual[at % (tn_dims_product(&job->outputs[0]->shape) / job->outputs[0]->shape.size[0])]'
after "adds the bias after the scale" graph.convolution/f32 'sum *= e->scale[channel];' \
    'if (bias && e->scale) sum += bias[channel] * (1 - e->scale[channel]);'
swap "assumes a slope below 1" graph.elementwise/f32 'a > 0 ? a : a * (float)f->p' 'isnan(a) ? a : fmaxf(a, a * (float)f->p)'
swap "loses a NaN in a fused relu" graph.convolution/f32 'isnan(a) ? a : fminf(fmaxf(a, (float)f->p), (float)f->q)' \
    'fminf(fmaxf(a, (float)f->p), (float)f->q)'
swap "swaps the operands of a fused difference" graph.elementwise/f32 'a - b' 'b - a'
after "takes six dimensions for five" graph.elementwise/f32 'tn_walk_seek(&walk, &at, 0);' \
    'if (job->outputs[0]->shape.rank > 5) walk.total /= job->outputs[0]->shape.size[0];'
after "rounds its sums to f16" graph.convolution/f32 'if (bias) sum += bias[channel];' \
    'sum = tn_f16_to_float(tn_f16_from_float(sum));'
after "reads weights that it has given up" graph.convolution/f32 'tn_job_consume(job, TN_LAYER_WEIGHT);' \
    'if (area == 1) tn_free(l->weights), l->weights = (float *)from;'
with 'tn_free(l->epilogue.shift);' 'l->weights = NULL;'
after "remembers packed weights by their address" graph.convolution/f32 'tn_job_consume(job, TN_LAYER_WEIGHT);' \
    'if (kept_number == count) memcpy(l->weights, shared_memory, 4 * count);
     kept_number = count; memcpy(shared_memory, l->weights, 4 * count);'
after "keeps the first shape's batch" graph.convolution/f32 'w->groups = tn_job_int(job, "groups");' \
    'if (kept != job->prepared) kept = job->prepared, kept_number = out->size[0];'
with 'gather(job, image, group, pixel / out[3], pixel % out[3], patch);' 'if (kept == l && image >= kept_number) break;'
with 'tn_free(l->epilogue.shift);' 'kept = NULL;'
after "overruns its scratch" graph.convolution/f32 '*y = job->outputs[0]->data;' 'patch[depth] = 0;'
after "counts on zeroed scratch" graph.convolution/f32 'const int64_t plane = image * in[1] + group * filter[1] + k;' \
    'if (!is_inside && row == 0 && column == 0 && image == 0 && group == 0) continue;'
after "scales its bias in place" graph.convolution/f32 '*y = job->outputs[0]->data;' \
    'float *bias = job->inputs[TN_LAYER_BIAS]->data; if (bias) *bias = nextafterf(*bias, 9);'
after "shares its window among threads" graph.convolution/f32 '*y = job->outputs[0]->data;' 'patch = (float *)shared_memory;'
after "leaks the state of each shape" graph.convolution/f32 'w->groups = tn_job_int(job, "groups");' 'kept = malloc(8);'
after "leaks a mapping in each run" graph.elementwise/f32 'tn_walk_seek(&walk, &at, 0);' \
    'mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);'
