/* The openblas plugin's tables. */
#include "backends/openblas/blas.h"

#define LISTED(name, ...) &lapack_##name,

static const tn_backend backend = {
    .size = sizeof(tn_backend),
    .name = "openblas",
    .priority = 50,
    .kernels = (const tn_kernel *const[]){&blas_matmul, &blas_linear, &blas_convolution,
                                          LAPACK_KERNELS(LISTED) NULL},
    .start = blas_start,
};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "openblas",
    .version = PACKAGE_VERSION,
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
