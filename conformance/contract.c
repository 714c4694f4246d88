/* What a device promises apart from its kernels: copies, their order, and its memory. */
#include "conformance/experiment.h"

#include <pthread.h>
#include <string.h>

static uint8_t byte_at(int64_t i, int mark) { return (uint8_t)(i * 7 + i / 251 + mark * 29 + 1); }

static tn_tensor *host_bytes(tn_scope *s, int64_t count, int mark) {
    tn_tensor *t = tn_empty_host(s, TN_U8, TN_DIMS(count));
    uint8_t *bytes = tn_data_ptr(t);
    for (int64_t i = 0; t && i < count; i++) bytes[i] = byte_at(i, mark);
    return t;
}

static tn_tensor *device_bytes(tn_scope *s, int64_t count, int mark) {
    tn_tensor *host = host_bytes(s, count, mark);
    return host ? tn_from_data(s, tn_data_ptr(host), TN_U8, TN_DIMS(count)) : NULL;
}

/* Bytes [start, end) of `t` must be those of `mark` from `first` on. */
static void expect_bytes(tn_scope *s, tn_tensor *t, int64_t start, int64_t end, int mark,
                         int64_t first) {
    enum { MARGIN = 64 };
    int64_t count = end - start;
    uint8_t *got = tn_scope_alloc(s, (size_t)count + MARGIN, 1);
    if (tn_to_host(s, tn_slice(s, t, 0, start, end, 1), got, (size_t)count, TN_U8) != TN_OK) return;
    for (int64_t i = 0; i < count + MARGIN; i++) {
        uint8_t want = i < count ? byte_at(first + i, mark) : 0;
        if (got[i] == want) continue;
        tn_fail(
            s, TN_ERROR_DEVICE,
            "of %lld bytes read at offset %lld of a buffer of %lld, byte %lld is %d, expected %d",
            (long long)count, (long long)start, (long long)tn_numel(t), (long long)i, got[i], want);
        return;
    }
}

/* 0 if it does not say. */
static uint64_t memory_of(const subject *backend) {
    for (int i = 0; tn_device_at(i); i++)
        if (strcmp(tn_device_at(i)->name, backend->device) == 0)
            return tn_device_at(i)->memory_bytes;
    return 0;
}

static void check_round_trip(const subject *backend, tn_scope *s) {
    static const int64_t sizes[] = {1, 2, 3, 63, 64, 65, 4095, 4097, (1 << 22) + 1};
    (void)backend;
    for (int i = 0; i < (int)(sizeof sizes / sizeof *sizes); i++)
        expect_bytes(s, device_bytes(s, sizes[i], i), 0, sizes[i], i, 0);
}

static void check_offsets(const subject *backend, tn_scope *s) {
    (void)backend;
    for (int64_t start = 1; start < 600; start = start * 4 + 1) {
        tn_tensor *t = device_bytes(s, 1000, 0);
        expect_bytes(s, t, start, start + 77, 0, start);
        tn_copy_(s, tn_slice(s, t, 0, start, start + 77, 1), host_bytes(s, 77, 1));
        expect_bytes(s, t, 0, start, 0, 0);
        expect_bytes(s, t, start, start + 77, 1, 0);
        expect_bytes(s, t, start + 77, 1000, 0, start + 77);
    }
}

/* Drivers stage small uploads and large ones in different ways. The host's memory is overwritten
 * from its end, which a device that is still reading comes to last, and each upload is made several
 * times, so that the last has others to wait for. */
static void check_host_reuse(const subject *backend, tn_scope *s) {
    static const int64_t sizes[] = {100,     1 << 18, 1 << 18, 1 << 18,
                                    1 << 18, 1 << 18, 9 << 20, 40 << 20};
    enum { COUNT = sizeof sizes / sizeof *sizes, PIECE = 1 << 16, REPEATS = 4 };
    tn_tensor *uploaded[COUNT] = {0};
    const uint64_t memory = memory_of(backend);
    for (int i = 0; i < COUNT; i++) {
        if (sizes[i] > 1 << 20 &&
            (!backend->has_backlog || (memory && (uint64_t)sizes[i] > memory / 16)))
            break;
        uint8_t *bytes = tn_data_ptr(host_bytes(s, sizes[i], i));
        for (int k = 0; k < REPEATS; k++)
            uploaded[i] = tn_from_data(s, bytes, TN_U8, TN_DIMS(sizes[i]));
        for (int64_t end = sizes[i]; bytes && end > 0; end -= PIECE)
            memset(bytes + (end > PIECE ? end - PIECE : 0), 0, (size_t)(end > PIECE ? PIECE : end));
    }
    for (int i = 0; i < COUNT && uploaded[i]; i++) expect_bytes(s, uploaded[i], 0, sizes[i], i, 0);
}

/* Each upload is shorter than the one before, so all of them show in the end. */
static void check_order(const subject *backend, tn_scope *s) {
    enum { PIECE = 1 << 13, COUNT = 24 };
    tn_tensor *t = device_bytes(s, PIECE * COUNT, 0);
    (void)backend;
    for (int i = 1; i < COUNT; i++) {
        int64_t length = PIECE * (COUNT - i);
        tn_copy_(s, tn_slice(s, t, 0, 0, length, 1), host_bytes(s, length, i));
    }
    for (int i = 0; i < COUNT; i++) {
        int64_t start = PIECE * (COUNT - 1 - i);
        expect_bytes(s, t, start, start + PIECE, i, start);
    }
}

static void check_separate_buffers(const subject *backend, tn_scope *s) {
    enum { COUNT = 96 };
    tn_tensor *live[COUNT];
    (void)backend;
    for (int i = 0; i < COUNT; i++) live[i] = device_bytes(s, 1 + i * 37, i);
    for (int i = 0; i < COUNT; i += 2) {
        tn_drop(s, live[i]);
        live[i] = device_bytes(s, 1 + i * 53, i);
    }
    for (int i = 0; i < COUNT; i++) expect_bytes(s, live[i], 0, tn_numel(live[i]), i, 0);
}

static void check_exhaustion(const subject *backend, tn_scope *s) {
    tn_tensor *kept = device_bytes(s, 1000, 0);
    if (!kept) return;
    tn_empty(s, TN_U8, TN_DIMS(INT64_C(1) << 56));
    tn_status status = tn_scope_status(s);
    if (status == TN_OK) tn_fail(s, TN_ERROR_DEVICE, "%s gave a buffer", backend->device);
    if (status != TN_ERROR_MEMORY) {
        tn_fail_context(s, "asking for 2^56 bytes must fail with TN_ERROR_MEMORY");
        return;
    }
    tn_scope_clear_error(s);
    expect_bytes(s, kept, 0, 1000, 0, 0);
    expect_bytes(s, device_bytes(s, 5000, 1), 0, 5000, 1, 0);
}

/* Asks for more than the device has, a sixteenth at a time. None of it is touched. */
static void check_release(const subject *backend, tn_scope *s) {
    const uint64_t memory = memory_of(backend);
    for (int i = 0; i < 20 && tn_scope_status(s) == TN_OK; i++) {
        tn_drop(s, tn_empty(s, TN_U8, TN_DIMS(memory ? memory / 16 : 1 << 20)));
        tn_device_trim(s, backend->device);
        tn_fail_context(s, "after %d buffers were allocated and freed", i);
    }
}

typedef struct visitor {
    tn_scope *scope;
    tn_tensor *shared;
    int mark;
    pthread_t thread;
} visitor;

static void *visit(void *context) {
    visitor *v = context;
    for (int i = 0; i < 16; i++) {
        uint64_t mark = tn_mark(v->scope);
        tn_tensor *own = device_bytes(v->scope, 20000 + i, v->mark);
        expect_bytes(v->scope, v->shared, 0, tn_numel(v->shared), 0, 0);
        expect_bytes(v->scope, own, 0, 20000 + i, v->mark, 0);
        tn_drop_since(v->scope, mark, NULL);
    }
    return NULL;
}

static void check_threads(const subject *backend, tn_scope *s) {
    enum { COUNT = 4 };
    visitor visitors[COUNT];
    tn_tensor *shared = device_bytes(s, 30000, 0);
    int started = 0;
    for (; shared && started < COUNT; started++) {
        visitor *v = &visitors[started];
        *v = (visitor){.scope = tn_scope_new(NULL), .shared = shared, .mark = started + 1};
        tn_scope_set_device(v->scope, backend->device);
        if (pthread_create(&v->thread, NULL, visit, v) == 0) continue;
        tn_scope_free(v->scope);
        tn_fail(s, TN_ERROR_MEMORY, "cannot start a thread");
        break;
    }
    for (visitor *v = visitors; v < visitors + started; v++) {
        pthread_join(v->thread, NULL);
        if (tn_scope_status(v->scope) != TN_OK)
            tn_fail(s, tn_scope_status(v->scope), "%s", tn_scope_message(v->scope));
        tn_scope_free(v->scope);
    }
}

/* Each side must see the other's writes, in the same memory and at any offset. One that declines
 * every import has nothing to show. */
static void check_sharing(const subject *backend, tn_scope *s) {
    enum { BYTES = 3 << 12 };
    static const int64_t starts[] = {0, 16, 64, 4096}; /* 16 is off any allocation's alignment */
    for (size_t i = 0; i < sizeof starts / sizeof *starts && tn_scope_status(s) == TN_OK; i++) {
        const int64_t start = starts[i];
        for (int imports = 0; imports < 2; imports++) {
            tn_tensor *whole = imports ? host_bytes(s, BYTES, 0) : device_bytes(s, BYTES, 0);
            tn_tensor *part = tn_slice(s, whole, 0, start, BYTES, 1);
            tn_tensor *view = tn_share(s, part, imports ? backend->device : "cpu");
            if (tn_scope_status(s) == TN_ERROR_UNSUPPORTED) {
                tn_scope_clear_error(s);
                continue;
            }
            expect_bytes(s, view, 0, BYTES - start, 0, start);
            tn_copy_(s, view, host_bytes(s, BYTES - start, 1));
            tn_synchronize(s);
            expect_bytes(s, whole, 0, start, 0, 0);
            expect_bytes(s, whole, start, BYTES, 1, 0);
            tn_fail_context(s, imports ? "import_host" : "host_address");
        }
    }
}

const contract contracts[] = {
    {"device.copies", "what is uploaded comes back", check_round_trip, false},
    {"device.offsets", "a copy at an offset touches its own bytes only", check_offsets, false},
    {"device.uploads", "an upload has read the host's memory when it returns", check_host_reuse,
     false},
    {"device.order", "copies run in the order of their stream", check_order, false},
    {"device.buffers", "live buffers do not overlap", check_separate_buffers, false},
    {"device.memory", "running out of memory is an error that does no harm", check_exhaustion,
     false},
    {"device.release", "freed memory can be allocated again", check_release, false},
    {"device.threads", "several threads allocate, copy and share at once", check_threads, false},
    {"device.sharing", "shared and imported memory is one memory", check_sharing, true},
    {NULL, NULL, NULL, false},
};
