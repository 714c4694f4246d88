/* One copy of a constant on each device, for all the plans that read it there. */
#include "lib/plan/plan.h"

enum { BUCKETS = 1024 };

typedef struct upload {
    struct upload *next;
    size_t leases;
    tn_tensor *constant; /* read-only and retained, so its address stands for its values */
    tn_tensor *copy;
} upload;

/* What a plan holds. */
typedef struct lease {
    object object;
    upload *upload;
} lease;

static upload *buckets[BUCKETS];
static fork_safe_lock lock = LOCK_INITIALIZER;

static upload **bucket_of(const tn_tensor *constant) {
    uint64_t hash = (uintptr_t)constant->operand.data * UINT64_C(0x9e3779b97f4a7c15);
    return &buckets[(hash >> 32) % BUCKETS];
}

static void end_lease(void *self) {
    upload *u = ((lease *)self)->upload;
    tn_free(self);
    if (!u) return;
    lock_take(&lock);
    bool is_last = --u->leases == 0;
    upload **link = bucket_of(u->constant);
    while (*link != u) link = &(*link)->next;
    if (is_last) *link = u->next;
    lock_release(&lock);
    if (!is_last) return;
    object_release(u->constant);
    object_release(u->copy);
    tn_free(u);
}

static upload *find_upload(const tn_tensor *constant, const device *d, uint32_t flags) {
    lock_take(&lock);
    upload *u = *bucket_of(constant);
    while (u && !(tensor_device(u->copy) == d && tensors_are_same_view(u->constant, constant) &&
                  (flags & TN_KERNEL_STRIDED || tensor_is_contiguous(u->copy))))
        u = u->next;
    if (u) u->leases++;
    lock_release(&lock);
    return u;
}

static upload *add_upload(tn_scope *s, tn_tensor *constant, device *d, uint32_t flags) {
    tn_tensor *copy =
        tensor_move(s, adapt(s, constant, &cpu_device, flags | TN_KERNEL_UNALIGNED), d);
    upload *u = copy ? tn_alloc(s, 1, sizeof *u) : NULL;
    if (!u) return NULL;
    copy->storage->read_only = true;
    lock_take(&lock);
    *u = (upload){*bucket_of(constant), 1, object_retain(constant), object_retain(copy)};
    *bucket_of(constant) = u;
    lock_release(&lock);
    return u;
}

tn_tensor *plan_upload(tn_scope *s, tn_plan *plan, tn_tensor *constant, device *d, uint32_t flags) {
    lease *own = tn_alloc(s, 1, sizeof *own);
    if (!own) return NULL;
    object_init(&own->object, end_lease);
    if (!plan_hold(s, plan, scope_adopt(s, own))) return NULL;
    own->upload = find_upload(constant, d, flags);
    if (!own->upload) own->upload = add_upload(s, constant, d, flags);
    return own->upload ? own->upload->copy : NULL;
}

void plan_end_upload(tn_plan *plan, const storage *copy) {
    for (size_t i = plan->held.count; i-- > 0;) {
        lease *own = plan->held.at[i];
        if (own->object.destroy != end_lease || !own->upload || own->upload->copy->storage != copy)
            continue;
        plan->held.at[i] = plan->held.at[--plan->held.count];
        object_release(own);
        return;
    }
}
