/* Where a saved file goes: descriptors, pipes, links, and files whose attributes must stay. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/formats/support.h"

enum { NOBODY = 65534 };

static tn_status save_seven(tn_scope *s, const char *path) {
    tn_attr text = tn_attr_string("format", "text");
    return tn_save_with(s, path, tn_from_data(s, (int32_t[]){7}, TN_I32, TN_DIMS(1)), &text, 1);
}

static void check_holds(const char *path, const char *expected, const char *name) {
    char *text = read_whole(path, NULL);
    tap_text(text, expected, "%s", name);
    free(text);
}

static void check_descriptors(tn_scope *s) {
    for (int appends = 0; appends <= 1; appends++) {
        int file = open("log", O_WRONLY | O_CREAT | O_TRUNC | (appends ? O_APPEND : 0), 0600);
        char path[64], other[64];
        snprintf(path, sizeof path, "/dev/fd/%d", file);
        snprintf(other, sizeof other, "/proc/self/fd/%d", file);
        unlink("to_log");
        dprintf(file, "before\n");
        save_seven(s, path);
        save_seven(s, other);
        if (symlink(path, "to_log") == 0) save_seven(s, "to_log");
        dprintf(file, "after\n");
        close(file);
        check_holds("log", "before\n7\n7\n7\nafter\n",
                    appends ? "a descriptor that appends is added to"
                            : "a descriptor is written from where it stands");
    }
    save_seven(s, "/dev/fd/999");
    tap_failed(s, TN_ERROR_IO, "cannot write", "a closed descriptor is an error");
}

/* The files are small enough for a pipe's buffer. */
static void check_pipe(tn_scope *s, const char *file, const char *format, bool compress) {
    int ends[2];
    if (!can_test(file) || pipe(ends) != 0) return;
    char path[64], got[4096];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    tn_attr options[] = {tn_attr_string("format", format), tn_attr_int("compress", 1)};
    tn_tensor *t = tn_ones(s, TN_U8, TN_DIMS(4, 5));
    tn_save_with(s, path, t, options, 1 + compress);
    tn_save_with(s, file, t, options, 1 + compress);
    close(ends[1]);
    ssize_t count = read(ends[0], got, sizeof got);
    close(ends[0]);
    if (skipped_for_zlib(s) || !tap_succeeded(s, "%s goes to a pipe", file)) return;
    size_t size;
    char *expected = read_whole(file, &size);
    tap_ok(count == (ssize_t)size && memcmp(got, expected, size) == 0,
           "with the bytes that a file gets");
    free(expected);
}

static void check_links(tn_scope *s) {
    write_whole("first", "the old text", 12);
    if (link("first", "second") != 0 || symlink("later", "dangling") != 0 ||
        symlink("loop", "loop") != 0) {
        tap_skip("links are kept", "the scratch folder has no links");
        return;
    }
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1, usual.rlim_max});
    save_seven(s, "first");
    setrlimit(RLIMIT_FSIZE, &usual);
    tap_failed(s, TN_ERROR_IO, "File too large", "no room for a file with hard links is an error");
    check_holds("second", "the old text", "which leaves it whole");
    save_seven(s, "first");
    check_holds("first", "7\n", "a name of a file with hard links gets the new content");
    check_holds("second", "the old text", "and its other names, such as a backup's, keep the old");
    save_seven(s, "dangling");
    check_holds("later", "7\n", "a link to no file yet makes that file");
    save_seven(s, "loop");
    tap_failed(s, TN_ERROR_IO, "symbolic links", "a loop of links is an error");
}

/* Linux's form of: user::rw- user:65534:r-- group::--- mask::r-- other::--- */
static const char acl[] = "\2\0\0\0"
                          "\1\0\6\0\xff\xff\xff\xff"
                          "\2\0\4\0\xfe\xff\0\0"
                          "\4\0\0\0\xff\xff\xff\xff"
                          "\x10\0\4\0\xff\xff\xff\xff"
                          "\x20\0\0\0\xff\xff\xff\xff";

static void check_attribute_stays(tn_scope *s, const char *name, const char *value, size_t size) {
    char got[128];
    write_whole("noted", "old", 3);
    if (setxattr("noted", name, value, size, 0) != 0) {
        tap_skip(name, "the scratch folder cannot hold it");
        return;
    }
    save_seven(s, "noted");
    tap_ok(getxattr("noted", name, got, sizeof got) == (ssize_t)size && !memcmp(got, value, size),
           "a replaced file keeps its %s", name);
}

static void check_no_acl_is_gained(tn_scope *s) {
    mkdir("shared", 0777);
    write_whole("shared/private", "old", 3);
    if (setxattr("shared", "system.posix_acl_default", acl, sizeof acl - 1, 0) != 0) {
        tap_skip("a folder's ACL", "the scratch folder has no ACLs");
        return;
    }
    save_seven(s, "shared/private");
    tap_ok(getxattr("shared/private", "system.posix_acl_access", NULL, 0) < 0,
           "a replaced file does not gain its folder's ACL");
}

static bool is_owned(const char *path, uid_t owner, mode_t mode) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == owner && status.st_gid == owner &&
           (status.st_mode & 07777) == mode && status.st_size == 2;
}

static void check_owners(tn_scope *s) {
    write_whole("theirs", "old", 3);
    if (geteuid() != 0 || chown("theirs", NOBODY, NOBODY) != 0) {
        tap_skip("a replaced file keeps its owner", "only root can give a file away");
        return;
    }
    chmod("theirs", 02640);
    save_seven(s, "theirs");
    tap_ok(is_owned("theirs", NOBODY, 02640), "a replaced file keeps its owner, group and mode");

    mkdir("open", 0);
    const char *const paths[] = {"open/roots", "roots"};
    for (int i = 0; i < COUNT_OF(paths); i++) {
        write_whole(paths[i], "old", 3);
        chmod(paths[i], 0666);
    }
    chmod("open", 0777);
    chmod(".", 0755);
    pid_t child = fork();
    if (child == 0)
        _exit(setgid(NOBODY) || setuid(NOBODY) || save_seven(s, paths[0]) ||
              save_seven(s, paths[1]));
    waitpid(child, NULL, 0);
    tap_ok(is_owned(paths[0], 0, 0666), "also when another user saves it");
    tap_ok(is_owned(paths[1], 0, 0666), "even in a folder that is closed to that user");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_device(s, "cpu");
    if (!tap_ok(chdir(tap_scratch_path(".")) == 0, "there is a scratch folder")) return tap_done();
    check_descriptors(s);
    check_pipe(s, "stored.npz", "npz", false);
    check_pipe(s, "compressed.npz", "npz", true);
    check_pipe(s, "a.npy", "npy", false);
    check_pipe(s, "a.safetensors", "safetensors", false);
    check_pipe(s, "a.png", "png", false);
    check_links(s);
    check_attribute_stays(s, "user.origin", "lab", 3);
    check_attribute_stays(s, "system.posix_acl_access", acl, sizeof acl - 1);
    check_no_acl_is_gained(s);
    check_owners(s);
    tn_scope_free(s);
    return tap_done();
}
