/* Faults: the bad values, such as an index out of range, that a device's kernels meet after their
 * call has returned.
 *
 * Each launch that can meet one gets a record in device memory. That record taints its scope and
 * its outputs, and whatever is computed from those. Reading a tensor looks at the records that
 * taint it and the reading scope, so a fault reaches only the request that caused it, whichever
 * threads and streams the requests share. */
#ifndef TENON_CORE_DEVICE_FAULTS_H
#define TENON_CORE_DEVICE_FAULTS_H

#include "core/device/order.h"

/* A retained set of one device's records, or NULL. Only the functions here look into it. */
typedef _Atomic(struct record_set *) fault_taint;

/* What a device keeps. */
typedef struct fault_records {
    void *buffer;       /* from its first stream on, if its backend notes faults */
    os_mutex launching; /* from taking a record until its kernel is queued */
    os_mutex lock;      /* for epochs, and to follow or change a taint */
    struct epoch *open;
} fault_records;

/* One callback of a backend, which may ask for a record. */
typedef struct fault_watch {
    struct device *device;
    bool has_record;
    int record;
    fault_taint taint; /* what its outputs inherit; the caller clears it */
} fault_watch;

/* With the device's lock held, once it has a stream. */
tn_status faults_prepare(tn_scope *s, struct device *d);

/* After a callback with `watch` in the scope's activity, and after work_end, but within the
 * backend's lock. */
void faults_end_watch(tn_scope *s, fault_watch *watch, const stream_work *work);

/* An index that no tensor has, and whose fault is reported with this message instead; or 0 if there
 * are too many. The message must last. */
int64_t fault_index_for(const char *message);

/* Adds `from` to `to`. */
void taint_add(tn_scope *s, struct device *d, fault_taint *to, fault_taint *from);
void taint_clear(struct device *d, fault_taint *old);

/* Fails the scope if its own work on the device met a fault, or else if the work that `data`
 * depends on did and nobody has been told yet. It waits only where there is a record to read. */
tn_status faults_report(tn_scope *s, struct device *d, fault_taint *data);

/* The same for the scope's own work and that of its descendants. */
tn_status faults_report_family(tn_scope *s, struct device *d);

#endif
