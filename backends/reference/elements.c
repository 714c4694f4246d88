/* Finding, reading and writing single elements of any dtype, at any alignment. */
#include "backends/reference/elements.h"

void load_as(const tn_operand *x, int64_t at, void *value, tn_dtype dtype) {
    int bits = tn_dtype_bits(x->dtype);
    const uint8_t *bytes = x->data;
    if (bits >= 8) {
        tn_convert(value, dtype, bytes + at * (bits / 8), x->dtype, 1);
        return;
    }
    int per_byte = 8 / bits;
    uint8_t lowest = bytes[at / per_byte] >> (at % per_byte * bits);
    tn_convert(value, dtype, &lowest, x->dtype, 1);
}

void store_as(const tn_operand *y, int64_t at, const void *value, tn_dtype dtype) {
    int bits = tn_dtype_bits(y->dtype);
    uint8_t *bytes = y->data;
    if (bits >= 8) {
        tn_convert(bytes + at * (bits / 8), y->dtype, value, dtype, 1);
        return;
    }
    int per_byte = 8 / bits, shift = (int)(at % per_byte) * bits, mask = (1 << bits) - 1;
    uint8_t lowest = 0;
    tn_convert(&lowest, y->dtype, value, dtype, 1);
    bytes[at / per_byte] = (bytes[at / per_byte] & ~(mask << shift)) | (lowest & mask) << shift;
}

void convert_elements(const tn_job *job, void *to, tn_dtype to_dtype, const void *from,
                      tn_dtype from_dtype, int64_t count) {
    enum { PIECE = 1 << 18 };
    int64_t to_bits = tn_dtype_bits(to_dtype), from_bits = tn_dtype_bits(from_dtype);
    for (int64_t done = 0; done < count && !tn_job_cancelled(job); done += PIECE) {
        char *target = (char *)to + done / 8 * to_bits;
        const char *source = (const char *)from + done / 8 * from_bits;
        int64_t piece = count - done < PIECE ? count - done : PIECE;
        if (to_dtype == from_dtype && to_bits >= 8)
            memmove(target, source, (size_t)(piece * to_bits / 8));
        else
            tn_convert(target, to_dtype, source, from_dtype, piece);
    }
}

position first_position(const tn_dims *shape) {
    return (position){.shape = shape, .valid = tn_dims_product(shape) != 0};
}

position first_job_position(const tn_job *job, const tn_dims *shape) {
    position p = first_position(shape);
    p.valid = p.valid && !tn_job_cancelled(job);
    p.job = job;
    return p;
}

int64_t line_count(const tn_operand *x, int dim) {
    tn_dims others = x->shape;
    others.size[dim] = 1;
    return tn_dims_product(&others);
}

line line_of(const tn_operand *x, int dim, int64_t number) {
    if (x->shape.rank == 0) return (line){.start = 0, .stride = 1, .length = 1};
    line l = {.start = 0, .stride = x->strides[dim], .length = x->shape.size[dim]};
    for (int d = x->shape.rank - 1; d >= 0; d--) {
        if (d == dim) continue;
        l.start += number % x->shape.size[d] * x->strides[d];
        number /= x->shape.size[d];
    }
    return l;
}

int job_dim(const tn_job *job) {
    return tn_wrap_dim(job->scope, tn_job_int(job, "dim"), job->inputs[0]->shape.rank);
}
