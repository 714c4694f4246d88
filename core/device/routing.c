/* From the names in a scope's settings to its device and each device's order of backends. */
#include <string.h>

#include "core/base/process.h"
#include "core/device/device.h"

typedef struct preference {
    backend *backend;
    device *device; /* NULL for every device of the backend's kind */
} preference;

/* One for each pair of texts ever used, kept for good, so scopes share them without counting. */
typedef struct routing {
    const char *backends, *device_name;
    device *device;
    LIST(preference) named;
    _Atomic(route *) routes;
    struct routing *next;
} routing;

/* "BACKEND", "KIND=BACKEND" or "KIND:INDEX=BACKEND". */
static void add_preference(tn_scope *s, routing *r, word entry) {
    word place = {"", 0}, name = entry;
    word_split(entry, '=', &place, &name);
    backend *b = backend_find(s, name);
    if (!b || backend_require(s, b) != TN_OK) return;
    device *d = device_find(s, place.length ? place : word_of(b->table.device_kind));
    if (!d) return;
    if (strcmp(d->kind, b->table.device_kind) != 0) {
        tn_fail(s, TN_ERROR_ARGUMENT, "backend %s runs on %s, not on %s", b->table.name,
                b->table.device_kind, d->info.name);
        return;
    }
    if (!r->device) r->device = d;
    bool one_device = memchr(place.text, ':', (size_t)place.length) != NULL;
    (void)LIST_ADD(s, r->named, (preference){b, one_device ? d : NULL});
}

static routing *make_routing(tn_scope *s, const char *backends, const char *device_name) {
    routing *r = loader_ready(s) ? tn_alloc(s, 1, sizeof *r) : NULL;
    if (!r) return NULL;
    r->backends = backends;
    r->device_name = device_name;
    backend_check_options(s);
    for (word entry; scope_ok(s) && word_next(&backends, ',', &entry);) add_preference(s, r, entry);
    if (scope_ok(s) && *device_name) r->device = device_find(s, word_of(device_name));
    if (scope_ok(s)) backend_check_options(s); /* those of a device that "auto" passed over */
    if (!r->device) r->device = &cpu_device;
    if (scope_ok(s)) return r;
    tn_free(r->named.at);
    tn_free(r);
    return NULL;
}

static routing *find_routing(tn_scope *s, const char *backends, const char *device_name) {
    static routing *all;
    if (!backends || !device_name) return NULL;
    process_lock();
    routing *r = all;
    while (r && (strcmp(r->backends, backends) != 0 || strcmp(r->device_name, device_name) != 0))
        r = r->next;
    if (!r && (r = make_routing(s, backends, device_name))) {
        r->next = all;
        all = r;
    }
    process_unlock();
    return r;
}

/* Not before the first use, so that a program can list the devices whatever the settings are. */
routing *scope_routing(tn_scope *s) {
    if (s->activity.routing) return s->activity.routing;
    routing *r = atomic_load_explicit(&s->routing, memory_order_acquire);
    if (!r) s->routing = r = find_routing(s, s->settings.backends, s->settings.device);
    return r;
}

device *scope_device(tn_scope *s) {
    if (s->activity.device) return s->activity.device;
    routing *r = scope_routing(s);
    return r ? r->device : NULL;
}

static bool route_has(const route *way, const backend *b) {
    for (int i = 0; i < way->count; i++)
        if (way->backends[i] == b) return true;
    return false;
}

/* Appends the unnamed backends that are, or are not, a last resort, by falling priority. */
static void add_unnamed(route *way, bool last_resort) {
    int first = way->count;
    for (backend *b = loader_backends(); b; b = b->next) {
        if (strcmp(b->table.device_kind, way->device->kind) != 0 || route_has(way, b) ||
            last_resort != !!(b->table.flags & TN_BACKEND_LAST_RESORT) ||
            (!b->table.priority && !b->table.devices && !last_resort))
            continue;
        int at = way->count++;
        for (; at > first && way->backends[at - 1]->table.priority < b->table.priority; at--)
            way->backends[at] = way->backends[at - 1];
        way->backends[at] = b;
    }
}

static route *make_route(tn_scope *s, routing *r, device *d) {
    size_t most = 0;
    for (backend *b = loader_backends(); b; b = b->next) most++;
    route *way = tn_alloc(s, 1, sizeof *way + most * sizeof(backend *));
    if (!way) return NULL;
    way->device = d;
    way->generation = loader_generation;
    for (size_t i = 0; i < r->named.count; i++) {
        preference p = r->named.at[i];
        bool applies =
            p.device ? p.device == d : strcmp(p.backend->table.device_kind, d->kind) == 0;
        if (applies && !route_has(way, p.backend)) way->backends[way->count++] = p.backend;
    }
    way->named = way->count;
    add_unnamed(way, false);
    way->preferred = way->count;
    add_unnamed(way, true);
    way->next = r->routes;
    r->routes = way;
    return way;
}

static route *current_route(routing *r, const device *d) {
    route *way = atomic_load_explicit(&r->routes, memory_order_acquire);
    while (way && way->device != d) way = way->next;
    return way && way->generation == loader_generation ? way : NULL;
}

const route *scope_route(tn_scope *s, device *d) {
    routing *r = scope_routing(s);
    route *way = r ? current_route(r, d) : NULL;
    if (way || !r) return way;
    process_lock();
    way = current_route(r, d);
    if (!way) way = make_route(s, r, d);
    process_unlock();
    return way;
}

static tn_status set_routing(tn_scope *s, const char *backends, const char *device_name) {
    routing *r = find_routing(s, intern(s, backends), intern(s, device_name));
    if (!r) return s->status;
    s->settings.backends = r->backends;
    s->settings.device = r->device_name;
    s->routing = r;
    return TN_OK;
}

tn_status tn_scope_set_device(tn_scope *s, const char *name) {
    if (!scope_needs(s, name, "scope_set_device", "the name")) return tn_scope_status(s);
    if (set_routing(s, s->settings.backends, name) == TN_OK) s->settings.device_chosen = *name;
    return s->status;
}

tn_status tn_scope_set_backends(tn_scope *s, const char *backends) {
    if (!scope_needs(s, backends, "scope_set_backends", "the list")) return tn_scope_status(s);
    return set_routing(s, backends,
                       s->settings.device_chosen || !*backends ? s->settings.device : "");
}

const char *tn_scope_device(tn_scope *s) {
    device *d = scope_ok(s) ? scope_device(s) : NULL;
    return d ? d->info.name : NULL;
}
