/* Choosing a toolkit. One of any minor version runs on a driver of its major version or later. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cudnn.h"

#ifndef CUDA_TOOLKIT
#define CUDA_TOOLKIT NULL
#endif

/* The major versions whose interfaces api.h describes. */
enum { NEWEST_TOOLKIT = 13, OLDEST_TOOLKIT = 12, MAX_PLACES = 4 };

typedef struct search {
    const char *places[MAX_PLACES]; /* "" is the loader's path */
    int count;
    char problem[1024]; /* with the first NVRTC that was passed over */
} search;

static void add_place(search *where, const char *place) {
    if (place) where->places[where->count++] = place;
}

void cuda_explain_old_device(const cuda_device *d, char *text, size_t capacity) {
    snprintf(text, capacity,
             "%s has compute capability %d.%d, which NVRTC %d.%d no longer compiles for; install "
             "an older toolkit (CUDA 12 goes back to 5.0)",
             d->name, d->capability.major, d->capability.minor, cuda_nvrtc.version.major,
             cuda_nvrtc.version.minor);
}

static bool try_nvrtc(search *where, const char *place, int major) {
    if (!cuda_open_nvrtc(place, major)) return false;
    bool runs = major <= cuda_driver.version.major, serves = false;
    for (cuda_device *d = cuda_devices; runs && d < cuda_devices + cuda_device_count; d++) {
        d->target = cuda_target_for(d->capability);
        serves |= d->target.number != 0;
    }
    if (serves || *where->problem) return serves;
    if (runs)
        cuda_explain_old_device(cuda_devices, where->problem, sizeof where->problem);
    else
        snprintf(where->problem, sizeof where->problem,
                 "the toolkit is CUDA %d.%d (%s), but the driver runs CUDA up to %d.%d; update the "
                 "driver, or install a CUDA %d toolkit",
                 cuda_nvrtc.version.major, cuda_nvrtc.version.minor, cuda_nvrtc.path,
                 cuda_driver.version.major, cuda_driver.version.minor, cuda_driver.version.major);
    return false;
}

/* A cuBLAS of another major version than NVRTC's may have dropped the device. */
static void find_cublas(const search *where, int first) {
    for (int i = 0; i < where->count; i++)
        if (cuda_open_cublas(where->places[(first + i) % where->count], cuda_nvrtc.version.major))
            return;
}

static void find_cudnn(const search *where, int first) {
    for (int i = 0; i < where->count; i++)
        if (cuda_open_cudnn(where->places[(first + i) % where->count], cuda_driver.version.major))
            return;
}

static tn_status fail_without_nvrtc(tn_scope *s, const search *where) {
    char list[1024] = "";
    for (int i = 0; i < where->count; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "",
                 *where->places[i] ? where->places[i] : "the loader's path");
    return tn_fail(s, TN_ERROR_DEVICE,
                   "the driver (CUDA %d.%d) sees %s, but the toolkit's compiler is missing: no "
                   "libnvrtc.so.%d or .%d in %s; install the CUDA toolkit, or name its folder with "
                   "TENON_OPTIONS=cuda.toolkit=DIR",
                   cuda_driver.version.major, cuda_driver.version.minor, cuda_devices[0].name,
                   NEWEST_TOOLKIT, OLDEST_TOOLKIT, list);
}

tn_status cuda_find_toolkit(tn_scope *s, const char *chosen, bool wants_cublas) {
    search where = {.count = 0};
    add_place(&where, chosen);
    if (!chosen) {
        const char *home = tn_environment("CUDA_HOME");
        add_place(&where, CUDA_TOOLKIT);
        add_place(&where, home && *home ? home : NULL);
        add_place(&where, "");
        add_place(&where, "/usr/local/cuda");
    }
    for (int i = 0; i < where.count; i++)
        for (int major = NEWEST_TOOLKIT; major >= OLDEST_TOOLKIT; major--) {
            if (!try_nvrtc(&where, where.places[i], major)) continue;
            if (wants_cublas) find_cublas(&where, i);
            if (cuda_options.cudnn) find_cudnn(&where, i);
            return TN_OK;
        }
    return *where.problem ? tn_fail(s, TN_ERROR_DEVICE, "%s", where.problem)
                          : fail_without_nvrtc(s, &where);
}
