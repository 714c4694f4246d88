/* The emulator's own means: its lock, settings, objects and broken rules. */
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/emulator.h"

emulator_counts counts;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static object *objects;
static bool tolerates;
static char broken[256];

int lock(void) { return pthread_mutex_lock(&mutex); }

void unlock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&mutex);
}

int break_rule(int code, const char *format, ...) {
    LOCKED;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(broken, sizeof broken, format, arguments);
    va_end(arguments);
    if (tolerates) return code;
    fprintf(stderr, "cuda emulator: a rule is broken: %s\n", broken);
    abort();
}

void emulator_tolerate(void) { tolerates = true; }

const char *emulator_broken_rule(void) {
    static char last[sizeof broken];
    LOCKED;
    memcpy(last, broken, sizeof last);
    *broken = '\0';
    return last;
}

const char *setting(const char *name, const char *otherwise) {
    char variable[64];
    snprintf(variable, sizeof variable, "EMULATED_CUDA_%s", name);
    const char *value = getenv(variable);
    return value ? value : otherwise;
}

int version_setting(const char *name, const char *otherwise) {
    int major = 0, minor = 0;
    sscanf(setting(name, otherwise), "%d.%d", &major, &minor);
    return major * 10 + minor;
}

void *take(size_t bytes) {
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory) abort();
    return memory;
}

void *object_new(size_t bytes, const char *kind, CUcontext context) {
    LOCKED;
    /* Off the heap while there is room, or a count of leaks would take them for the plugin's. */
    static max_align_t reserve[(16 << 20) / sizeof(max_align_t)];
    static size_t used;
    const size_t count = (bytes - 1) / sizeof *reserve + 1;
    const bool fits = used + count <= sizeof reserve / sizeof *reserve;
    object *fresh = fits ? (object *)&reserve[used] : take(bytes);
    used += fits ? count : 0;
    *fresh = (object){objects, kind, context};
    return objects = fresh;
}

bool object_is(const void *handle, const char *kind) {
    const object *o = handle;
    return o && o->kind && strcmp(o->kind, kind) == 0;
}
