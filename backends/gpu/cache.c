/* The disk cache of compiled programs. A file is named after what it was compiled from and for, and
 * appears whole or not at all. One that fails any check is as good as absent. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tenon/system.h>

#include "backends/gpu/gpu.h"

enum { LARGEST_BINARY = 256 << 20 };

typedef struct digest {
    uint64_t words[2];
} digest;

typedef struct header {
    digest key, content;
} header;

/* Two multiplicative hashes. They guard against accidents; the folder's owner is trusted. */
static digest absorb(digest d, const void *data, size_t bytes) {
    for (const uint8_t *byte = data; bytes--; byte++) {
        d.words[0] = (d.words[0] ^ *byte) * UINT64_C(0x100000001b3);
        d.words[1] = (d.words[1] + *byte + 1) * UINT64_C(0x9e3779b97f4a7c15);
        d.words[1] ^= d.words[1] >> 29;
    }
    return d;
}

static digest key_of(const char *identity, const char *source) {
    digest start = {{UINT64_C(0xcbf29ce484222325), 0}};
    return absorb(absorb(start, identity, strlen(identity) + 1), source, strlen(source));
}

/* False if there is to be no cache. */
static bool find_path(char path[PATH_MAX], digest key) {
    const char *root = tn_environment("TENON_KERNEL_CACHE"), *below = "";
    if (root && strcmp(root, "off") == 0) return false;
    if (!root || !*root) root = tn_environment("XDG_CACHE_HOME"), below = "/tenon/kernels";
    if (!root || !*root) root = tn_environment("HOME"), below = "/.cache/tenon/kernels";
    return root && *root &&
           snprintf(path, PATH_MAX, "%s%s/%s/%016" PRIx64 "%016" PRIx64, root, below,
                    gpu_driver.name, key.words[0], key.words[1]) < PATH_MAX;
}

bool gpu_cache_is_on(void) {
    char path[PATH_MAX];
    return find_path(path, (digest){{0}});
}

void *gpu_cache_read(const char *identity, const char *source, size_t *bytes) {
    char path[PATH_MAX];
    header expected = {.key = key_of(identity, source)}, found;
    int file = find_path(path, expected.key) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) return NULL;
    struct stat facts;
    void *binary = NULL;
    if (fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > (off_t)sizeof found &&
        facts.st_size <= LARGEST_BINARY) {
        *bytes = (size_t)facts.st_size - sizeof found;
        binary = tn_alloc(NULL, *bytes, 1);
    }
    bool whole = binary && read(file, &found, sizeof found) == sizeof found &&
                 read(file, binary, *bytes) == (ssize_t)*bytes;
    close(file);
    if (whole) expected.content = absorb(expected.key, binary, *bytes);
    if (whole && memcmp(&expected, &found, sizeof found) == 0) return binary;
    tn_free(binary);
    return NULL;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void gpu_cache_write(const char *identity, const char *source, const void *binary, size_t bytes) {
    char path[PATH_MAX], draft[PATH_MAX + 8];
    header head = {.key = key_of(identity, source)};
    if (!find_path(path, head.key)) return;
    head.content = absorb(head.key, binary, bytes);
    make_folders(path);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) return;
    bool whole = write(file, &head, sizeof head) == sizeof head &&
                 write(file, binary, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !whole || rename(draft, path) != 0) unlink(draft);
}
