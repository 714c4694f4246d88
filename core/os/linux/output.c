/* A draft takes a file's place by rename. Where that would change more than the content, as it
 * would for a pipe or for a file whose owner we may not give, the draft's bytes are copied instead.
 */
#include "core/os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

#define ACCESS_ACL "system.posix_acl_access"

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

static bool open_existing(os_output *out) {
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
static int open_named_draft(os_output *out, const char *folder, int length) {
    static atomic_uint serial;
    int file;
    do {
        snprintf(out->draft_path, sizeof out->draft_path, "%.*s%s.tenon-%ld-%u.tmp", length, folder,
                 length && folder[length - 1] != '/' ? "/" : "", (long)getpid(), serial++);
        file = open(out->draft_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                    out->existing >= 0 ? 0600 : 0666);
    } while (file < 0 && errno == EEXIST);
    if (file < 0) *out->draft_path = '\0';
    return file;
}

static const char *temporary_folder(void) {
    const char *folder = secure_getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static int open_nameless_draft(void) {
    int file = open(temporary_folder(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 ? file : memfd_create("tenon", MFD_CLOEXEC);
}

static int open_draft(os_output *out) {
    if (out->is_stream) return open_nameless_draft();
    int file = open_named_draft(out, out->target, folder_length(out->target));
    bool folder_is_closed = file < 0 && (errno == EACCES || errno == EPERM || errno == EROFS);
    if (!folder_is_closed || out->existing < 0) return file;
    /* With a name, the new content outlives a crash in the middle of the copy. */
    out->is_elsewhere = true;
    file = open_named_draft(out, temporary_folder(), (int)strlen(temporary_folder()));
    return file >= 0 ? file : open_nameless_draft();
}

bool os_output_open(const char *path, os_output *out) {
    *out = (os_output){.draft_file = -1, .existing = -1};
    if (!follow_links(path, out->target) || !open_existing(out)) return false;
    out->draft_file = open_draft(out);
    if (out->draft_file >= 0) out->draft = fdopen(out->draft_file, "wb");
    return out->draft != NULL;
}

void os_output_close(os_output *out) {
    if (*out->draft_path && !out->is_half_written) unlink(out->draft_path);
    if (out->draft)
        fclose(out->draft);
    else if (out->draft_file >= 0)
        close(out->draft_file);
    if (out->existing >= 0) close(out->existing);
}

static bool sync_file(int file) { return fsync(file) == 0 || errno == EINVAL; }

/* The kernel ties these to the old content, and drops or renews them at any write. */
static bool describes_content(const char *attribute) {
    return strcmp(attribute, "security.capability") == 0 ||
           strcmp(attribute, "security.ima") == 0 || strcmp(attribute, "security.evm") == 0;
}

/* ACLs and security labels are among these. */
static bool copy_extended_attributes(int from, int to, char *scratch) {
    fremovexattr(to, ACCESS_ACL); /* the folder's default, which the old file may lack */
    ssize_t listed = flistxattr(from, NULL, 0);
    if (listed <= 0) return listed == 0 || errno == ENOTSUP;

    _Static_assert(XATTR_LIST_MAX + XATTR_SIZE_MAX <= OS_OUTPUT_SCRATCH_BYTES, "both must fit");
    char *names = scratch;
    char *value = names + XATTR_LIST_MAX;
    listed = flistxattr(from, names, XATTR_LIST_MAX);
    bool copied = listed >= 0;
    for (const char *name = names; copied && name < names + listed; name += strlen(name) + 1) {
        if (describes_content(name)) continue;
        ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
        copied = size >= 0 && fsetxattr(to, name, value, (size_t)size, 0) == 0;
    }
    return copied;
}

/* Makes the draft like the old file in all but content; false if it cannot be. */
static bool inherit_attributes(int old, int draft, char *scratch) {
    struct stat wanted, own;
    if (fstat(old, &wanted) != 0 || fstat(draft, &own) != 0) return false;
    bool same_owner = own.st_uid == wanted.st_uid && own.st_gid == wanted.st_gid;
    return (same_owner || fchown(draft, wanted.st_uid, wanted.st_gid) == 0) &&
           copy_extended_attributes(old, draft, scratch) &&
           fchmod(draft, wanted.st_mode & 07777) == 0;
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
        ssize_t got = pread(from, buffer, OS_OUTPUT_SCRATCH_BYTES, done);
        if (got == 0) return true;
        if (got < 0 || !write_all(to, buffer, (size_t)got)) return false;
        done += got;
    }
}

/* Room is reserved first, so that a full disk leaves the old content as it was. */
static bool overwrite(os_output *out, char *buffer) {
    int draft = out->draft_file;
    off_t size = lseek(draft, 0, SEEK_END);
    if (size < 0 || !sync_file(draft)) return false;
    if (size > 0 && fallocate(out->existing, FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
        errno != EOPNOTSUPP)
        return false;
    bool written = copy_bytes(draft, out->existing, buffer) &&
                   ftruncate(out->existing, size) == 0 && sync_file(out->existing);
    out->is_half_written = !written;
    return written;
}

bool os_output_commit(os_output *out, char *scratch) {
    int draft = out->draft_file;
    if (out->is_stream)
        return copy_bytes(draft, out->existing, scratch) && sync_file(out->existing);
    bool replaces = out->existing >= 0;
    if (out->is_elsewhere || (replaces && !inherit_attributes(out->existing, draft, scratch)))
        return overwrite(out, scratch);
    if (!sync_file(draft)) return false;
    if (rename(out->draft_path, out->target) != 0) {
        bool is_bind_mount = replaces && errno == EBUSY;
        return is_bind_mount && overwrite(out, scratch);
    }
    *out->draft_path = '\0';
    return true;
}
