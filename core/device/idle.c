/* The list of those who keep idle memory. Its lock is not held while they release that, since they
 * then wait for devices and call the program's deleters. */
#include "core/device/idle.h"

#include "core/base/process.h"

static idle_holder holders = {.previous = &holders, .next = &holders};

static bool has_visitors(const idle_holder *holder) {
    return holder->visitors && holder->visitors_process == os_process_id();
}

void idle_add(idle_holder *holder) {
    process_lock();
    holder->previous = &holders;
    holder->next = holders.next;
    holders.next = holder->next->previous = holder;
    process_unlock();
}

void idle_remove(idle_holder *holder) {
    process_lock();
    while (has_visitors(holder)) {
        process_unlock();
        os_yield();
        process_lock();
    }
    holder->previous->next = holder->next;
    holder->next->previous = holder->previous;
    process_unlock();
}

void idle_release(device *d, idle_part part) {
    process_lock();
    for (idle_holder *holder = holders.next; holder != &holders; holder = holder->next) {
        holder->visitors = has_visitors(holder) ? holder->visitors + 1 : 1;
        holder->visitors_process = os_process_id();
        process_unlock();
        holder->release(holder, d, part);
        process_lock();
        holder->visitors--;
    }
    process_unlock();
}
