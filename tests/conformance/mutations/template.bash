# shellcheck shell=bash
# Faults for examples/backend, whose device is a thread; mutants.sh explains the form.

# A missing wait shows only while the device is behind the host, which this makes certain.
lags() { with '== sizeof c;) {' 'usleep(200);'; }

after "returns from a wait too soon" device.copies 'sem_t done;' 'return TN_OK;'
lags
after "downloads without waiting for its kernels" matmul/f32 \
    'void *host, size_t bytes) {
    command *c = tn_alloc(s, 1, sizeof *c);' 'memcpy(host, memory_of(buffer, offset), bytes); tn_free(c); return TN_OK;'
lags
after "uploads without waiting for its kernels" matmul/f32 'command *c = tn_alloc(s, 1, sizeof *c + bytes);' \
    'memcpy(memory_of(buffer, offset), host, bytes); tn_free(c); return TN_OK;'
lags
after "reads an upload's source after it has returned" device.uploads 'if (c) memcpy(c->x, host, bytes);' 'c->from = (void *)host;'
lags
after "has one argument block for all that is queued" matmul/f32 'c->inputs = job->input_count;' \
    'if (c->run == matmul) kept = (char *)memory_of(job->outputs[0]->buffer, job->outputs[0]->offset);'
with 'tn_operand a = c->x[0], b = c->x[1];' '((command *)c)->x[2].data = kept;'
lags
after "leaks a command for each kernel" add/f32 'c->inputs = job->input_count;' 'kept = malloc(sizeof *c);'
swap "ignores the offset of a view" add/f32 'memory_of(c->x[i].buffer, c->x[i].offset)' 'memory_of(c->x[i].buffer, 0)'
swap "joins sixteen tensors at most" cat/f32 'x < y' 'x < y && x < c->x + 16'
swap "has indices of 16 bits" index_select/f32 'k < 0 && c->wrap ? k + size : k' 'k < 0 ? (c->wrap ? k + size : k) : (uint16_t)k'
