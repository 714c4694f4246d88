/* Threads, and ways for them to wait. */
#ifndef TENON_CORE_OS_THREAD_H
#define TENON_CORE_OS_THREAD_H

#include <stdatomic.h>

#include "core/os/os.h"

/* Starts a detached thread. It takes none of the program's signals, except those that its own
 * faults raise. */
bool os_thread_start(void *(*run)(void *argument), void *argument);

/* Never 0. */
uintptr_t os_thread_id(void);

void os_yield(void);

/* A mutex of zeros is ready too. There is nothing to destroy afterwards. */
void os_mutex_init(os_mutex *mutex);
void os_mutex_lock(os_mutex *mutex);
bool os_mutex_lock_within(os_mutex *mutex, int64_t timeout_ns);
void os_mutex_unlock(os_mutex *mutex);

void os_condition_init(os_condition *condition);
void os_condition_destroy(os_condition *condition);
void os_condition_wait(os_condition *condition, os_mutex *held);
void os_condition_broadcast(os_condition *condition);

/* Sleeps if the word still has the value `seen`. It may wake for no reason. */
void os_futex_wait(_Atomic uint32_t *word, uint32_t seen);
void os_futex_wake_all(_Atomic uint32_t *word);

/* Guards additions to the lists of plugins, devices and operators, which only ever grow and are
 * read without it. It is recursive, and survives fork. */
void process_lock(void);
void process_unlock(void);

#endif
