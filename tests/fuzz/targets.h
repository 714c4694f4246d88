/* What is done with each input, by libFuzzer and by the test that replays its findings. */
#ifndef TENON_TESTS_FUZZ_TARGETS_H
#define TENON_TESTS_FUZZ_TARGETS_H

#include <tenon/tenon.h>

#include "plugins/protobuf/reader.h"

/* An input of `run` is a model with a field of this number for each tensor to feed it. */
enum { FEED_FIELD = 1000 };

/* An input of `savedmodel` is a message of these parts. A frozen graph has only the first. */
enum { PART_MODEL = 1, PART_INDEX = 2, PART_DATA = 3, PART_SIGNATURE = 4 };

/* A folder that the targets may write in; the program sets it. */
extern const char *fuzz_scratch;

void fuzz_write(const char *folder, const char *name, pb_bytes content);

/* Where libtenon-text is built. */
void fuzz_tokenizer(tn_scope *s, pb_bytes input);
void fuzz_template(tn_scope *s, pb_bytes input);

typedef struct fuzz_target {
    const char *name;
    bool takes_protobuf;
    void (*use)(tn_scope *s, pb_bytes input);
} fuzz_target;

/* NULL past the end, and for an unknown name. */
const fuzz_target *fuzz_target_at(int index);
const fuzz_target *fuzz_target_named(const char *name);

/* Gives the input to the target in the empty scope `s`. True if that went well, or ended in an
 * error whose message is plain text. */
bool fuzz_try(tn_scope *s, const fuzz_target *target, pb_bytes input);

#endif
