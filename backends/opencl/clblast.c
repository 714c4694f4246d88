/* Large GEMMs through CLBlast, which is opened when the backend starts. */
#include <string.h>

#include "backends/opencl/opencl.h"

#include <clblast_c.h>

/* CLBlast compiles for seconds at its first call, takes a launch or more for each matrix and fuses
 * nothing, so smaller and thinner products are left to the shared kernels. */
enum { MIN_MACS = 512 * 512 * 512, MIN_SIDE = 128 };

static __typeof__(CLBlastSgemm) *sgemm;
static __typeof__(CLBlastDgemm) *dgemm;

const char *opencl_open_clblast(void) {
    void *library = tn_library_open("libclblast.so.1", NULL);
    void *single = library ? tn_library_symbol(library, "CLBlastSgemm") : NULL;
    void *twice = library ? tn_library_symbol(library, "CLBlastDgemm") : NULL;
    if (!single || !twice)
        return "cannot load libclblast.so.1 (Debian: libclblast1), so large products may be slower";
    memcpy(&sgemm, &single, sizeof single);
    memcpy(&dgemm, &twice, sizeof twice);
    return NULL;
}

static bool is_worth_it(const gpu_gemm *g) {
    return (g->dtype == TN_F32 || g->dtype == TN_F64) && g->m >= MIN_SIDE && g->n >= MIN_SIDE &&
           g->k >= MIN_SIDE && (double)g->m * (double)g->n * (double)g->k >= MIN_MACS;
}

static size_t offset_of(const gpu_gemm *g, const gpu_matrix *m, int64_t index) {
    return m->memory.offset / (size_t)(tn_dtype_bits(g->dtype) / 8) +
           (size_t)(index * m->batch_stride);
}

/* CLBlast's offsets are ints. */
static bool offsets_fit(const gpu_gemm *g, const gpu_matrix *m, int64_t rows, int64_t columns) {
    return offset_of(g, m, g->batch - 1) + (size_t)((m->transposed ? columns : rows) * m->ld) <=
           INT32_MAX;
}

#define TRANSPOSE(m) ((m).transposed ? CLBlastTransposeYes : CLBlastTransposeNo)
#define MATRIX(m) (m).memory.buffer, offset_of(g, &(m), i), (size_t)(m).ld
#define GEMM_ARGUMENTS                                                                             \
    CLBlastLayoutRowMajor, TRANSPOSE(g->a), TRANSPOSE(g->b), (size_t)g->m, (size_t)g->n,           \
        (size_t)g->k, 1, MATRIX(g->a), MATRIX(g->b), 0, MATRIX(g->c), &queue, NULL

static CLBlastStatusCode queue_gemm(cl_command_queue queue, const gpu_gemm *g, int64_t i) {
    return g->dtype == TN_F32 ? sgemm(GEMM_ARGUMENTS) : dgemm(GEMM_ARGUMENTS);
}

tn_status opencl_gemm(tn_scope *s, int device, void *stream, const gpu_gemm *g, bool *fused) {
    *fused = false;
    if (!sgemm || !is_worth_it(g) || !offsets_fit(g, &g->a, g->m, g->k) ||
        !offsets_fit(g, &g->b, g->k, g->n) || !offsets_fit(g, &g->c, g->m, g->n))
        return TN_ERROR_UNSUPPORTED;
    for (int64_t i = 0; i < g->batch; i++) {
        CLBlastStatusCode code = queue_gemm(stream, g, i);
        if ((code == CLBlastTempBufferAllocFailure || code == CLBlastOpenCLOutOfResources) &&
            gpu_make_room(s, device))
            code = queue_gemm(stream, g, i);
        if (code == CLBlastSuccess) continue;
        /* Such as no room for its temporary buffers, which the shared kernels do not need. */
        tn_log_message(s, TN_LOG_WARN, "CLBlast declined a product on opencl:%d (error %d)", device,
                       code);
        return TN_ERROR_UNSUPPORTED;
    }
    return TN_OK;
}
