/* Handing out fault records, following who depends on them, and reading them. */
#include <inttypes.h>
#include <string.h>

#include "core/device/device.h"

enum { RECORDS = 1024, WORDS = RECORDS / 64, MESSAGES = 32 };

static const int64_t first_message_index = -INT64_C(0x7e401ac3b5d29f00);
static _Atomic(const char *) messages[MESSAGES];

int64_t fault_index_for(const char *message) {
    for (int i = 0; i < MESSAGES; i++) {
        const char *found = NULL;
        if (atomic_compare_exchange_strong(&messages[i], &found, message) || found == message)
            return first_message_index + i;
    }
    return 0;
}

static const char *message_of(tn_fault fault) {
    bool is_own =
        fault.index >= first_message_index && fault.index < first_message_index + MESSAGES;
    return fault.kind == TN_FAULT_INDEX && is_own ? messages[fault.index - first_message_index]
                                                  : NULL;
}

/* One use of each of a device's records. When they run out, all are read and a new epoch opens, so
 * only the open one has unread records. */
typedef struct epoch {
    object object;
    int used; /* so many records have their kernels queued */
    uint64_t unread[WORDS], faulty[WORDS], unreported[WORDS];
    tn_fault faults[RECORDS];
} epoch;

/* A set of records. It never changes, so tensors share it. */
typedef struct record_set {
    object object;
    epoch *epoch;
    uint64_t streams, queued; /* where its kernels went, and when the last one did */
    uint64_t records[WORDS];
} record_set;

/* What a scope has queued on one device. A scope's `faults` starts a list of these. */
typedef struct scope_taint {
    object object;
    device *device;
    fault_taint taint;
    struct scope_taint *next;
} scope_taint;

static void free_set(void *self) {
    object_release(((record_set *)self)->epoch);
    tn_free(self);
}

static record_set *new_set(epoch *e, uint64_t streams, uint64_t queued) {
    record_set *fresh = tn_alloc(NULL, 1, sizeof *fresh);
    if (!fresh) return NULL;
    object_init(&fresh->object, free_set);
    fresh->epoch = object_retain(e);
    fresh->streams = streams;
    fresh->queued = queued;
    return fresh;
}

static void fail_without_memory(tn_scope *s) {
    tn_fail(s, TN_ERROR_MEMORY, "out of memory: cannot keep track of a device's errors");
}

/* The functions from here to add_locked are called with the records' lock held. A scope's lock may
 * be held outside that, so they fail no scope. */

/* The first record of `set` that is `among` those of a mask, or -1. */
static int first_record(const record_set *set, const uint64_t *among) {
    for (int i = 0; i < WORDS; i++)
        if (set->records[i] & among[i]) return i * 64 + __builtin_ctzll(set->records[i] & among[i]);
    return -1;
}

static bool is_unread(const record_set *set) {
    return set && first_record(set, set->epoch->unread) >= 0;
}

static void replace(fault_taint *place, record_set *set) {
    object_release(atomic_exchange(place, set));
}

/* A scope is told of its own faults even if another has been. */
static const uint64_t *faults_for(const record_set *set, bool is_own) {
    return is_own ? set->epoch->faulty : set->epoch->unreported;
}

static record_set *unless_harmless(fault_taint *place, bool is_own) {
    record_set *set = *place;
    if (!set || is_unread(set) || first_record(set, faults_for(set, is_own)) >= 0) return set;
    replace(place, NULL);
    return NULL;
}

/* False if there is no memory. */
static bool add(fault_taint *to, fault_taint *from, bool is_own) {
    record_set *old = unless_harmless(to, is_own), *added = unless_harmless(from, is_own);
    if (!added || added == old) return true;
    if (!old || old->epoch != added->epoch) {
        /* Of two epochs one is closed. Its fault is certain, and that is enough. */
        if (!old || is_unread(old)) replace(to, object_retain(added));
        return true;
    }
    record_set *both = new_set(old->epoch, old->streams | added->streams,
                               old->queued > added->queued ? old->queued : added->queued);
    if (!both) return false;
    for (int i = 0; i < WORDS; i++) both->records[i] = old->records[i] | added->records[i];
    replace(to, both);
    return true;
}

/* Those that another thread has read meanwhile are passed over: it may have cleared them since. */
static void keep_faults(const record_set *set, const tn_fault *faults) {
    epoch *e = set->epoch;
    for (int i; (i = first_record(set, e->unread)) >= 0;) {
        e->unread[i / 64] &= ~(UINT64_C(1) << i % 64);
        if (faults[i].kind == TN_FAULT_NONE) continue;
        e->faults[i] = faults[i];
        e->faulty[i / 64] |= UINT64_C(1) << i % 64;
        e->unreported[i / 64] |= UINT64_C(1) << i % 64;
    }
}

/* The first fault of a set that has been read. All of its faults then count as reported. */
static tn_fault take_fault(const record_set *set, bool is_own) {
    int first = set ? first_record(set, faults_for(set, is_own)) : -1;
    if (first < 0) return (tn_fault){.kind = TN_FAULT_NONE};
    for (int i = 0; i < WORDS; i++) set->epoch->unreported[i] &= ~set->records[i];
    return set->epoch->faults[first];
}

static bool add_locked(device *d, fault_taint *to, fault_taint *from) {
    if (!*from) return true;
    os_mutex_lock(&d->faults.lock);
    bool added = add(to, from, false);
    os_mutex_unlock(&d->faults.lock);
    return added;
}

void taint_add(tn_scope *s, device *d, fault_taint *to, fault_taint *from) {
    if (!add_locked(d, to, from)) fail_without_memory(s);
}

void taint_clear(device *d, fault_taint *old) {
    if (!*old) return;
    os_mutex_lock(&d->faults.lock);
    replace(old, NULL);
    os_mutex_unlock(&d->faults.lock);
}

tn_status faults_prepare(tn_scope *s, device *d) {
    if (d->faults.buffer || !(d->owner->table.flags & TN_BACKEND_NOTES_FAULTS)) return TN_OK;
    void *buffer = NULL;
    tn_status status =
        d->owner->device_ops.allocate(s, d->index, RECORDS * sizeof(tn_fault), &buffer);
    if (status == TN_OK) d->faults.buffer = buffer;
    return backend_result(s, d->owner, status);
}

/* It waits for the set's own kernels, and for no other request's. */
static tn_status read_records(tn_scope *s, device *d, const record_set *set) {
    tn_fault faults[RECORDS];
    os_mutex_lock(&d->faults.lock);
    int first = first_record(set, set->epoch->unread), end = set->epoch->used;
    os_mutex_unlock(&d->faults.lock);
    if (first >= 0 &&
        device_wait_for(s, d, &(buffer_use){.streams = set->streams, .used = set->queued}) ==
            TN_OK &&
        device_download(s, d, NULL, d->faults.buffer, (size_t)first * sizeof *faults,
                        faults + first, (size_t)(end - first) * sizeof *faults) == TN_OK) {
        os_mutex_lock(&d->faults.lock);
        keep_faults(set, faults);
        os_mutex_unlock(&d->faults.lock);
    }
    return s->status;
}

/* The caller is the one that is launching. The records are clear before any stream gets one. */
static tn_status open_epoch(tn_scope *s, device *d) {
    record_set all = {.epoch = d->faults.open, .streams = UINT64_MAX, .queued = UINT64_MAX};
    memset(all.records, 0xff, sizeof all.records);
    if (all.epoch && read_records(s, d, &all) != TN_OK) return s->status;
    epoch *fresh = tn_alloc(s, 1, sizeof *fresh);
    if (!fresh) return s->status;
    object_init(&fresh->object, tn_free);
    device_upload(s, d, NULL, d->faults.buffer, 0, fresh->faults, sizeof fresh->faults);
    if (device_overlaps(d)) device_wait(s, d);
    os_mutex_lock(&d->faults.lock);
    object_release(s->status == TN_OK ? d->faults.open : fresh);
    if (s->status == TN_OK) d->faults.open = fresh;
    os_mutex_unlock(&d->faults.lock);
    return s->status;
}

static void free_scope_taint(void *self) {
    scope_taint *old = self;
    object_release(old->taint);
    object_release(old->next);
    tn_free(old);
}

static scope_taint *scope_taint_of(const tn_scope *s, const device *d) {
    scope_taint *found = s->faults;
    while (found && found->device != d) found = found->next;
    return found;
}

static bool open_scope_taint(tn_scope *s, device *d) {
    if (scope_taint_of(s, d)) return true;
    scope_taint *fresh = tn_alloc(s, 1, sizeof *fresh);
    if (!fresh) return false;
    object_init(&fresh->object, free_scope_taint);
    fresh->device = d;
    fresh->next = s->faults;
    lock_take(&s->lock);
    s->faults = fresh;
    lock_release(&s->lock);
    return true;
}

static tn_status take_record(tn_scope *s, fault_watch *watch) {
    device *d = watch->device;
    if (!open_scope_taint(s, d)) return s->status;
    os_mutex_lock(&d->faults.launching);
    if ((!d->faults.open || d->faults.open->used == RECORDS) && open_epoch(s, d) != TN_OK) {
        os_mutex_unlock(&d->faults.launching);
        return s->status;
    }
    watch->record = d->faults.open->used;
    watch->has_record = true;
    return TN_OK;
}

tn_status tn_fault_record(tn_scope *s, void **buffer, size_t *offset) {
    if (!scope_needs(s, buffer, "fault_record", "the buffer") ||
        !scope_needs(s, offset, "fault_record", "the offset"))
        return tn_scope_status(s);
    *buffer = NULL;
    *offset = 0;
    if (s->activity.stream_capture) return TN_OK;
    fault_watch *watch = s->activity.watch;
    if (!watch || !watch->device->faults.buffer)
        return tn_fail(s, TN_ERROR_PLUGIN,
                       "fault_record: only `run` and `replay_run` may ask, on a device whose "
                       "backend has TN_BACKEND_NOTES_FAULTS");
    if (!watch->has_record && take_record(s, watch) != TN_OK) return s->status;
    *buffer = watch->device->faults.buffer;
    *offset = (size_t)watch->record * sizeof(tn_fault);
    return TN_OK;
}

void faults_end_watch(tn_scope *s, fault_watch *watch, const stream_work *work) {
    s->activity.watch = NULL;
    if (!watch->has_record) return;
    device *d = watch->device;
    record_set *own = new_set(d->faults.open, work->stream->bit, work->queued);
    if (own) own->records[watch->record / 64] = UINT64_C(1) << watch->record % 64;
    os_mutex_lock(&d->faults.lock);
    d->faults.open->used++;
    d->faults.open->unread[watch->record / 64] |= UINT64_C(1) << watch->record % 64;
    watch->taint = own;
    bool added = own && add(&scope_taint_of(s, d)->taint, &watch->taint, true);
    os_mutex_unlock(&d->faults.lock);
    os_mutex_unlock(&d->faults.launching);
    if (!added) fail_without_memory(s);
}

static void report(tn_scope *s, device *d, fault_taint *place, bool is_own) {
    if (!*place || s->status != TN_OK) return;
    os_mutex_lock(&d->faults.lock);
    record_set *set = object_retain(*place);
    bool must_read = is_unread(set);
    os_mutex_unlock(&d->faults.lock);

    tn_fault fault = {.kind = TN_FAULT_NONE};
    if (!must_read || read_records(s, d, set) == TN_OK) {
        os_mutex_lock(&d->faults.lock);
        fault = take_fault(set, is_own);
        if (is_own) replace(place, NULL);
        os_mutex_unlock(&d->faults.lock);
    }
    object_release(set);
    if (message_of(fault))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s, in earlier work on %s", message_of(fault), d->name);
    else if (fault.kind == TN_FAULT_DIVISION)
        tn_fail(s, TN_ERROR_ARGUMENT, "an integer is divided by zero, in earlier work on %s",
                d->name);
    else if (fault.kind != TN_FAULT_NONE)
        tn_fail(s, TN_ERROR_INDEX,
                "index %" PRId64 " is out of range for a dimension of size %" PRIu32
                ", in earlier work on %s",
                fault.index, fault.size, d->name);
}

/* The errors of a run that is only noted are forgotten, so it takes no fault. */
tn_status faults_report(tn_scope *s, device *d, fault_taint *data) {
    if (!d->owner || s->activity.stream_capture || device_is_inherited(d)) return s->status;
    scope_taint *own = scope_taint_of(s, d);
    if (own) report(s, d, &own->taint, true);
    report(s, d, data, false);
    return s->status;
}

/* Descendants may be at work in other threads. False if there is no memory. */
static bool gather_family(tn_scope *parent, device *d, fault_taint *all) {
    lock_take(&parent->lock);
    scope_taint *own = scope_taint_of(parent, d);
    bool added = !own || add_locked(d, all, &own->taint);
    for (tn_scope *child = parent->first_child; child && added; child = child->next)
        added = gather_family(child, d, all);
    lock_release(&parent->lock);
    return added;
}

tn_status faults_report_family(tn_scope *s, device *d) {
    if (!d->owner || !(d->owner->table.flags & TN_BACKEND_NOTES_FAULTS)) return s->status;
    fault_taint all = NULL;
    if (!gather_family(s, d, &all)) fail_without_memory(s);
    faults_report(s, d, &all);
    taint_clear(d, &all);
    return s->status;
}
