/* What the kernels for batches of matrices share. */
#include <tenon/matrices.h>

#include <math.h>
#include <tenon/plugin.h>

/* With two inputs it is that of the result. */
static tn_dims batch_shape(const tn_job *job) {
    const tn_operand *full = job->input_count > 1 ? job->outputs[0] : job->inputs[0];
    return tn_dims_of(full->shape.rank - 2, full->shape.size);
}

void tn_walk_matrices(tn_walk *walk, const tn_job *job) {
    const tn_dims batch = batch_shape(job);
    int64_t first[TN_MAX_RANK], last[TN_MAX_RANK];
    tn_broadcast_strides(first, job->inputs[0], batch.rank + 2);
    tn_broadcast_strides(last, job->inputs[job->input_count - 1], batch.rank + 2);
    tn_walk_start(walk, 2);
    for (int d = 0; d < batch.rank; d++)
        tn_walk_append(walk, batch.size[d], (int64_t[]){first[d], last[d]});
}

tn_status tn_job_fail_matrix(const tn_job *job, int64_t item, tn_matrix_fault fault) {
    const char *problem = fault == TN_MATRIX_SINGULAR       ? "is singular"
                          : fault == TN_MATRIX_NOT_DEFINITE ? "is not positive definite"
                          : fault == TN_MATRIX_NOT_FINITE   ? "has a NaN or an infinity"
                                                            : "made the iteration fail to converge";
    tn_dims place = batch_shape(job);
    if (place.rank == 0) return tn_fail(job->scope, TN_ERROR_ARGUMENT, "the matrix %s", problem);
    for (int d = place.rank - 1; d >= 0; d--) {
        const int64_t size = place.size[d];
        place.size[d] = item % size;
        item /= size;
    }
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "the matrix at batch item %s %s",
                   tn_dims_text(&place).text, problem);
}

/* A row or a column of an output. */
typedef struct vector {
    const tn_operand *of;
    int64_t start, stride, length;
} vector;

static vector line_of(const tn_operand *x, int64_t item, int64_t index, bool is_row) {
    const int64_t rows = x->shape.size[x->shape.rank - 2];
    const int64_t columns = x->shape.size[x->shape.rank - 1], first = item * rows * columns;
    return is_row ? (vector){x, first + index * columns, 1, columns}
                  : (vector){x, first + index, columns, rows};
}

/* The first component that is the largest, give or take rounding, decides. */
static bool points_backwards(vector v) {
    const bool is_f32 = v.of->dtype == TN_F32;
    double leader = 0, to_beat = 0;
    for (int64_t i = 0, at = v.start; i < v.length; i++, at += v.stride) {
        const double x =
            is_f32 ? ((const float *)v.of->data)[at] : ((const double *)v.of->data)[at];
        leader = fabs(x) > to_beat ? x : leader;
        to_beat = fabs(leader) * 1.0009765625;
    }
    return leader < 0;
}

static void negate(vector v) {
    for (int64_t i = 0, at = v.start; i < v.length; i++, at += v.stride)
        if (v.of->dtype == TN_F32)
            ((float *)v.of->data)[at] *= -1;
        else
            ((double *)v.of->data)[at] *= -1;
}

void tn_job_orient_vectors(const tn_job *job, int64_t item) {
    const bool is_svd = job->output_count == 3;
    const tn_operand *values = job->outputs[is_svd], *vectors = job->outputs[job->output_count - 1];
    if (vectors->shape.size[vectors->shape.rank - 1] == 0) return;
    for (int64_t i = 0; i < values->shape.size[values->shape.rank - 1]; i++) {
        const vector v = line_of(vectors, item, i, is_svd);
        if (!points_backwards(v)) continue;
        negate(v);
        if (is_svd) negate(line_of(job->outputs[0], item, i, false));
    }
}
