/* Starts workers until one gets to the end, and stops one that hangs. */
#include "conformance/conform.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLLS_PER_SECOND = 10 };

/* Has glibc fill memory as it is allocated and freed, so that a use of either shows in the results,
 * and keep no freed blocks that would look like a leak. The user's own settings come later and win.
 */
static void tune_allocator(bool fills) {
    char text[4096];
    const char *own = getenv("GLIBC_TUNABLES");
    snprintf(text, sizeof text, "glibc.malloc.perturb=%d:glibc.malloc.tcache_count=0%s%s", fills,
             own ? ":" : "", own ? own : "");
    setenv("GLIBC_TUNABLES", text, 1);
}

/* `command` starts with room for the emulator and the program. */
static int start_worker(char *under, char **command, int shared, const sigset_t *mask,
                        pid_t *worker) {
    static char program[4096];
    char **arguments = command + !under[0];
    command[0] = under;
    command[1] = program;
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) return errno;

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, TAP_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, shared, SHARED_DESCRIPTOR);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, mask);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawnp(worker, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Waits for the worker, and describes any end but a good one in p->death. Time is counted in polls,
 * so that a suspended run does not look hung when it goes on. */
static void watch(progress *p, pid_t worker, const sigset_t *child_signal) {
    const struct timespec poll = {0, 1000000000 / POLLS_PER_SECOND};
    unsigned last_beat = p->heartbeat;
    int status = 0;
    for (int64_t quiet = 0; waitpid(worker, &status, WNOHANG) == 0; quiet++) {
        if (p->heartbeat != last_beat) last_beat = p->heartbeat, quiet = 0;
        if (quiet > (int64_t)p->options.timeout * POLLS_PER_SECOND) {
            kill(worker, SIGKILL);
            waitpid(worker, &status, 0);
            snprintf(p->death, sizeof p->death, "hung: no answer in %d s", p->options.timeout);
            return;
        }
        sigtimedwait(child_signal, NULL, &poll);
    }
    if (WIFSIGNALED(status))
        snprintf(p->death, sizeof p->death, "crashed: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 || !p->finished)
        snprintf(p->death, sizeof p->death, "ended the process with status %d",
                 WEXITSTATUS(status));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE) p->finished = true;
}

static int run_workers(progress *p, char **command, int shared) {
    sigset_t child_signal, before;
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &before);
    do {
        pid_t worker = 0;
        p->started = false;
        fflush(stdout);
        int error = start_worker(p->options.under, command, shared, &before, &worker);
        if (error) return error;
        watch(p, worker, &child_signal);
    } while (p->started && !p->finished);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int run_both_rounds(progress *p, const char *const *arguments, int shared) {
    size_t count = 0;
    while (arguments[count]) count++;
    char **command = calloc(count + 5, sizeof *command);
    if (!command) return ENOMEM;
    command[2] = "conform";
    command[3] = WORKER_FLAG;
    memcpy(command + 4, arguments, count * sizeof *command);
    tune_allocator(!p->options.quick);
    int error = run_workers(p, command, shared);
    if (!error && p->cached_count && !p->death[0] && !(p->options.bail && p->failed_tests)) {
        p->is_loading = true;
        p->finished = false;
        error = run_workers(p, command, shared);
    }
    if (p->cache[0]) nftw(p->cache, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(command);
    return error;
}

static void conclude(progress *p) {
    if (p->death[0])
        print_result(stdout, p, false,
                     p->finished ? "the backend shuts down" : "the backend starts", p->death);
    else if (p->started && p->cases == 0 && !p->failed_tests)
        print_result(stdout, p, false, "the backend runs at least one case",
                     p->options.model[0]
                         ? "it takes no part of the model; tenon run --explain may say why"
                     : p->tests ? "it declined them all"
                                : "--only matches nothing");
    if (!p->options.model[0] && (p->tests > 1 || p->cases > 0))
        printf("# operators: %d native, %d decomposed, %d declined; cases: %d run, %d failed\n",
               p->native, p->decomposed, p->declined, p->cases, p->failed_cases);
    if (p->failed_tests) printf("# failed: %s\n", p->failed_names.text);
    printf("1..%d\n", p->tests);
}

int conform_supervise(const conform_options *options, const char *const *arguments) {
    /* Above the worker's own descriptors, so that setting those up cannot close it. */
    int file = memfd_create("tenon-conform", MFD_CLOEXEC);
    int shared = file < 0 ? -1 : fcntl(file, F_DUPFD_CLOEXEC, SHARED_DESCRIPTOR + 1);
    progress *p = MAP_FAILED;
    if (shared >= 0 && ftruncate(shared, sizeof *p) == 0)
        p = mmap(NULL, sizeof *p, PROT_READ | PROT_WRITE, MAP_SHARED, shared, 0);
    int error = errno;
    if (p != MAP_FAILED) {
        p->options = *options;
        error = run_both_rounds(p, arguments, shared);
    }
    if (p == MAP_FAILED || error) {
        fprintf(stderr, "tenon: cannot start a worker process: %s\n", strerror(error));
        return 1;
    }
    conclude(p);
    return p->failed_tests > 0;
}
