/* Threads, by pthreads and futexes. */
#include "core/os/thread.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

bool os_thread_start(void *(*run)(void *argument), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, argument) == 0;
    if (started) {
        pthread_setname_np(thread, "tenon");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

uintptr_t os_thread_id(void) { return (uintptr_t)pthread_self(); }

void os_yield(void) { sched_yield(); }

void os_mutex_init(os_mutex *mutex) { pthread_mutex_init(mutex, NULL); }

void os_mutex_lock(os_mutex *mutex) { pthread_mutex_lock(mutex); }

bool os_mutex_lock_within(os_mutex *mutex, int64_t timeout_ns) {
    const int64_t second_ns = 1000000000;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    int64_t ns = deadline.tv_nsec + timeout_ns;
    deadline.tv_sec += ns / second_ns;
    deadline.tv_nsec = ns % second_ns;
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

void os_mutex_unlock(os_mutex *mutex) { pthread_mutex_unlock(mutex); }

void os_condition_init(os_condition *condition) { pthread_cond_init(condition, NULL); }

void os_condition_destroy(os_condition *condition) { pthread_cond_destroy(condition); }

void os_condition_wait(os_condition *condition, os_mutex *held) {
    pthread_cond_wait(condition, held);
}

void os_condition_broadcast(os_condition *condition) { pthread_cond_broadcast(condition); }

void os_futex_wait(_Atomic uint32_t *word, uint32_t seen) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

void os_futex_wake_all(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static pthread_mutex_t lock;
static pthread_once_t lock_once = PTHREAD_ONCE_INIT;

static void make_lock(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

/* A child has a new thread id, so it cannot unlock what its parent locked, and starts afresh. */
static void set_up_lock(void) {
    make_lock();
    pthread_atfork(process_lock, process_unlock, make_lock);
}

void process_lock(void) {
    pthread_once(&lock_once, set_up_lock);
    pthread_mutex_lock(&lock);
}

void process_unlock(void) { pthread_mutex_unlock(&lock); }
