/* The loop over failures, and what must hold after each. */
#include "tests/survival/trial.h"

#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct outcome {
    bool struck;
    tn_status status;
    char text[2048]; /* the result or the message */
} outcome;

/* With `spared` negative nothing fails. */
static outcome attempt(hazard kind, long spared, bool lasting, work *task, const void *context) {
    if (spared >= 0) hazard_arm(kind, spared, lasting);
    tn_scope *s = tn_scope_new(NULL);
    tn_tensor *result = task(s, context);
    outcome o = {spared >= 0 && hazard_disarm(), tn_scope_status(s), ""};
    const char *printed = tn_tensor_text(s, result, NULL);
    snprintf(o.text, sizeof o.text, "%s", printed ? printed : tn_scope_message(s));
    tn_scope_reset(s);
    tn_synchronize(s); /* a device keeps released buffers until its work is done */
    tn_scope_free(s);
    return o;
}

static bool is_clean(const outcome *o, hazard kind, const char *right, long spared) {
    static const tn_status errors[] = {[HAZARD_MEMORY] = TN_ERROR_MEMORY,
                                       [HAZARD_READ] = TN_ERROR_IO,
                                       [HAZARD_DISK] = TN_ERROR_IO,
                                       [HAZARD_DEVICE] = TN_ERROR_DEVICE};
    bool clean =
        o->status == TN_OK ? strcmp(o->text, right) == 0 : o->struck && o->status == errors[kind];
    if (!clean) tap_note("call %ld failing gave status %d: %s", spared, o->status, o->text);
    return clean;
}

void survives(hazard kind, work *task, const void *context, const char *name, ...) {
    outcome right = attempt(kind, -1, false, task, context);
    long blocks = hazard_live_blocks(), spared = 0;
    int files = hazard_open_files(), faults = right.status != TN_OK;
    if (faults) tap_note("undisturbed, it fails: %s", right.text);
    for (bool struck = true; struck && faults < 3; spared++)
        for (int lasting = 0; lasting < 2; lasting++) {
            outcome o = attempt(kind, spared, lasting, task, context);
            struck = o.struck;
            faults += !is_clean(&o, kind, right.text, spared);
            if (hazard_live_blocks() != blocks) { /* a leak grows again, and a cache does not */
                blocks = hazard_live_blocks();
                attempt(kind, spared, lasting, task, context);
            }
            if (hazard_live_blocks() == blocks && hazard_open_files() == files) continue;
            tap_note("call %ld failing leaked %ld blocks and %d files: %s", spared,
                     hazard_live_blocks() - blocks, hazard_open_files() - files, o.text);
            blocks = hazard_live_blocks();
            faults++;
        }
    outcome after = attempt(kind, -1, false, task, context);
    faults += !is_clean(&after, kind, right.text, -1);

    char sentence[256];
    va_list arguments;
    va_start(arguments, name);
    vsnprintf(sentence, sizeof sentence, name, arguments);
    va_end(arguments);
    tap_ok(!faults && spared > 1, "%s (%ld calls)", sentence, spared - 1);
}

void survives_first_use(work *task, const void *context, const char *printed, const char *name) {
    enum { STRUCK, UNTOUCHED, UNCLEAN };
    long spared = 0;
    int faults = 0;
    for (int status = -1; status != UNTOUCHED && faults < 3; spared++) {
        fflush(stdout);
        if (fork() == 0) {
            outcome first = attempt(HAZARD_MEMORY, spared, false, task, context),
                    second = attempt(HAZARD_MEMORY, -1, false, task, context);
            bool clean = is_clean(&first, HAZARD_MEMORY, printed, spared) &&
                         is_clean(&second, HAZARD_MEMORY, printed, spared);
            fflush(stdout);
            _exit(!clean ? UNCLEAN : first.struck ? STRUCK : UNTOUCHED);
        }
        status = wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : UNCLEAN;
        faults += status != STRUCK && status != UNTOUCHED;
    }
    tap_ok(!faults && spared > 1, "%s (%ld calls)", name, spared - 1);
}
