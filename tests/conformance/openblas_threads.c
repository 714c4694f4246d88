/* OpenBLAS is loaded only when needed and starts no threads, and the program finds its own copy,
 * its affinity and its environment as they would be without tenon. */
#include "tests/tap.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static bool is_mapped(void) {
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4096]; maps && fgets(line, sizeof line, maps);)
        found |= strstr(line, "/libopenblas") != NULL;
    if (maps) fclose(maps);
    return found;
}

/* Large enough for OpenBLAS to thread if it may. */
static bool multiplies(int threads) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, threads);
    tn_scope_set_backends(s, "openblas");
    tn_tensor *twos = tn_contiguous(s, tn_expand(s, tn_scalar(s, 2, TN_F32), TN_DIMS(200, 200)));
    const float *product = tn_data(s, tn_matmul(s, twos, twos), TN_F32);
    bool is_right = product != NULL;
    for (int i = 0; product && i < 200 * 200; i++) is_right &= product[i] == 800;
    tn_scope_free(s);
    return is_right;
}

/* Those of the program's own copy. */
static int (*get_threads)(void);
static void (*set_threads)(int);

static void load_own_copy(void) {
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library) _exit(0);
    *(void **)&set_threads = dlsym(library, "openblas_set_num_threads");
    *(void **)&get_threads = dlsym(library, "openblas_get_num_threads");
}

static int count_without_tenon(void) {
    load_own_copy();
    return get_threads();
}

static int count_after_tenon(void) { return multiplies(2) ? count_without_tenon() : 0; }

static atomic_bool is_watching, has_changed;
static pid_t watched;

/* Looks at another thread's affinity, and at the program's OpenBLAS, for as long as it is told to.
 */
static void *watch(void *unused) {
    cpu_set_t before, now;
    int threads = get_threads ? get_threads() : 0;
    sched_getaffinity(watched, sizeof before, &before);
    is_watching = true;
    while (is_watching) {
        sched_getaffinity(watched, sizeof now, &now);
        if (!CPU_EQUAL(&before, &now) || (get_threads && get_threads() != threads))
            has_changed = true;
    }
    return unused;
}

static int multiplies_unnoticed(void) {
    pthread_t watcher;
    watched = getpid();
    if (pthread_create(&watcher, NULL, watch, NULL) != 0) return false;
    while (!is_watching) sched_yield();
    bool is_right = multiplies(1) && multiplies(2);
    is_watching = false;
    pthread_join(watcher, NULL);
    return is_right && !has_changed;
}

static int keeps_own_count(void) {
    load_own_copy();
    set_threads(3);
    int before = get_threads();
    return multiplies_unnoticed() && get_threads() == before;
}

static int in_child(int (*task)(void)) {
    int status = 0;
    pid_t child = fork();
    if (child == 0) _exit(task());
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static int variable_count(void) {
    int count = 0;
    while (environ[count]) count++;
    return count;
}

int main(void) {
    if (access(tap_build_path("modules/.libs/openblas.so"), R_OK) != 0) {
        puts("1..0 # SKIP the openblas backend was not built");
        return 0;
    }
    setenv("OPENBLAS_NUM_THREADS", "2", 1);
    setenv("OMP_NUM_THREADS", "2", 1);
    tap_int(in_child(keeps_own_count), true,
            "a program that loaded OpenBLAS itself has its thread count at every moment");
    int plain = in_child(count_without_tenon);
    tap_ok(plain > 0 && in_child(count_after_tenon) == plain,
           "one that loads it later gets the count that it would without tenon");
    tap_int(in_child(multiplies_unnoticed), true, "the caller's affinity never changes");

    int threads = thread_count(), variables = variable_count();
    pthread_key_t key;
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, &key);
    tap_ok(tn_plugin_at(0) && !is_mapped(), "loading the plugins does not load OpenBLAS");
    tap_ok(multiplies(1) && is_mapped(), "using the backend does");
    tap_int(thread_count(), threads, "OpenBLAS starts no thread");
    const char *setting = getenv("OPENBLAS_NUM_THREADS");
    tap_ok(variable_count() == variables && setting && strcmp(setting, "2") == 0 &&
               pthread_getspecific(key) == &key,
           "the environment and thread-specific values are as they were");
    return tap_done();
}
