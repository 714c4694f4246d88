/* Opening NVIDIA's libraries. None is ever closed, since they do not all survive that. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cudnn.h"

#define DRIVER "libcuda.so.1"

enum { OLDEST_DRIVER = 12, CUDNN_MAJOR = 9 };

struct cuda_functions cuda;
struct cudnn_functions cudnn;
cuda_library cuda_driver, cuda_nvrtc, cuda_cublas, cuda_cudnn;
bool cuda_has_green_contexts;

/* Notes the first function that is missing. */
static void find(void *library, const char *name, void *function, const char **missing) {
    void *symbol = tn_library_symbol(library, name);
    memcpy(function, &symbol, sizeof symbol);
    if (!symbol && !*missing) *missing = name;
}
#define FIND(result, name, ...) find(library, #name, &cuda.name, &missing);

static void note_path(cuda_library *opened, void *library, const char *function) {
    const char *path = tn_library_path(tn_library_symbol(library, function));
    snprintf(opened->path, sizeof opened->path, "%s", path ? path : "?");
}

tn_status cuda_open_driver(tn_scope *s) {
    const char *problem;
    void *library = tn_library_open(DRIVER, &problem);
    if (!library)
        return tn_fail(s, TN_ERROR_DEVICE,
                       "no NVIDIA driver is installed, or this container was started without the "
                       "GPU (%s)",
                       problem);
    const char *missing = NULL;
    int number = 0;
    GREEN_FUNCTIONS(FIND)
    cuda_has_green_contexts = !missing;
    missing = NULL;
    DRIVER_FUNCTIONS(FIND)
    note_path(&cuda_driver, library, "cuInit");
    if (cuda.cuDriverGetVersion && cuda.cuDriverGetVersion(&number) == CUDA_ERROR_STUB_LIBRARY)
        return tn_fail(s, TN_ERROR_DEVICE,
                       "%s is the toolkit's stub and not a driver; take its folder out of "
                       "LD_LIBRARY_PATH",
                       cuda_driver.path);
    cuda_driver.version = (version){number / 1000, number % 1000 / 10};
    if (number && cuda_driver.version.major < OLDEST_DRIVER)
        return tn_fail(s, TN_ERROR_DEVICE,
                       "the NVIDIA driver runs CUDA up to %d.%d, and %d.0 is needed; install "
                       "driver 525 or later",
                       cuda_driver.version.major, cuda_driver.version.minor, OLDEST_DRIVER);
    return missing ? tn_fail(s, TN_ERROR_DEVICE, "%s has no function %s", cuda_driver.path, missing)
                   : TN_OK;
}

/* NVIDIA's installers use lib64, conda and the wheels lib, and the wheels of CUDA 12 put that in a
 * folder for each `package`. */
static void *open_in(const char *toolkit, const char *package, const char *name, int major) {
    const char *folders[][2] = {{"lib64", ""}, {"lib", ""}, {package, "/lib"}, {".", ""}};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "lib%s.so.%d", name, major);
    void *library = *toolkit ? NULL : tn_library_open(path, NULL);
    for (size_t i = 0; *toolkit && !library && i < sizeof folders / sizeof *folders; i++)
        if (snprintf(path, sizeof path, "%s/%s%s/lib%s.so.%d", toolkit, folders[i][0],
                     folders[i][1], name, major) < PATH_MAX)
            library = tn_library_open(path, NULL);
    return library;
}

/* NVRTC asks the loader for these by name, which finds them outside its path only once open. */
static void open_builtins(void) {
    const char *slash = strrchr(cuda_nvrtc.path, '/');
    char path[PATH_MAX];
    if (!slash) return;
    snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - cuda_nvrtc.path),
             cuda_nvrtc.path, cuda_nvrtc.version.major, cuda_nvrtc.version.minor);
    tn_library_open(path, NULL);
}

bool cuda_open_nvrtc(const char *toolkit, int major) {
    void *library = open_in(toolkit, "cuda_nvrtc", "nvrtc", major);
    const char *missing = NULL;
    if (!library) return false;
    NVRTC_FUNCTIONS(FIND)
    if (missing || cuda.nvrtcVersion(&cuda_nvrtc.version.major, &cuda_nvrtc.version.minor))
        return false;
    note_path(&cuda_nvrtc, library, "nvrtcVersion");
    open_builtins();
    return true;
}

/* cuBLAS links cuBLASLt, so that goes first, from the same toolkit. */
bool cuda_open_cublas(const char *toolkit, int major) {
    void *library = open_in(toolkit, "cublas", "cublasLt", major);
    const char *missing = NULL;
    if (!library) return false;
    CUBLASLT_FUNCTIONS(FIND)
    if (!(library = open_in(toolkit, "cublas", "cublas", major))) return false;
    CUBLAS_FUNCTIONS(FIND)
    if (missing || cuda.cublasGetProperty(MAJOR_VERSION, &cuda_cublas.version.major) ||
        cuda.cublasGetProperty(MINOR_VERSION, &cuda_cublas.version.minor))
        return false;
    note_path(&cuda_cublas, library, "cublasGetProperty");
    return true;
}

/* cuDNN's wheel is a sibling of the folder that has CUDA 13's, which the loader's path may name. */
static void *open_cudnn_in(const char *toolkit) {
    void *library = open_in(toolkit, "cudnn", "cudnn", CUDNN_MAJOR);
    const char *slash = strrchr(cuda_nvrtc.path, '/');
    char parent[PATH_MAX];
    if (library || (!*toolkit && !slash)) return library;
    if (*toolkit)
        snprintf(parent, sizeof parent, "%s/..", toolkit);
    else
        snprintf(parent, sizeof parent, "%.*s/../..", (int)(slash - cuda_nvrtc.path),
                 cuda_nvrtc.path);
    return open_in(parent, "cudnn", "cudnn", CUDNN_MAJOR);
}

/* It opens its other parts itself, when they are first needed. */
bool cuda_open_cudnn(const char *toolkit, int major) {
    void *library = open_cudnn_in(toolkit);
    const char *missing = NULL;
    if (!library) return false;
#define FIND_IN_CUDNN(result, name, ...) find(library, #name, &cudnn.name, &missing);
    CUDNN_FUNCTIONS(FIND_IN_CUDNN)
    if (missing || cudnn.cudnnGetCudartVersion() / 1000 > (size_t)major) return false;
    const int number = (int)cudnn.cudnnGetVersion();
    cuda_cudnn.version = (version){number / 10000, number % 10000 / 100};
    note_path(&cuda_cudnn, library, "cudnnGetVersion");
    return true;
}
