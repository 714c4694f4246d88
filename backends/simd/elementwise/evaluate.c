/* Gathering a tile's inputs, and running a program's steps on them. */
#include "backends/simd/elementwise/evaluate.h"

#include "backends/simd/strided.h"

enum { SPARE_BYTES = 64 }; /* for the micro-kernels that gather */

int64_t tile_capacity(const program *p, int64_t bytes) {
    const int buffers =
        __builtin_popcount(p->inputs | p->filled << FIRST_CONSTANT_SLOT) + p->temporary_count;
    const int64_t room = EVALUATOR_BYTES / buffers - SPARE_BYTES;
    return max(64, min(bytes, room) >> p->widest_shift & -64);
}

void evaluator_start(evaluator *ev, const program *p, const void *const *inputs, int64_t capacity) {
    const int64_t bytes = round_up(capacity << p->widest_shift, 64) + SPARE_BYTES;
    char *next = ev->memory;
    ev->program = p;
    ev->divided_by_zero = false;
    for (unsigned left = p->inputs; left; left &= left - 1, next += bytes) {
        const int i = __builtin_ctz(left);
        ev->inputs[i] = inputs[i];
        ev->gathered[i].buffer = next;
        ev->gathered[i].first = NULL;
    }
    for (unsigned left = p->filled; left; left &= left - 1, next += bytes) {
        const int i = __builtin_ctz(left), slot = FIRST_CONSTANT_SLOT + i;
        ev->slots[slot] = next;
        simd.isa.typed->spread[p->shifts[slot]](next, &p->constants[i], 0, 1, capacity);
    }
    for (int i = 0; i < p->temporary_count; i++, next += bytes)
        ev->slots[FIRST_TEMPORARY_SLOT + i] = next;
}

/* An input that is broadcast shows the same matrix to many tiles, and is gathered once. */
static char *gather(evaluator *ev, const tile *t, int input) {
    const int shift = ev->program->shifts[input];
    const int64_t row_stride = t->row_strides[input], column_stride = t->column_strides[input];
    char *first = (char *)ev->inputs[input] + (t->offsets[input] << shift);
    if ((column_stride == 1 || t->columns == 1) && (t->rows == 1 || row_stride == t->columns))
        return first;

    char *buffer = ev->gathered[input].buffer;
    if (ev->gathered[input].first == first && ev->gathered[input].columns == t->columns &&
        ev->gathered[input].rows >= t->rows)
        return buffer;
    ev->gathered[input].first = first;
    ev->gathered[input].rows = t->rows;
    ev->gathered[input].columns = t->columns;
    const typed_kernels *kernels = simd.isa.typed;
    const bool is_one_row = row_stride == t->columns * column_stride;
    const int64_t rows = is_one_row ? 1 : t->rows;
    const int64_t columns = is_one_row ? t->rows * t->columns : t->columns;
    if (column_stride == 1)
        kernels->pack_rows(buffer, first, row_stride << shift, rows, columns << shift);
    else if (column_stride == 0)
        kernels->spread[shift](buffer, first, row_stride, rows, columns);
    else if (column_stride == 2 && (rows == 1 || (row_stride != 1 && columns > MAX_LANES)))
        kernels->thin[shift](buffer, first, row_stride, rows, columns);
    else
        copy_tile(buffer, columns, 1, first, row_stride, column_stride, rows, columns, shift);
    return buffer;
}

static void run_step(evaluator *ev, const step *s, void *out, int64_t count) {
    void *a = ev->slots[s->in[0]], *b = ev->slots[s->in[1]];
    if (s->kind == STEP_MAP) {
        s->kernel(out, a, b, count, s->p, s->q);
        return;
    }
    switch (s->kind) {
    case STEP_SELECT:
        simd.isa.typed->select[s->shift](out, a, b, ev->slots[s->in[2]], count);
        break;
    case STEP_CHECK_DIVISOR: ev->divided_by_zero |= memchr(a, 0, (size_t)count) != NULL; break;
    case STEP_QUANTIZE: simd.isa.quantize(out, a, count, s->quantization); break;
    case STEP_DEQUANTIZE: simd.isa.dequantize(out, a, count, s->quantization); break;
    case STEP_LOOK_UP: simd.isa.look_up_bytes(out, a, count, s->table); break;
    default: simd.isa.quantized_add(out, a, b, count, s->quantization); break;
    }
}

const void *evaluate(evaluator *ev, const tile *t, void *out) {
    const program *p = ev->program;
    const int64_t count = t->rows * t->columns;
    for (unsigned left = p->inputs; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        ev->slots[i] = gather(ev, t, i);
    }
    for (int i = 0; i < p->step_count; i++) {
        const step *s = &p->steps[i];
        run_step(ev, s, out && i + 1 == p->step_count ? out : ev->slots[s->out], count);
    }
    if (out && p->step_count == 0)
        memmove(out, ev->slots[p->result], (size_t)count << size_shift(p->dtype));
    return out ? out : ev->slots[p->result];
}
