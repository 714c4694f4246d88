/* Loads OpenBLAS into a namespace of its own.
 *
 * A copy of OpenBLAS has one thread count, and takes it from the environment as it loads. We need
 * 1, and the program needs its own, whether it loads OpenBLAS before us or after. A namespace has
 * its own C library, and so its own environment, and its own OpenMP. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/openblas/blas.h"

enum { SHARED_KEYS = 4, SETTING_BYTES = 96 };

/* One thread, no binding to CPUs, and those of the user's settings that choose kernels. */
static char **private_environment(void) {
    static const char *const passed[] = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE",
                                         "OPENBLAS_VERBOSE"};
    enum { PASSED = sizeof passed / sizeof *passed, FIXED = 4 };
    static char settings[FIXED + PASSED][SETTING_BYTES] = {
        "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", "OPENBLAS_MAIN_FREE=1",
        "KMP_AFFINITY=disabled"};
    static char *environment[FIXED + PASSED + 1];
    int count = FIXED;
    for (int i = 0; i < PASSED; i++) {
        const char *value = secure_getenv(passed[i]);
        if (value) snprintf(settings[count++], SETTING_BYTES, "%s=%s", passed[i], value);
    }
    for (int i = 0; i < count; i++) environment[i] = settings[i];
    return environment;
}

/* Both C libraries number thread-specific keys from 0, but keep their values in one place. So the
 * next keys that the second gives out must be ones that the first has set aside. */
static void share_keys(void *libc) {
    __typeof__(pthread_key_create) *create;
    __typeof__(pthread_key_delete) *delete;
    memcpy(&create, &(void *){dlsym(libc, "pthread_key_create")}, sizeof create);
    memcpy(&delete, &(void *){dlsym(libc, "pthread_key_delete")}, sizeof delete);
    pthread_key_t reserved[SHARED_KEYS], taken;
    int count = 0;
    while (count < SHARED_KEYS && pthread_key_create(&reserved[count], NULL) == 0) count++;
    while (create && create(&taken, NULL) == 0) continue;
    while (delete &&count > 0) delete (reserved[--count]);
}

void *blas_open_privately(tn_scope *s) {
    static void *libc; /* it stays for another try, since namespaces are few */
    if (!libc && (libc = dlmopen(LM_ID_NEWLM, LIBC_SO, RTLD_NOW | RTLD_LOCAL))) share_keys(libc);
    char ***environment = libc ? dlsym(libc, "environ") : NULL;
    void *library = NULL;
    Lmid_t space;
    if (environment && dlinfo(libc, RTLD_DI_LMID, &space) == 0) {
        *environment = private_environment();
        library = dlmopen(space, BLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
        if (!library)
            library = dlmopen(space, OPENBLAS_FOLDER "/" BLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    }
    if (!library)
        tn_fail(s, TN_ERROR_PLUGIN, "cannot load OpenBLAS (Debian: libopenblas0): %s", dlerror());
    return library;
}
