/* OpenBLAS is loaded only when needed and starts no threads, and a program's own copy is
 * left be. */
#include "tests/tap.h"

#include <dirent.h>
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY "libopenblas.so.0"

static int thread_count(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; tasks && (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    if (tasks) closedir(tasks);
    return count;
}

/* Large enough for OpenBLAS to thread if it may. */
static bool multiplies(tn_scope *s) {
    tn_tensor *twos = tn_contiguous(s, tn_expand(s, tn_scalar(s, 2, TN_F32), TN_DIMS(200, 200)));
    const float *product = tn_data(s, tn_matmul(s, twos, twos), TN_F32);
    for (int i = 0; product && i < 200 * 200; i++)
        if (product[i] != 800) return false;
    return product != NULL;
}

static bool leaves_own_copy_alone(void) {
    void (*set_threads)(int);
    int (*get_threads)(void);
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) return false;
    *(void **)&set_threads = dlsym(library, "openblas_set_num_threads");
    *(void **)&get_threads = dlsym(library, "openblas_get_num_threads");
    set_threads(3);
    int before = get_threads();
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_backends(s, "openblas");
    return multiplies(s) && get_threads() == before;
}

int main(void) {
    if (access(tap_build_path("modules/.libs/openblas.so"), R_OK) != 0) {
        puts("1..0 # SKIP the openblas backend was not built");
        return 0;
    }
    int status = 1;
    pid_t child = fork();
    if (child == 0) _exit(!leaves_own_copy_alone());
    waitpid(child, &status, 0);
    tap_int(status, 0, "a program that loaded OpenBLAS itself keeps its thread count");

    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    int threads = thread_count();
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, 1);
    tap_ok(tn_plugin_at(0) && !dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD),
           "loading the plugins does not load OpenBLAS");
    tn_scope_set_backends(s, "openblas");
    tap_ok(multiplies(s) && dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD), "using the backend does");
    tap_int(thread_count(), threads, "OpenBLAS starts no thread");
    sched_getaffinity(0, sizeof after, &after);
    tap_ok(CPU_EQUAL(&before, &after), "the caller's affinity is as it was");
    tn_scope_free(s);
    return tap_done();
}
