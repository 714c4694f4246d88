/* Sound files: one built here by the WAV specification, round trips, resampling and damage. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/support.h"

/* Two channels of 16 bits at 8000 Hz, and three frames. */
static const char wav[] = "RIFF\x30\0\0\0WAVEfmt \x10\0\0\0\1\0\2\0\x40\x1f\0\0\0\x7d\0\0\4\0\x10\0"
                          "data\x0c\0\0\0\0\0\0\x40\0\x80\0\x20\0\x10\0\xc0";
enum { WAV_BYTES = sizeof wav - 1, DATA_SIZE_AT = 40 };

static tn_tensor *load_wav(tn_scope *s, const char *bytes, tn_attr option) {
    return tn_load_memory(s, bytes, WAV_BYTES, &option, option.name != NULL);
}

static void test_reading(tn_scope *s) {
    const double *samples = VALUES(0, -1, 0.125, 0.5, 0.25, -0.5);
    tap_tensor(s, load_wav(s, wav, (tn_attr){0}), TN_DIMS(2, 3), samples, 0,
               "a WAV file is [channels, frames] in [-1, 1)");
    tap_tensor(s, load_wav(s, wav, tn_attr_int("dtype", TN_I16)), TN_DIMS(2, 3),
               VALUES(0, -32768, 4096, 16384, 8192, -16384), 0, "or its integers");
    tap_tensor(s, load_wav(s, wav, tn_attr_int("mono", 1)), TN_DIMS(1, 3),
               VALUES(0.25, -0.375, -0.1875), 0, "mono is the mean of the channels");
    char changed[sizeof wav];
    memset((char *)memcpy(changed, wav, sizeof wav) + DATA_SIZE_AT, 0xff, 4);
    tap_tensor(s, load_wav(s, changed, (tn_attr){0}), TN_DIMS(2, 3), samples, 0,
               "a file that was written to a pipe, without its size, is whole");
    load_wav(s, wav, tn_attr_int("sample_rate", 0));
    tap_failed(s, TN_ERROR_ARGUMENT, "cannot resample", "a rate of 0 is refused");
}

static tn_tensor *tone(tn_scope *s, double hertz, int rate) {
    tn_tensor *angles =
        tn_mul(s, tn_arange(s, 0, rate, 1, TN_F64), tn_float(s, 2 * M_PI * hertz / rate));
    return tn_to(s, tn_mul(s, tn_sin(s, angles), tn_float(s, 0.4)), TN_F32, NULL);
}

static void test_round_trips(tn_scope *s) {
    static const struct {
        const char *name;
        double error;
    } files[] = {{"a.wav", 0}, {"a.aiff", 0}, {"a.flac", 0x1p-23}, {"a.ogg", 0.05}};
    tn_tensor *x = tn_stack(s, (tn_tensor *[]){tone(s, 440, 8000), tone(s, 660, 8000)}, 2, 0);
    const tn_attr rate = tn_attr_int("sample_rate", 8000);
    for (int i = 0; i < COUNT_OF(files); i++) {
        const char *path = tap_scratch_path(files[i].name);
        tn_save_with(s, path, x, &rate, 1);
        tn_map *map = tn_load_map(s, path, NULL, 0);
        tn_tensor *y = tn_map_tensor(map, 0);
        tap_ok(tn_size(y, 1) == 8000 &&
                   tn_allclose(s, tn_index(s, y, ":, :-200"), tn_index(s, x, ":, :-200"), 0,
                               files[i].error, false),
               "%s gives its samples back", files[i].name);
        tap_text(tn_map_metadata(map, "sample_rate"), "8000", "and its rate");
        if (files[i].name[2] == 'o') continue;
        size_t size;
        char *bytes = read_whole(path, &size);
        tn_load_memory(s, bytes, size / 2, NULL, 0);
        tap_failed(s, TN_ERROR_FORMAT, "", "and half of it is an error");
        free(bytes);
    }
    tn_save(s, tap_scratch_path("b.wav"), x);
    tap_failed(s, TN_ERROR_ARGUMENT, "sample_rate", "saving needs a rate");
    tn_save_with(s, tap_scratch_path("b.wav"), tn_transpose(s, x, 0, 1), &rate, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "[channels, frames]", "and channels first");
    const tn_attr narrow[] = {rate, tn_attr_string("encoding", "pcm16")};
    tn_save_with(s, tap_scratch_path("b.wav"),
                 tn_from_data(s, (float[]){3, -3, 0.5}, TN_F32, TN_DIMS(3)), narrow, 2);
    tap_tensor(s, tn_load(s, tap_scratch_path("b.wav")), TN_DIMS(1, 3), VALUES(1, -1, 0.5), 0x1p-15,
               "loud samples are clipped, not wrapped");
}

static void test_resampling(tn_scope *s) {
    const char *path = tap_scratch_path("c.wav");
    const tn_attr from = tn_attr_int("sample_rate", 44100), to = tn_attr_int("sample_rate", 16000);
    tn_save_with(s, path, tn_add(s, tone(s, 1000, 44100), tone(s, 10000, 44100)), &from, 1);
    tn_tensor *y = tn_load_with(s, path, &to, 1);
    tap_int(tn_size(y, 1), 16000, "a second stays a second");
    tap_ok(tn_allclose(s, tn_index(s, y, "0, 500:-500"),
                       tn_index(s, tone(s, 1000, 16000), "500:-500"), 0, 1e-4, false),
           "a low tone stays in its place, and one over half the new rate goes");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    if (can_test("a.wav")) {
        test_reading(s);
        test_round_trips(s);
        test_resampling(s);
    }
    tn_scope_free(s);
    return tap_done();
}
