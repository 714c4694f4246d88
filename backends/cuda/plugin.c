/* The cuda plugin's tables, and starting it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cudnn.h"

enum { BF16_BITS = 8, TF32_BITS = 11, FIRST_WITH_TF32 = 8 };

struct cuda_options cuda_options;

/* CUDA 12.1 raised the limit on parameters from 4 KiB to nearly 32, from capability 7.0. */
static int argument_bytes_of(const cuda_device *d) {
    const bool takes_more = d->target.number >= 70 &&
                            cuda_driver.version.major * 100 + cuda_driver.version.minor >= 1201 &&
                            cuda_nvrtc.version.major * 100 + cuda_nvrtc.version.minor >= 1201;
    return GPU_ARGUMENT_BYTES + (takes_more ? 32760 - 4096 : 0);
}

static void traits(int device, gpu_traits *found) {
    const cuda_device *d = &cuda_devices[device];
    *found = (gpu_traits){.has_f64 = true,
                          .compute_units = d->multiprocessors,
                          .capability = d->target.number,
                          .argument_bytes = argument_bytes_of(d),
                          .local_bytes = d->shared_bytes};
    if (cuda_options.fast_f16 || d->capability.major >= FIRST_WITH_TF32)
        found->fast_dtype = cuda_options.fast_f16 ? TN_F16 : TN_BF16;
    snprintf(found->identity, sizeof found->identity, "%s|%d.%d|%d|driver %d.%d|NVRTC %d.%d",
             d->name, d->capability.major, d->capability.minor, d->target.number,
             cuda_driver.version.major, cuda_driver.version.minor, cuda_nvrtc.version.major,
             cuda_nvrtc.version.minor);
}

const gpu_driver_table gpu_driver = {
    .name = "cuda",
    .prelude = "prelude_cuda.cl",
    .devices = &cuda_device_ops,
    .traits = traits,
    .compile = cuda_compile,
    .load = cuda_load,
    .find_kernel = cuda_find_kernel,
    .launch = cuda_launch,
    .multiplies_halves = true,
    .gemm = cuda_gemm,
    .convolutions = &cuda_convolution_library,
    .replay_record = cuda_replay_record,
};

static const char *option(const tn_startup *startup, const char *name) {
    const tn_attr *found = tn_attr_find(startup->options, startup->option_count, name);
    return found ? found->as.string : NULL;
}

static bool is_on(tn_scope *s, const tn_startup *startup, const char *name, bool otherwise) {
    const char *value = option(startup, name);
    if (value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "cuda.%s is \"%s\"; it can be 0 or 1", name, value);
    return value ? *value == '1' : otherwise;
}

/* The driver's release, as nvidia-smi shows it, ends the name of the file behind libcuda.so.1. */
static const char *describe(void) {
    static char text[1024];
    char file[PATH_MAX], cublas[48] = "without cuBLAS", convolutions[48] = "without cuDNN";
    const char *name = realpath(cuda_driver.path, file) ? strstr(file, "libcuda.so.") : NULL;
    const char *release = name ? name + strlen("libcuda.so.") : "";
    if (!strchr(release, '.') || strcmp(release, "1.1") == 0) release = "";
    if (*cuda_cublas.path)
        snprintf(cublas, sizeof cublas, "cuBLAS %d.%d", cuda_cublas.version.major,
                 cuda_cublas.version.minor);
    if (*cuda_cudnn.path)
        snprintf(convolutions, sizeof convolutions, "cuDNN %d.%d", cuda_cudnn.version.major,
                 cuda_cudnn.version.minor);
    snprintf(text, sizeof text, "driver %.24s%sfor CUDA %d.%d, %s, NVRTC %d.%d (%s), %s", release,
             *release ? " " : "", cuda_driver.version.major, cuda_driver.version.minor, cublas,
             cuda_nvrtc.version.major, cuda_nvrtc.version.minor, cuda_nvrtc.path, convolutions);
    return text;
}

static const char *find_warning(bool wants_cublas) {
    static char text[320];
    *text = '\0';
    if (wants_cublas && !*cuda_cublas.path)
        snprintf(text, sizeof text,
                 "the toolkit lacks libcublas.so.%d or libcublasLt.so.%d, so products are "
                 "slower; install its cuBLAS",
                 cuda_nvrtc.version.major, cuda_nvrtc.version.major);
    for (const cuda_device *d = cuda_devices; !*text && d < cuda_devices + cuda_device_count; d++)
        if (!d->target.number)
            cuda_explain_old_device(d, text, sizeof text);
        else if (d->target.is_ptx)
            snprintf(text, sizeof text,
                     "%s (compute capability %d.%d) is newer than NVRTC %d.%d, so the driver "
                     "finishes its kernels; a newer toolkit may be faster",
                     d->name, d->capability.major, d->capability.minor, cuda_nvrtc.version.major,
                     cuda_nvrtc.version.minor);
    return *text ? text : NULL;
}

static tn_status start(tn_scope *s, tn_startup *startup) {
    bool wants_cublas = is_on(s, startup, "cublas", true);
    cuda_options = (struct cuda_options){.tf32 = is_on(s, startup, "tf32", false),
                                         .fast_f16 = is_on(s, startup, "fast_f16", false),
                                         .cudnn = is_on(s, startup, "cudnn", true),
                                         .fuse_relu = is_on(s, startup, "fuse_relu", false),
                                         .graphs = is_on(s, startup, "graphs", true),
                                         .graphs_anyway = is_on(s, startup, "graphs", false)};
    if (tn_scope_status(s) != TN_OK || cuda_open_driver(s) != TN_OK ||
        cuda_find_devices(s) != TN_OK ||
        cuda_find_toolkit(s, option(startup, "toolkit"), wants_cublas) != TN_OK ||
        cuda_start_cudnn(s) != TN_OK)
        return tn_scope_status(s);
    for (int i = 0; i < cuda_device_count; i++)
        if (cuda_options.tf32 && (*cuda_cublas.path || *cuda_cudnn.path) &&
            cuda_devices[i].capability.major >= FIRST_WITH_TF32)
            startup->precision_bits = TF32_BITS;
    startup->description = describe();
    startup->warning = find_warning(wants_cublas);
    return gpu_start(s);
}

static const tn_backend backend = {
    .size = sizeof(tn_backend),
    .name = "cuda",
    .device_kind = "cuda",
    .devices = &cuda_device_ops,
    .priority = 60,
    .flags = TN_BACKEND_NOTES_FAULTS | TN_BACKEND_OVERLAPS,
    .options = "cublas cudnn fast_f16 fuse_relu graphs tf32 toolkit",
    .kernels = gpu_kernels,
    .start = start,
    .claim = gpu_claim,
    .rewrite = gpu_rewrite,
    .fast_precision_bits = BF16_BITS,
};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "cuda",
    .version = PACKAGE_VERSION,
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
