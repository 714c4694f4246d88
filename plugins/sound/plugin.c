/* The sound plugin: files that libsndfile reads and writes, as [channels, frames]. */
#include <inttypes.h>
#include <math.h>
#include <sndfile.h>
#include <soxr.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/common/common.h"

enum { BLOCK = 4096, MAX_RATE_RATIO = 256 };

static bool has_magic(const tn_source *source, size_t offset, const char *magic) {
    return source->byte_count >= offset + strlen(magic) &&
           memcmp(source->bytes + offset, magic, strlen(magic)) == 0;
}

static tn_match probe(const tn_source *source) {
    if (has_magic(source, 8, "WAVE") ||
        (has_magic(source, 0, "FORM") && has_magic(source, 8, "AIF")))
        return TN_MATCH_CERTAIN;
    static const char *const starts[] = {"fLaC", "OggS", "ID3", ".snd", "caff"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (has_magic(source, 0, starts[i]) && !source_looks_like_text(source))
            return TN_MATCH_LIKELY;
    return TN_MATCH_NO;
}

/* What libsndfile sees as a file: a source's bytes, or a sink's stream. */
typedef struct stream {
    const uint8_t *bytes;
    FILE *file;
    sf_count_t length, at;
} stream;

static sf_count_t stream_length(void *context) { return ((stream *)context)->length; }

static sf_count_t stream_tell(void *context) { return ((stream *)context)->at; }

static sf_count_t stream_seek(sf_count_t offset, int whence, void *context) {
    stream *io = context;
    const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? io->at : io->length;
    if (offset < -from || offset > INT64_MAX - from) return -1;
    if (io->file && fseeko(io->file, from + offset, SEEK_SET) != 0) return -1;
    return io->at = from + offset;
}

static sf_count_t stream_read(void *to, sf_count_t count, void *context) {
    stream *io = context;
    if (count > io->length - io->at) count = io->length - io->at;
    if (count <= 0 || !io->bytes) return 0;
    memcpy(to, io->bytes + io->at, (size_t)count);
    io->at += count;
    return count;
}

static sf_count_t stream_write(const void *from, sf_count_t count, void *context) {
    stream *io = context;
    count = (sf_count_t)fwrite(from, 1, (size_t)count, io->file);
    io->at += count;
    if (io->at > io->length) io->length = io->at;
    return count;
}

static SNDFILE *open_stream(tn_scope *s, stream *io, SF_INFO *info) {
    static SF_VIRTUAL_IO calls = {stream_length, stream_seek, stream_read, stream_write,
                                  stream_tell};
    SNDFILE *file = sf_open_virtual(&calls, io->file ? SFM_WRITE : SFM_READ, info, io);
    if (!file) tn_fail(s, io->file ? TN_ERROR_ARGUMENT : TN_ERROR_FORMAT, "%s", sf_strerror(NULL));
    return file;
}

/* libsndfile takes a WAV or AIFF file that is cut short for a shorter one. A writer that could not
 * seek leaves a size near 2^31 or 2^32, which is no claim. */
static void check_whole(tn_scope *s, SNDFILE *file, const stream *io) {
    SF_CHUNK_INFO data = {.id = "data", .id_size = 4};
    if (memcmp(io->bytes, "FORM", 4) == 0) memcpy(data.id, "SSND", 4);
    SF_CHUNK_ITERATOR *found = sf_get_chunk_iterator(file, &data);
    if (found && sf_get_chunk_size(found, &data) == SF_ERR_NO_ERROR && data.datalen > io->length &&
        (data.datalen & INT32_MAX) < INT32_MAX - 0xffff)
        tn_fail(s, TN_ERROR_FORMAT,
                "it is cut short: its samples take %u bytes, of a file of %" PRId64, data.datalen,
                (int64_t)io->length);
}

static sf_count_t read_frames(SNDFILE *file, tn_dtype dtype, void *to, sf_count_t count) {
    return dtype == TN_F32   ? sf_readf_float(file, to, count)
           : dtype == TN_F64 ? sf_readf_double(file, to, count)
           : dtype == TN_I16 ? sf_readf_short(file, to, count)
                             : sf_readf_int(file, to, count);
}

/* [frames, channels]. The memory grows with what is really decoded, whatever the header says. */
static tn_tensor *read_samples(tn_scope *s, SNDFILE *file, const SF_INFO *info, tn_dtype dtype,
                               int64_t file_bytes) {
    const size_t frame_bytes = (size_t)info->channels * (size_t)tn_dtype_bits(dtype) / 8;
    const int64_t plausible = file_bytes / info->channels;
    int64_t frames = 0, room = (info->frames < plausible ? info->frames : plausible) + 1;
    char *samples = tn_alloc_aligned(s, (size_t)room, frame_bytes);
    while (samples) {
        frames += read_frames(file, dtype, samples + (size_t)frames * frame_bytes, room - frames);
        if (frames < room) break;
        room = info->frames >= room && info->frames / 4 < room ? info->frames + 1 : 4 * room;
        char *larger = tn_realloc(s, samples, (size_t)room, frame_bytes);
        if (!larger) break;
        samples = larger;
    }
    const bool is_counted =
        info->frames != SF_COUNT_MAX && (info->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC;
    if (sf_error(file) != SF_ERR_NO_ERROR)
        tn_fail(s, TN_ERROR_FORMAT, "%s", sf_strerror(file));
    else if (is_counted && frames < info->frames)
        tn_fail(s, TN_ERROR_FORMAT, "it is cut short after %" PRId64 " of %" PRId64 " frames",
                frames, (int64_t)info->frames);
    const tn_blob_options owner = {.size = sizeof owner, .deleter = tn_free, .context = samples};
    return tn_from_blob(s, samples, dtype, TN_DIMS(frames, info->channels), &owner);
}

/* Gives ceil(frames * to / from) frames, as torchaudio and librosa do. */
static tn_tensor *resample(tn_scope *s, tn_tensor *x, int64_t from, int64_t to) {
    if (to < 1 || to / MAX_RATE_RATIO > from || from / MAX_RATE_RATIO > to)
        tn_fail(s, TN_ERROR_ARGUMENT, "cannot resample from %" PRId64 " Hz to %" PRId64, from, to);
    if (tn_scope_status(s) != TN_OK) return NULL;
    const int64_t frames = tn_size(x, 0), channels = tn_size(x, 1);
    const int64_t length = (int64_t)ceil((double)frames * (double)to / (double)from);
    const bool is_wide = tn_dtype_of(x) == TN_F64;
    tn_tensor *y = tn_zeros(s, tn_dtype_of(x), TN_DIMS(length, channels));
    if (!y || frames == 0) return y;
    const soxr_datatype_t type = is_wide ? SOXR_FLOAT64_I : SOXR_FLOAT32_I;
    const soxr_io_spec_t types = soxr_io_spec(type, type);
    const soxr_quality_spec_t quality = soxr_quality_spec(is_wide ? SOXR_VHQ : SOXR_HQ, 0);
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    const soxr_error_t error = soxr_oneshot(
        (double)from, (double)to, (unsigned)channels, tn_data_ptr(x), (size_t)frames, NULL,
        tn_data_ptr(y), (size_t)length, &(size_t){0}, &types, &quality, &one_thread);
    if (error) tn_fail(s, TN_ERROR_FORMAT, "resampling failed: %s", error);
    return y;
}

static bool is_sample_dtype(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F64 || dtype == TN_I16 || dtype == TN_I32;
}

static tn_map *load(tn_scope *s, const tn_source *source) {
    const tn_dtype dtype = dtype_option(s, source, TN_F32);
    if (!is_sample_dtype(dtype)) tn_fail(s, TN_ERROR_DTYPE, "samples are f32, f64, i16 or i32");
    if (tn_attr_find(source->options, source->option_count, "encoding"))
        tn_fail(s, TN_ERROR_ARGUMENT, "the option encoding is for saving");
    stream io = {.bytes = source->bytes, .length = (sf_count_t)source->byte_count};
    SF_INFO info = {0};
    SNDFILE *file = tn_scope_status(s) == TN_OK ? open_stream(s, &io, &info) : NULL;
    if (!file) return NULL;
    const int64_t rate = INT_OPTION(source, "sample_rate", info.samplerate);
    const bool mixes = INT_OPTION(source, "mono", 0) && info.channels > 1;
    const int encoding = info.format & SF_FORMAT_SUBMASK;
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT) &&
        (mixes || rate != info.samplerate || encoding == SF_FORMAT_FLOAT ||
         encoding == SF_FORMAT_DOUBLE))
        tn_fail(s, TN_ERROR_DTYPE, "samples that are floats, mixed or resampled need f32 or f64");
    check_whole(s, file, &io);
    tn_tensor *x =
        tn_scope_status(s) == TN_OK ? read_samples(s, file, &info, dtype, io.length) : NULL;
    sf_close(file);

    if (mixes) x = tn_mean(s, x, TN_DIMS(1), true);
    if (rate != info.samplerate) x = resample(s, x, info.samplerate, rate);
    tn_map *map = map_of_one(s, tn_contiguous(s, tn_transpose(s, x, 0, 1)));
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, rate);
    tn_map_set_metadata(s, map, "sample_rate", text);
    return map;
}

typedef struct named_format {
    const char *name;
    int format;
} named_format;

static int format_named(const named_format *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0) list++;
    return list->format;
}

/* By default nothing is lost that the container can hold. */
static int choose_format(tn_scope *s, const tn_sink *sink, tn_dtype dtype) {
    static const named_format containers[] = {{"flac", SF_FORMAT_FLAC},
                                              {"aiff", SF_FORMAT_AIFF},
                                              {"aif", SF_FORMAT_AIFF},
                                              {"au", SF_FORMAT_AU},
                                              {"caf", SF_FORMAT_CAF},
                                              {"ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS},
                                              {"opus", SF_FORMAT_OGG | SF_FORMAT_OPUS},
                                              {"mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III},
                                              {NULL, SF_FORMAT_RF64}};
    static const named_format encodings[] = {
        {"pcm16", SF_FORMAT_PCM_16}, {"pcm24", SF_FORMAT_PCM_24},  {"pcm32", SF_FORMAT_PCM_32},
        {"float", SF_FORMAT_FLOAT},  {"double", SF_FORMAT_DOUBLE}, {NULL, 0}};
    const int container = format_named(containers, sink->extension);
    const char *usual = dtype == TN_I16               ? "pcm16"
                        : container == SF_FORMAT_FLAC ? "pcm24"
                        : dtype == TN_I32             ? "pcm32"
                        : dtype == TN_F32             ? "float"
                                                      : "double";
    const char *asked = STRING_OPTION(sink, "encoding", NULL);
    const int encoding = format_named(encodings, asked ? asked : usual);
    if (!encoding || (asked && container & SF_FORMAT_SUBMASK))
        tn_fail(
            s, TN_ERROR_ARGUMENT,
            "an encoding is pcm16, pcm24, pcm32, float or double, and a lossy format takes none");
    return container & SF_FORMAT_SUBMASK ? container : container | encoding;
}

static sf_count_t write_frames(SNDFILE *file, tn_dtype dtype, const void *from, sf_count_t count) {
    return dtype == TN_F32   ? sf_writef_float(file, from, count)
           : dtype == TN_F64 ? sf_writef_double(file, from, count)
           : dtype == TN_I16 ? sf_writef_short(file, from, count)
                             : sf_writef_int(file, from, count);
}

/* In blocks, since the Vorbis encoder takes stack in proportion. */
static void write_samples(tn_scope *s, SNDFILE *file, tn_tensor *x) {
    sf_command(file, SFC_RF64_AUTO_DOWNGRADE, NULL, SF_TRUE);
    sf_command(file, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE); /* it has the time of day */
    sf_command(file, SFC_SET_SCALE_INT_FLOAT_WRITE, NULL, SF_TRUE);
    sf_command(file, SFC_SET_CLIPPING, NULL, SF_TRUE);
    const int64_t frames = tn_size(x, 1);
    for (int64_t first = 0; first < frames && tn_scope_status(s) == TN_OK; first += BLOCK) {
        uint64_t mark = tn_mark(s);
        tn_tensor *block = tn_slice(s, x, 1, first, first + BLOCK, 1);
        block = tn_contiguous(s, tn_transpose(s, block, 0, 1));
        if (block && write_frames(file, tn_dtype_of(x), tn_data_ptr(block), tn_size(block, 0)) !=
                         tn_size(block, 0))
            tn_fail(s, TN_ERROR_IO, "%s", sf_strerror(file));
        tn_drop_since(s, mark, NULL);
    }
}

static tn_status save(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    tn_tensor *x = only_tensor(s, tensors, "a sound file");
    if (tn_ndim(x) == 1) x = tn_unsqueeze(s, x, 0);
    if (tn_dtype_of(x) == TN_F16 || tn_dtype_of(x) == TN_BF16) x = tn_to(s, x, TN_F32, NULL);
    const tn_dims shape = tn_shape(x);
    if (shape.rank != 2 || shape.size[0] < 1 || shape.size[0] > 1024 ||
        !is_sample_dtype(tn_dtype_of(x)))
        tn_fail(s, TN_ERROR_ARGUMENT,
                "sound is floats, i16 or i32 in [channels, frames] or [frames], not %s %s",
                tn_dtype_name(tn_dtype_of(x)), tn_dims_text(&shape).text);
    const char *known = tn_map_metadata(tensors, "sample_rate");
    const int64_t rate = INT_OPTION(sink, "sample_rate", known ? strtoll(known, NULL, 10) : 0);
    if (rate < 1 || rate > INT32_MAX)
        tn_fail(s, TN_ERROR_ARGUMENT, "give the option sample_rate, in Hz");
    if (INT_OPTION(sink, "mono", 0) || INT_OPTION(sink, "dtype", 0))
        tn_fail(s, TN_ERROR_ARGUMENT, "the options mono and dtype are for loading");
    SF_INFO info = {.samplerate = (int)rate,
                    .channels = (int)shape.size[0],
                    .format = choose_format(s, sink, tn_dtype_of(x))};
    /* Only a WAV file that may pass 4 GiB needs RF64, which some programs cannot read. */
    if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_RF64 && tn_numel(x) < 500000000)
        info.format ^= SF_FORMAT_RF64 ^ SF_FORMAT_WAV;
    if (!sf_format_check(&info))
        tn_fail(s, TN_ERROR_ARGUMENT, "a .%s file cannot have %d channels in this encoding",
                sink->extension, info.channels);
    stream io = {.file = sink->file};
    SNDFILE *file = tn_scope_status(s) == TN_OK ? open_stream(s, &io, &info) : NULL;
    if (!file) return tn_scope_status(s);
    write_samples(s, file, x);
    const int error = sf_close(file);
    return error ? tn_fail(s, TN_ERROR_IO, "%s", sf_error_number(error)) : tn_scope_status(s);
}

static const tn_attr options[] = {
    {.name = "sample_rate", .kind = TN_ATTR_INT},
    {.name = "mono", .kind = TN_ATTR_INT},
    {.name = "dtype", .kind = TN_ATTR_INT},
    {.name = "encoding", .kind = TN_ATTR_STRING},
};

static const tn_format sound = {
    .size = sizeof(tn_format),
    .name = "sound",
    .extensions = "wav flac ogg opus mp3 aiff aif au caf",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe,
    .load = load,
    .save = save,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&sound, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "sound", "1.1.0", .formats = formats};
    return &plugin;
}
