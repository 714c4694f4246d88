/* Device memory, pinned memory, and copies.
 *
 * A device's addresses lie where the host can map nothing, and none is used twice. The bytes behind
 * them lie between pages that fault, and start as NaNs. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/cuda/emulator/emulator.h"

enum { ALIGNMENT = 256, MOST_SPOILT_BYTES = 1 << 20, GUARD_BYTES = 64 << 10 };

typedef struct allocation {
    struct allocation *next;
    CUcontext context; /* NULL for pinned memory, which all devices reach */
    CUdeviceptr address;
    size_t bytes, mapped_bytes;
    char *backing, *mapping;
} allocation;

static allocation *allocations; /* the one that was used last comes first */
static CUdeviceptr next_address = (CUdeviceptr)ADDRESS_PREFIX << 48;

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static allocation *find(CUdeviceptr address, size_t bytes) {
    for (allocation **link = &allocations, *a; (a = *link); link = &a->next) {
        if (address - a->address >= a->bytes || bytes > a->bytes - (address - a->address)) continue;
        *link = a->next;
        a->next = allocations;
        return allocations = a;
    }
    return NULL;
}

void *reach(CUcontext context, CUdeviceptr address, size_t bytes) {
    allocation *a = find(address, bytes);
    if (a && a->context) races_note_use(a->address, a->backing, a->bytes);
    return a && a->context == context ? a->backing + (address - a->address) : NULL;
}

CUdeviceptr allocation_of(CUdeviceptr address, size_t *bytes) {
    const allocation *a = address ? find(address, 0) : NULL;
    *bytes = a ? a->bytes : 0;
    return a ? a->address : 0;
}

static allocation *allocate(CUcontext context, size_t bytes) {
    size_t usable = round_up(bytes, (size_t)getpagesize()), whole = usable + 2 * GUARD_BYTES;
    char *mapping =
        mmap(NULL, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + GUARD_BYTES, usable, PROT_READ | PROT_WRITE))
        abort();
    char *backing = mapping + GUARD_BYTES + usable - round_up(bytes, ALIGNMENT);
    allocation *a = take(sizeof *a);
    *a = (allocation){allocations, context, context ? next_address : (uintptr_t)backing,
                      bytes,       whole,   backing,
                      mapping};
    next_address += whole;
    if (context && !only_counts())
        memset(backing, 0xff, bytes < MOST_SPOILT_BYTES ? bytes : MOST_SPOILT_BYTES);
    return allocations = a;
}

/* The driver may wait for queued work here, but need not, so this does not. */
static CUresult release(CUcontext context, CUdeviceptr address) {
    allocation *a = find(address, 0);
    REQUIRE(a && a->address == address && a->context == context, CUDA_ERROR_INVALID_VALUE,
            "what is freed was not allocated so in this context");
    if (context) context->bytes_in_use -= a->bytes, counts.device_bytes -= (long)a->bytes;
    munmap(a->mapping, a->mapped_bytes);
    allocations = a->next;
    free(a);
    return CUDA_SUCCESS;
}

static CUresult may_allocate(CUcontext *context) {
    TRY(current_context(context));
    return check_unsafe_call("allocating or freeing");
}

bool has_room(CUcontext context, size_t bytes) {
    return bytes <= device_memory() - context->bytes_in_use;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    *total = device_memory();
    *free_bytes = *total - context->bytes_in_use;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    LOCKED;
    CUcontext context;
    TRY(may_allocate(&context));
    REQUIRE(bytes, CUDA_ERROR_INVALID_VALUE, "an allocation has no bytes");
    if (!has_room(context, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
    context->bytes_in_use += bytes;
    counts.device_bytes += (long)bytes;
    *address = allocate(context, bytes)->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    LOCKED;
    CUcontext context;
    TRY(may_allocate(&context));
    return release(context, address);
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    LOCKED;
    CUcontext context;
    TRY(may_allocate(&context));
    REQUIRE(bytes && !flags, CUDA_ERROR_INVALID_VALUE, "only plain pinned memory is emulated");
    *memory = allocate(NULL, bytes)->backing;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) {
    LOCKED;
    CUcontext context;
    TRY(may_allocate(&context));
    return release(NULL, (uintptr_t)memory);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute what, CUdeviceptr address) {
    LOCKED;
    const allocation *a = find(address, 0);
    if (!a) return CUDA_ERROR_INVALID_VALUE;
    switch (what) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = a->context ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = a->context ? a->context->device : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)value = a->address; break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = a->bytes; break;
    default: return break_rule(CUDA_ERROR_INVALID_VALUE, "attribute %d is not emulated", what);
    }
    return CUDA_SUCCESS;
}

typedef struct place {
    CUcontext context;
    CUdeviceptr address;
    void *pageable; /* instead of those */
} place;

typedef struct copy {
    work work;
    place to, from;
    size_t bytes;
    char staged[];
} copy;

static void *bytes_at(place p, size_t bytes) {
    return p.pageable ? p.pageable : reach(p.context, p.address, bytes);
}

static CUresult run_copy(CUcontext context, work *self) {
    (void)context;
    const copy *c = (copy *)self;
    void *to = bytes_at(c->to, c->bytes), *from = bytes_at(c->from, c->bytes);
    REQUIRE(to && from, CUDA_ERROR_ILLEGAL_ADDRESS, "a queued copy's memory has been freed");
    if (!only_counts() || !c->to.context) memcpy(to, from, c->bytes);
    return CUDA_SUCCESS;
}

static place on_host(const void *memory, size_t bytes) {
    bool is_pinned = reach(NULL, (uintptr_t)memory, bytes);
    ++*(is_pinned ? &counts.pinned_copies : &counts.pageable_copies);
    return (place){NULL, (uintptr_t)memory, is_pinned ? NULL : (void *)memory};
}

/* Pageable memory is read at once. All else happens when the stream gets there. */
static CUresult queue_copy(place to, place from, size_t bytes, CUstream stream) {
    REQUIRE(bytes_at(to, bytes) && bytes_at(from, bytes), CUDA_ERROR_INVALID_VALUE,
            "a copy of %zu bytes is not within one allocation of its context", bytes);
    copy *c = take(sizeof *c + (from.pageable ? bytes : 0));
    if (from.pageable) from.pageable = memcpy(c->staged, from.pageable, bytes);
    c->work.run = run_copy;
    c->to = to;
    c->from = from;
    c->bytes = bytes;
    return enqueue(stream, &c->work);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    return queue_copy((place){context, to, NULL}, on_host(from, bytes), bytes, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    return queue_copy(on_host(to, bytes), (place){context, from, NULL}, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
    LOCKED;
    counts.peer_copies++;
    return queue_copy((place){to_context, to, NULL}, (place){from_context, from, NULL}, bytes,
                      stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    LOCKED;
    CUcontext context;
    TRY(current_context(&context));
    void *values = memset(take(bytes), value, bytes);
    CUresult code =
        queue_copy((place){context, to, NULL}, (place){.pageable = values}, bytes, stream);
    free(values);
    return code;
}
