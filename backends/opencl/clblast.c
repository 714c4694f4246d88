/* Large matrix products through CLBlast, which is opened when the backend starts. */
#include <string.h>

#include "backends/opencl/opencl.h"

#include <clblast_c.h>

/* CLBlast compiles for seconds at its first call, takes a launch or more for each matrix and fuses
 * nothing, so smaller and thinner products are left to the shared kernels. */
enum { FEWEST_MULTIPLICATIONS = 512 * 512 * 512, SHORTEST_SIDE = 128 };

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
    return (g->dtype == TN_F32 || g->dtype == TN_F64) && g->m >= SHORTEST_SIDE &&
           g->n >= SHORTEST_SIDE && g->k >= SHORTEST_SIDE &&
           (double)g->m * (double)g->n * (double)g->k >= FEWEST_MULTIPLICATIONS;
}

static size_t offset_of(const gpu_gemm *g, const gpu_matrix *m, int64_t index) {
    return m->memory.offset / (size_t)(tn_dtype_bits(g->dtype) / 8) +
           (size_t)(index * m->batch_stride);
}

/* CLBlast's offsets are ints. */
static bool is_within_reach(const gpu_gemm *g, const gpu_matrix *m, int64_t rows, int64_t columns) {
    return offset_of(g, m, g->batch - 1) +
               (size_t)((m->transposed ? columns : rows) * m->leading) <=
           INT32_MAX;
}

#define FORM(m) ((m).transposed ? CLBlastTransposeYes : CLBlastTransposeNo)
#define MATRIX(m) (m).memory.buffer, offset_of(g, &(m), i), (size_t)(m).leading
#define PRODUCT                                                                                    \
    CLBlastLayoutRowMajor, FORM(g->a), FORM(g->b), (size_t)g->m, (size_t)g->n, (size_t)g->k, 1,    \
        MATRIX(g->a), MATRIX(g->b), 0, MATRIX(g->c), &queue, NULL

static CLBlastStatusCode multiply(cl_command_queue queue, const gpu_gemm *g, int64_t i) {
    return g->dtype == TN_F32 ? sgemm(PRODUCT) : dgemm(PRODUCT);
}

tn_status opencl_gemm(tn_scope *s, int device, void *stream, const gpu_gemm *g, bool *fused) {
    *fused = false;
    if (!sgemm || !is_worth_it(g) || !is_within_reach(g, &g->a, g->m, g->k) ||
        !is_within_reach(g, &g->b, g->k, g->n) || !is_within_reach(g, &g->c, g->m, g->n))
        return TN_ERROR_UNSUPPORTED;
    for (int64_t i = 0; i < g->batch; i++) {
        CLBlastStatusCode code = multiply(stream, g, i);
        if ((code == CLBlastTempBufferAllocFailure || code == CLBlastOpenCLOutOfResources) &&
            gpu_make_room(s, device))
            code = multiply(stream, g, i);
        if (code == CLBlastSuccess) continue;
        /* Such as no room for its temporary buffers, which the shared kernels do not need. */
        tn_log_message(s, TN_LOG_WARN, "CLBlast declined a product on opencl:%d (error %d)", device,
                       code);
        return TN_ERROR_UNSUPPORTED;
    }
    return TN_OK;
}
