/* A draft takes a file's place by rename. Where that would change more than the content, as it
 * would for a pipe or for a file whose owner we may not give, the draft's bytes are copied instead.
 */
#include "lib/api/files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_LINKS = 40, COPY_BYTES = 1 << 20 };

#define ACCESS_ACL "system.posix_acl_access"

static bool fail_to_write(tn_scope *s) {
    tn_fail(s, TN_ERROR_IO, "cannot write: %s", strerror(errno ? errno : EIO));
    return false;
}

/* With its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* The process whose open descriptor the path names, as /dev/fd/1 does; else 0. */
static long descriptor_owner(const char *path) {
    char folder[PATH_MAX + 1], real[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    if (!realpath(folder, real) || strncmp(real, "/proc/", 6) != 0) return 0;
    return strcmp(strrchr(real, '/'), "/fd") == 0 ? strtol(real + 6, NULL, 10) : 0;
}

/* Unlike realpath, it stops at a descriptor, and the last link may lead to no file yet. */
static bool follow_links(const char *path, char target[PATH_MAX]) {
    struct stat status; /* the kernel refuses some links, such as a stranger's in /tmp */
    if (stat(path, &status) != 0 && errno != ENOENT) return false;
    char link[PATH_MAX];
    int written = snprintf(target, PATH_MAX, "%s", path);
    for (int i = 0; i < MOST_LINKS && written < PATH_MAX; i++) {
        ssize_t length = readlink(target, link, sizeof link);
        if (length <= 0 || descriptor_owner(target)) return true;
        int kept = *link == '/' ? 0 : folder_length(target);
        written = kept + snprintf(target + kept, PATH_MAX - kept, "%.*s", (int)length, link);
    }
    errno = written < PATH_MAX ? ELOOP : ENAMETOOLONG;
    return false;
}

/* Our own descriptor is shared, not opened again, so that writing goes on from where it stands. */
static int open_descriptor(const char *path, long owner) {
    if (owner != descriptor_owner("/proc/self/fd/") || access(path, F_OK) != 0)
        return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    int number = (int)strtol(path + folder_length(path), NULL, 10);
    if (number == STDOUT_FILENO) fflush(stdout);
    return fcntl(number, F_DUPFD_CLOEXEC, 0);
}

static bool open_existing(output *out) {
    long owner = descriptor_owner(out->target);
    out->existing =
        owner ? open_descriptor(out->target, owner) : open(out->target, O_WRONLY | O_CLOEXEC);
    struct stat status;
    if (out->existing < 0) return errno == ENOENT && !owner;
    if (fstat(out->existing, &status) != 0) return false;
    out->is_stream = owner || !S_ISREG(status.st_mode);
    return true;
}

/* One that replaces a file is private until it has that file's permissions. */
static int open_draft_beside(output *out) {
    static atomic_uint serial;
    int file;
    do {
        snprintf(out->draft_path, sizeof out->draft_path, "%.*s.tenon-%ld-%u.tmp",
                 folder_length(out->target), out->target, (long)getpid(), serial++);
        file = open(out->draft_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                    out->existing >= 0 ? 0600 : 0666);
    } while (file < 0 && errno == EEXIST);
    if (file < 0) *out->draft_path = '\0';
    return file;
}

static int open_nameless_draft(void) {
    const char *folder = secure_getenv("TMPDIR");
    int file = open(folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 ? file : memfd_create("tenon", MFD_CLOEXEC);
}

static int open_draft(output *out) {
    if (out->is_stream) return open_nameless_draft();
    int file = open_draft_beside(out);
    bool folder_is_closed = file < 0 && (errno == EACCES || errno == EPERM || errno == EROFS);
    return folder_is_closed && out->existing >= 0 ? open_nameless_draft() : file;
}

static void release(output *out) {
    if (*out->draft_path) unlink(out->draft_path);
    if (out->draft) fclose(out->draft);
    if (out->existing >= 0) close(out->existing);
}

bool output_open(tn_scope *s, const char *path, output *out) {
    *out = (output){.existing = -1};
    out->draft_file = follow_links(path, out->target) && open_existing(out) ? open_draft(out) : -1;
    if (out->draft_file >= 0) out->draft = fdopen(out->draft_file, "wb");
    if (out->draft) return true;
    fail_to_write(s);
    if (out->draft_file >= 0) close(out->draft_file);
    release(out);
    return false;
}

void output_flush(tn_scope *s, output *out) {
    if (ferror(out->draft) || fflush(out->draft) != 0) fail_to_write(s);
}

static bool sync_file(int file) { return fsync(file) == 0 || errno == EINVAL; }

/* The kernel ties these to the old content, and drops or renews them at any write. */
static bool describes_content(const char *attribute) {
    return strcmp(attribute, "security.capability") == 0 ||
           strcmp(attribute, "security.ima") == 0 || strcmp(attribute, "security.evm") == 0;
}

/* ACLs and security labels are among these. */
static bool copy_extended_attributes(tn_scope *s, int from, int to) {
    fremovexattr(to, ACCESS_ACL); /* the folder's default, which the old file may lack */
    ssize_t listed = flistxattr(from, NULL, 0);
    if (listed <= 0) return listed == 0 || errno == ENOTSUP;

    char *names = tn_alloc(s, XATTR_LIST_MAX + XATTR_SIZE_MAX, 1);
    if (!names) return false;
    char *value = names + XATTR_LIST_MAX;
    listed = flistxattr(from, names, XATTR_LIST_MAX);
    bool copied = listed >= 0;
    for (const char *name = names; copied && name < names + listed; name += strlen(name) + 1) {
        if (describes_content(name)) continue;
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        copied = size >= 0 && fsetxattr(to, name, value, (size_t)size, 0) == 0;
    }
    tn_free(names);
    return copied;
}

/* Makes the draft like the old file in all but content; false if it cannot be. */
static bool inherit_attributes(tn_scope *s, int old, int draft) {
    struct stat wanted, own;
    if (fstat(old, &wanted) != 0 || fstat(draft, &own) != 0) return false;
    bool same_owner = own.st_uid == wanted.st_uid && own.st_gid == wanted.st_gid;
    return (same_owner || fchown(draft, wanted.st_uid, wanted.st_gid) == 0) &&
           copy_extended_attributes(s, old, draft) && fchmod(draft, wanted.st_mode & 07777) == 0;
}

/* False, with the scope intact, if the draft has to be copied instead. */
static bool rename_draft(tn_scope *s, output *out) {
    int draft = out->draft_file;
    bool replaces = out->existing >= 0;
    if (!*out->draft_path || (replaces && !inherit_attributes(s, out->existing, draft)))
        return false;
    if (!sync_file(draft)) return fail_to_write(s);
    if (rename(out->draft_path, out->target) != 0)
        return replaces && errno == EBUSY ? false : fail_to_write(s); /* EBUSY: a bind mount */
    *out->draft_path = '\0';
    return true;
}

static bool write_all(int file, const char *bytes, size_t count) {
    while (count > 0) {
        ssize_t written = write(file, bytes, count);
        if (written < 0 && errno != EINTR && errno != EAGAIN) return false;
        if (written < 0) {
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
            continue;
        }
        bytes += written;
        count -= (size_t)written;
    }
    return true;
}

static bool copy_bytes(int from, int to, char *buffer) {
    for (off_t done = 0;;) {
        ssize_t got = pread(from, buffer, COPY_BYTES, done);
        if (got == 0) return true;
        if (got < 0 || !write_all(to, buffer, (size_t)got)) return false;
        done += got;
    }
}

/* Room is reserved first, so that a full disk leaves the old content as it was. */
static void overwrite(tn_scope *s, output *out, char *buffer) {
    int draft = out->draft_file;
    off_t size = lseek(draft, 0, SEEK_END);
    if (size < 0 || !sync_file(draft) ||
        (size > 0 && fallocate(out->existing, FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
         errno != EOPNOTSUPP)) {
        fail_to_write(s);
        return;
    }
    if (copy_bytes(draft, out->existing, buffer) && ftruncate(out->existing, size) == 0 &&
        sync_file(out->existing))
        return;
    tn_fail(s, TN_ERROR_IO, "cannot write, and it is left half written: %s%s%s", strerror(errno),
            *out->draft_path ? "; the new content is whole in " : "", out->draft_path);
    *out->draft_path = '\0';
}

static void copy_draft(tn_scope *s, output *out) {
    char *buffer = tn_alloc(s, COPY_BYTES, 1);
    if (!buffer) return;
    if (!out->is_stream)
        overwrite(s, out, buffer);
    else if (!copy_bytes(out->draft_file, out->existing, buffer) || !sync_file(out->existing))
        fail_to_write(s);
    tn_free(buffer);
}

void output_close(tn_scope *s, output *out) {
    bool in_place = tn_scope_status(s) == TN_OK && rename_draft(s, out);
    if (tn_scope_status(s) == TN_OK && !in_place) copy_draft(s, out);
    release(out);
}
