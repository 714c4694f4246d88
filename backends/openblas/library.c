/* Starts OpenBLAS, says what it found, and makes the calls to it. */
#include "backends/openblas/lapack.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* The address space that OpenBLAS maps for each thread that is inside it. */
#define WORKSPACE_BYTES ((size_t)129 << 20)

static struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(openblas_get_config) *get_config;
    __typeof__(openblas_get_corename) *get_corename;
    __typeof__(openblas_get_parallel) *get_parallel;
} blas;

static lapack routines[2]; /* for f32 and f64 */
static bool has_lapack;

/* A build without threads has no locks round its workspaces either, unless it says so. */
static bool reentrant;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static tn_status find(tn_scope *s, void *library, const char *name, void *function) {
    void *symbol = dlsym(library, name);
    if (!symbol) return tn_fail(s, TN_ERROR_PLUGIN, BLAS_LIBRARY " has no function %s", name);
    memcpy(function, &symbol, sizeof symbol);
    return TN_OK;
}

static bool find_lapack(void *library) {
    static float singles[] = {1, -1};
    static double doubles[] = {1, -1};
    routines[0] = (lapack){.one = singles, .minus_one = singles + 1};
    routines[1] = (lapack){.one = doubles, .minus_one = doubles + 1};
#define ROUTINE(name, ...) {#name, offsetof(lapack, name)},
    static const struct {
        const char *name;
        size_t offset;
    } wanted[] = {LAPACK_ROUTINES(ROUTINE)};
    for (size_t i = 0; i < 2 * sizeof wanted / sizeof *wanted; i++) {
        char name[16];
        snprintf(name, sizeof name, "%c%s_", i % 2 ? 'd' : 's', wanted[i / 2].name);
        void *symbol = dlsym(library, name);
        if (!symbol) return false;
        memcpy((char *)&routines[i % 2] + wanted[i / 2].offset, &symbol, sizeof symbol);
    }
    return true;
}

const lapack *blas_lapack(tn_dtype dtype) { return has_lapack ? &routines[dtype == TN_F64] : NULL; }

/* OpenBLAS retries a failed mmap for ever, so it must not be entered without the room. */
static tn_status check_address_space(tn_scope *s) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return TN_OK;
    size_t bytes = WORKSPACE_BYTES * ((size_t)tn_scope_threads(s) + 1);
    void *room = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return tn_fail(s, TN_ERROR_MEMORY,
                       "OpenBLAS needs %zu MiB of address space, more than ulimit -v leaves",
                       bytes >> 20);
    munmap(room, bytes);
    return TN_OK;
}

/* The OPENBLAS_CORETYPE that suits this CPU, if the chosen kernels predate AVX2 and it does not. */
static const char *better_kernels(const char *chosen) {
#if defined(__x86_64__)
    static const char *const old[] = {
        "Katmai", "Coppermine", "Northwood", "Prescott",     "Banias",      "Atom",
        "Core2",  "Penryn",     "Nehalem",   "Dunnington",   "Athlon",      "Opteron",
        "Bobcat", "Barcelona",  "Nano",      "Opteron_SSE3", "Sandybridge", "Unknown"};
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
    bool wide = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq");
    for (size_t i = 0; i < sizeof old / sizeof *old; i++)
        if (strcasecmp(chosen, old[i]) == 0) return wide ? "SkylakeX" : "Haswell";
#endif
    (void)chosen;
    return NULL;
}

static void describe(tn_startup *startup) {
    static char description[160], warning[240];
    char version[32] = "?";
    sscanf(blas.get_config(), "OpenBLAS %31s", version);
    const char *kernels = blas.get_corename(), *better = better_kernels(kernels);
    snprintf(description, sizeof description, "OpenBLAS %s, %s kernels%s", version, kernels,
             has_lapack ? "" : ", without LAPACK");
    startup->description = description;
    if (!better) return;
    snprintf(warning, sizeof warning,
             "OpenBLAS chose its %s kernels, which are several times slower than this CPU allows; "
             "set OPENBLAS_CORETYPE=%s, or install a newer OpenBLAS",
             kernels, better);
    startup->warning = warning;
}

tn_status blas_start(tn_scope *s, tn_startup *startup) {
    if (check_address_space(s) != TN_OK) return tn_scope_status(s);

    void *library = blas_open_privately(s);
    if (!library) return tn_scope_status(s);

    find(s, library, "cblas_sgemm", &blas.sgemm);
    find(s, library, "cblas_dgemm", &blas.dgemm);
    find(s, library, "openblas_get_config", &blas.get_config);
    find(s, library, "openblas_get_corename", &blas.get_corename);
    find(s, library, "openblas_get_parallel", &blas.get_parallel);
    if (tn_scope_status(s) != TN_OK) return tn_scope_status(s);
    if ((strstr(blas.get_config(), "USE64BITINT") != NULL) != (sizeof(blasint) == 8))
        return tn_fail(s, TN_ERROR_PLUGIN,
                       BLAS_LIBRARY " does not take the %zu-bit integers expected",
                       sizeof(blasint) * 8);

    reentrant = blas.get_parallel() != 0 || strstr(blas.get_config(), "USE_LOCKING");
    has_lapack = find_lapack(library);
    describe(startup);
    return TN_OK;
}

bool blas_may_split(void) { return reentrant; }

void blas_take_turn(void) {
    if (!reentrant) pthread_mutex_lock(&turn);
}

void blas_end_turn(void) {
    if (!reentrant) pthread_mutex_unlock(&turn);
}

/* The leading dimension of `lines` lines of `length` adjacent elements; 0 if they are not that. */
static int64_t leading(int64_t lines, int64_t line_stride, int64_t length, int64_t stride) {
    if (length > 1 && stride != 1) return 0;
    if (lines == 1) return length;
    return line_stride >= length && line_stride <= INT_MAX ? line_stride : 0;
}

static int64_t by_rows(const matrix *m) {
    return leading(m->rows, m->row_stride, m->columns, m->column_stride);
}

static int64_t by_columns(const matrix *m) {
    return leading(m->columns, m->column_stride, m->rows, m->row_stride);
}

bool blas_can_read(const matrix *m) { return by_rows(m) != 0 || by_columns(m) != 0; }

void blas_multiply(tn_dtype dtype, const matrix *a, const matrix *b, const matrix *c, bool add) {
    enum CBLAS_TRANSPOSE a_form = by_rows(a) ? CblasNoTrans : CblasTrans;
    enum CBLAS_TRANSPOSE b_form = by_rows(b) ? CblasNoTrans : CblasTrans;
    blasint a_leading = by_rows(a) ? by_rows(a) : by_columns(a);
    blasint b_leading = by_rows(b) ? by_rows(b) : by_columns(b);
    blas_take_turn();
    if (dtype == TN_F32)
        blas.sgemm(CblasRowMajor, a_form, b_form, c->rows, c->columns, a->columns, 1,
                   (const float *)a->data, a_leading, (const float *)b->data, b_leading, add,
                   (float *)c->data, by_rows(c));
    else
        blas.dgemm(CblasRowMajor, a_form, b_form, c->rows, c->columns, a->columns, 1,
                   (const double *)a->data, a_leading, (const double *)b->data, b_leading, add,
                   (double *)c->data, by_rows(c));
    blas_end_turn();
}
