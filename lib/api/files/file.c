/* Reading a file's bytes into memory that is ours, or mapping them for a caller who asks. */
#include "lib/api/files/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <tenon/system.h>
#include <time.h>

#include "core/os/memory.h"

enum {
    SMALLEST_LARGE = 1 << 20, /* a file that gets pages of its own */
    PIECE = TN_HUGE_PAGE,     /* of a large file, for one thread: a huge page */
    END_BYTES = 512 << 10,
    COMPARED = 32 << 10,
    CUT_SHORT = -1, /* beside the values of errno */
    DIFFERS = -2
};

/* What has no size of its own, such as a pipe, is read up to this much. */
static const int64_t most_streamed = INT64_C(1) << 31;

void *fail_with_errno(tn_scope *s) {
    tn_fail(s, errno == ENOMEM ? TN_ERROR_MEMORY : TN_ERROR_IO, "%s", strerror(errno));
    return NULL;
}

static void fail_as_changed(tn_scope *s) {
    tn_fail(s, TN_ERROR_IO, "it changed while it was being loaded");
}

static bool is_unchanged(const os_file_status *before, const os_file_status *after) {
    return before->identity == after->identity && before->bytes == after->bytes &&
           before->modified_s == after->modified_s && before->modified_ns == after->modified_ns;
}

/* Takes over the caller's reference to `pages`, which may be NULL. */
static tn_tensor *bytes_of(tn_scope *s, storage *pages) {
    tn_tensor *content = pages ? tensor_new(s, TN_U8) : NULL;
    if (content) {
        content->operand.shape = TN_DIMS((int64_t)pages->bytes);
        tensor_set_dense_strides(content, NULL);
        tensor_attach(content, pages, 0);
    }
    object_release(pages);
    return content;
}

/* Takes over a new mapping. NULL without an error if the file is one that cannot be mapped. */
static tn_tensor *bytes_of_mapping(tn_scope *s, void *memory, size_t bytes) {
    if (!memory) return errno == ENOMEM ? fail_with_errno(s) : NULL;
    storage *pages = storage_wrap(s, STORAGE_MAPPED, memory, bytes);
    if (!pages) os_unmap(memory, bytes);
    return bytes_of(s, pages);
}

/* Gives 0, CUT_SHORT or the value of errno. */
static int read_range(os_file file, char *to, size_t offset, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        int64_t got = os_file_read_at(file, to + done, bytes - done, offset + done);
        if (got == 0) return CUT_SHORT;
        if (got < 0) return errno;
        done += (size_t)got;
    }
    return 0;
}

static int compare_range(os_file file, const char *with, size_t offset, size_t bytes) {
    char again[COMPARED];
    int problem = 0;
    for (size_t done = 0; done < bytes && !problem; done += COMPARED) {
        size_t count = bytes - done < COMPARED ? bytes - done : COMPARED;
        problem = read_range(file, again, offset + done, count);
        if (!problem && memcmp(again, with + done, count) != 0) problem = DIFFERS;
    }
    return problem;
}

static void report(tn_scope *s, int problem) {
    if (problem < 0) fail_as_changed(s);
    if (problem <= 0) return;
    errno = problem;
    fail_with_errno(s);
}

typedef struct file_pass {
    const tn_scope *scope;
    os_file file;
    char *memory;
    size_t bytes;
    bool compares;
    atomic_int problem;
} file_pass;

static void pass_over_piece(void *context, int64_t index, int worker) {
    (void)worker;
    file_pass *pass = context;
    if (pass->problem || scope_is_cancelled(pass->scope)) return;
    size_t offset = (size_t)index * PIECE;
    size_t bytes = pass->bytes - offset < PIECE ? pass->bytes - offset : PIECE;
    int problem = pass->compares ? compare_range(pass->file, pass->memory + offset, offset, bytes)
                                 : read_range(pass->file, pass->memory + offset, offset, bytes);
    if (problem) pass->problem = problem;
}

static void read_page(void *context, void *page) {
    const file_pass *pass = context;
    pass_over_piece(context, ((char *)page - pass->memory) / PIECE, 0);
}

static void read_pieces(tn_scope *s, os_file file, tn_tensor *content) {
    file_pass pass = {s, file, content->operand.data, (size_t)tn_numel(content), false, 0};
    tn_page_supply supply = {0};
    int64_t whole = (int64_t)(pass.bytes / PIECE);
    for (int64_t done = 0; done < whole && !pass.problem && scope_ok(s);)
        done += tn_prefault(s, &supply, pass.memory + done * PIECE, whole - done, read_page, &pass);
    pass_over_piece(&pass, whole, 0);
    if (scope_ok(s)) report(s, pass.problem);
}

static void compare_pieces(tn_scope *s, os_file file, tn_tensor *content) {
    file_pass pass = {s, file, content->operand.data, (size_t)tn_numel(content), true, 0};
    tn_parallel(s, (int64_t)((pass.bytes + PIECE - 1) / PIECE), pass_over_piece, &pass);
    if (scope_ok(s)) report(s, pass.problem);
}

/* A model's file has pages of its own, which go as its weights are packed. Any other is read into
 * a tensor's memory, which a loop over files finds ready each time. */
static tn_tensor *read_large(tn_scope *s, os_file file, size_t bytes, bool is_model) {
    uint64_t memory_bytes = cpu_device.info.memory_bytes;
    if (memory_bytes && bytes > memory_bytes) {
        tn_fail(s, TN_ERROR_MEMORY,
                "its %zu bytes are more than the %" PRIu64
                " of memory; the option \"map\" uses a file where it lies",
                bytes, memory_bytes);
        return NULL;
    }
    tn_tensor *content = is_model ? bytes_of(s, storage_for_file(s, bytes))
                                  : tn_empty_host(s, TN_U8, TN_DIMS((int64_t)bytes));
    if (!content) return NULL;
    read_pieces(s, file, content);
    if (is_model) storage_filled(content->storage);
    return content;
}

static tn_tensor *read_ends(tn_scope *s, os_file file, size_t bytes) {
    tn_tensor *content = bytes_of_mapping(s, os_map_sparse(bytes), bytes);
    if (!content) return NULL;
    char *memory = content->operand.data;
    report(s, read_range(file, memory, 0, END_BYTES));
    report(s, read_range(file, memory + bytes - END_BYTES, bytes - END_BYTES, END_BYTES));
    return content;
}

/* To the end, whatever size was promised. */
static tn_tensor *read_stream(tn_scope *s, os_file file, int64_t expected) {
    tn_tensor *content = tn_empty_host(s, TN_U8, TN_DIMS(expected + 1));
    for (int64_t filled = 0; content;) {
        int64_t got = os_file_read(file, (char *)content->operand.data + filled,
                                   (size_t)(tn_numel(content) - filled));
        if (got < 0) return fail_with_errno(s);
        if (got == 0) {
            content->operand.shape.size[0] = filled;
            break;
        }
        filled += got;
        if (filled < tn_numel(content)) continue;
        if (filled >= most_streamed)
            tn_fail(s, TN_ERROR_IO, "it does not end within 2 GiB; save it as a file first");
        tn_tensor *larger = tn_empty_host(s, TN_U8, TN_DIMS(filled < 32768 ? 65536 : 2 * filled));
        if (larger) memcpy(larger->operand.data, content->operand.data, (size_t)filled);
        tn_drop(s, content);
        content = larger;
    }
    return content;
}

/* A write stamps the file when it begins, and by a coarse clock. So the stamp does not show one
 * that was under way, and a file that is that fresh is read a second time. */
static void check_unchanged(tn_scope *s, os_file file, const os_file_status *before,
                            tn_tensor *content) {
    if (time(NULL) - before->modified_s <= 1) compare_pieces(s, file, content);
    os_file_status after;
    if (!os_file_get_status(file, &after))
        fail_with_errno(s);
    else if (!is_unchanged(before, &after))
        fail_as_changed(s);
}

static void note_file(tn_scope *s, loading *load, const char *path, const os_file_status *status) {
    char *copy = memory_copy_text(s, path);
    if (copy && !LIST_ADD(s, load->files, (read_file){copy, *status})) tn_free(copy);
}

void loading_finish(tn_scope *s, loading *load) {
    for (size_t i = 0; i < load->files.count; i++) {
        read_file *file = &load->files.at[i];
        os_file_status now;
        if (load->files.count > 1 && s->status == TN_OK && os_path_get_status(file->path, &now) &&
            !is_unchanged(&file->status, &now)) {
            fail_as_changed(s);
            if (i) tn_fail_context(s, "%s", file->path);
        }
        tn_free(file->path);
    }
    tn_free(load->files.at);
}

tn_tensor *file_content(tn_scope *s, os_file file, const char *path, const os_file_status *status,
                        bool read_only) {
    loading *load = s->settings.loading;
    size_t size = status->is_regular ? (size_t)status->bytes : 0;
    file_access access = load && size >= SMALLEST_LARGE ? load->access : FILE_READ;
    tn_tensor *content = NULL;
    if (access == FILE_MAPPED)
        content = bytes_of_mapping(s, os_map_file(file, size, read_only), size);
    if (access == FILE_ENDS) content = read_ends(s, file, size);
    if (!content && scope_ok(s)) {
        content = size >= SMALLEST_LARGE ? read_large(s, file, size, read_only)
                                         : read_stream(s, file, (int64_t)size);
        /* The system's own files are not stored, and have sizes and times that mean nothing. */
        if (content && (status->is_stored || size >= SMALLEST_LARGE) && size)
            check_unchanged(s, file, status, content);
    }
    if (content && load && size) note_file(s, load, path, status);
    if (content) content->storage->read_only = read_only;
    return s->status == TN_OK ? content : NULL;
}

static bool set_content(tn_source *source, tn_tensor *content) {
    source->content = content;
    source->bytes = tn_data_ptr(content);
    source->byte_count = (size_t)tn_numel(content);
    return content != NULL;
}

bool source_copy(tn_scope *s, tn_source *source, const void *data, size_t bytes, bool read_only) {
    bool is_large = bytes >= SMALLEST_LARGE;
    tn_tensor *content = is_large ? bytes_of(s, storage_for_file(s, bytes))
                                  : tn_empty_host(s, TN_U8, TN_DIMS((int64_t)bytes));
    if (content && bytes) memcpy(content->operand.data, data, bytes);
    if (content && is_large) storage_filled(content->storage);
    if (content) content->storage->read_only = read_only;
    return set_content(source, content);
}

bool source_read(tn_scope *s, tn_source *source, bool read_only) {
    os_file_status status;
    os_file file = os_file_open(source->path, 0, &status);
    if (file == OS_NO_FILE) return fail_with_errno(s);
    source->is_folder = status.is_folder;
    if (status.is_folder)
        source_copy(s, source, NULL, 0, read_only);
    else
        set_content(source, file_content(s, file, source->path, &status, read_only));
    os_file_close(file);
    return s->status == TN_OK;
}
