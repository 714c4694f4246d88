/* The pytorch plugin, and its format for what torch.save writes: zip archives, and the plain stream
 * from before 1.6. */
#include <string.h>

#include "plugins/pytorch/checkpoint.h"
#include "plugins/pytorch/program.h"

/* The integer that the stream's first pickle holds. */
#define STREAM_MAGIC "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"

static bool is_stream(const tn_source *source) {
    size_t start = source->byte_count < 32 ? source->byte_count : 32;
    return source_starts_with(source, "\x80", 1) &&
           memmem(source->bytes, start, STREAM_MAGIC, sizeof STREAM_MAGIC - 1);
}

static tn_match probe(const tn_source *source) {
    if (is_stream(source)) return TN_MATCH_CERTAIN;
    if (torchscript_format.probe(source) != TN_MATCH_NO) return TN_MATCH_NO;
    if (zip_first_name_ends(source, "/data.pkl")) return TN_MATCH_CERTAIN;

    /* An archive that was packed again, or by an old release, may be in another order. */
    return archive_lists(source, "/data.pkl") ? TN_MATCH_LIKELY : TN_MATCH_NO;
}

static void read_archive(checkpoint *c) {
    archive a;
    if (archive_open(&a, c->s, c->source)) checkpoint_open(c, &a, "data");
}

/* A storage is its number of elements, in eight bytes, and then they. */
static void read_stream_storage(checkpoint *c, const char *key, size_t *offset) {
    storage *data = checkpoint_storage(c, key);
    size_t size = data ? (size_t)storage_element_size(data->type) : 0;
    size_t left = c->source->byte_count - *offset;
    uint64_t count = left >= 8 ? little_endian(c->source->bytes + *offset, 8) : 0;
    if (size == 0) {
        tn_fail(c->s, TN_ERROR_FORMAT, "the file lists a storage of no known type");
    } else if (left < 8 || count > (left - 8) / size) {
        tn_fail(c->s, TN_ERROR_FORMAT, "the file is cut off in its tensors' data");
    } else {
        tn_dims shape = TN_DIMS((int64_t)(count * size));
        data->bytes = tn_from_bytes(c->s, c->source->content, *offset + 8, TN_U8, shape, NULL);
        *offset += 8 + count * size;
    }
}

/* Pickles of the magic number, a version, facts about the machine, the object and the storages'
 * keys; then those storages. */
static void read_stream(checkpoint *c) {
    pickle_input input = {.next = c->source->bytes, .left = c->source->byte_count};
    for (int i = 0; i < 3; i++) pickle_read(c->s, &input);
    checkpoint_read(c, &input);
    const pickled *keys = pickle_read(c->s, &input);
    size_t offset = c->source->byte_count - input.left;
    for (size_t i = 0; pickled_item(keys, i) && tn_scope_status(c->s) == TN_OK; i++)
        read_stream_storage(c, pickled_text(keys->items[i]), &offset);
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    checkpoint c = {.s = s, .source = source};
    if (is_stream(source))
        read_stream(&c);
    else if (source_starts_with(source, "PK", 2))
        read_archive(&c);
    else
        tn_fail(s, TN_ERROR_FORMAT, "torch.save did not write this file, which starts with \"%s\"",
                excerpt_of(source->bytes, source->byte_count < 32 ? source->byte_count : 32).text);
    return tn_scope_status(s) == TN_OK ? checkpoint_tensors(&c) : NULL;
}

static const tn_attr options[] = {{.name = "skip_unsupported", .kind = TN_ATTR_INT}};

static const tn_format pytorch = {
    .size = sizeof(tn_format),
    .name = "pytorch",
    .extensions = "pt pth ckpt",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load = load,
    .save = checkpoint_save,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&pytorch, &pt2_format, &torchscript_format, NULL};
    static const tn_op_def *const ops[] = {&aten_deferred_op, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "pytorch", "1.1.0", .formats = formats,
                                     .ops = ops};
    return &plugin;
}
