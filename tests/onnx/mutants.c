/* Changes the models and inputs of tests/onnx/domains.txt at random, by a fixed seed, and runs
 * them. Each must give a result or a plain message; most faults show only under the sanitizers.
 *
 *     mutants [ROUNDS [SEED]]     or     mutants --corpus FOLDER, which writes seeds for the fuzzer
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/protobuf/writer.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets.h"
#include "tests/onnx/text.h"
#include "tests/tap.h"

enum { NAME, MODEL, INPUTS, FIELD_COUNT };

static uint64_t state = 1;

static uint64_t next_random(void) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state >> 24;
}

static size_t change_byte(uint8_t *data, size_t size, size_t capacity) {
    (void)capacity;
    if (size) data[next_random() % size] = (uint8_t)next_random();
    return size;
}

/* As the target `run` takes them. */
static pb_bytes with_feeds(tn_scope *s, const char *model, char *inputs) {
    pb_writer all = {.s = s};
    pb_put_raw(&all, text_model(s, model));
    for (char *input; (input = strsep(&inputs, " "));)
        pb_put_bytes(&all, FEED_FIELD, text_tensor(s, input));
    return pb_written(&all);
}

static bool survives(tn_scope *s, pb_bytes original, int rounds) {
    tn_scope *trial = tn_scope_new(s);
    bool is_sound = fuzz_try(trial, fuzz_target_named("run"), original) && !tn_scope_status(trial);
    for (int round = 0; round < rounds && is_sound; round++) {
        tn_scope_reset(trial);
        uint64_t mark = tn_mark(s);
        pb_bytes mutant = original;
        for (int i = 0; i <= round % 3; i++)
            mutant = mutate_message(s, mutant, next_random(), change_byte);
        is_sound = fuzz_try(trial, fuzz_target_named("run"), mutant);
        tn_drop_since(s, mark, NULL);
    }
    if (!is_sound) tap_note("%s", tn_scope_message(trial));
    return is_sound;
}

int main(int argc, char **argv) {
    const char *corpus = argc == 3 && strcmp(argv[1], "--corpus") == 0 ? argv[2] : NULL;
    int rounds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 30, count = 0, sound = 0;
    if (argc > 2 && !corpus) state = strtoull(argv[2], NULL, 10);
    setenv("TENON_MEMORY_LIMIT", "16M", 1);
    FILE *file = fopen(tap_source_path("tests/onnx/domains.txt"), "r");
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        char *fields[FIELD_COUNT], *rest = line, name[32];
        for (int i = 0; i < FIELD_COUNT; i++) fields[i] = strsep(&rest, "|");
        if (line[0] == '#' || !fields[INPUTS]) continue;
        tn_scope *s = tn_scope_new(NULL);
        tn_scope_set_threads(s, 1);
        pb_bytes original = with_feeds(s, fields[MODEL], fields[INPUTS]);
        snprintf(name, sizeof name, "domains-%d", count++);
        if (corpus) fuzz_write(corpus, name, original);
        sound += survives(s, original, rounds);
        tn_scope_free(s);
    }
    tap_ok(count > 100 && sound == count, "%d mutants each of %d models do no harm", rounds, count);
    free(line);
    if (file) fclose(file);
    return tap_done();
}
