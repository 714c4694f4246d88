/* A device's replays of a plan: one recording of a run for each of the shapes that a workspace has
 * met lately.
 *
 * Recording is a run whose kernels are only captured from their stream. All of its values, the
 * copies of its inputs included, lie in the workspace's arena. It keeps their addresses but not
 * their pieces, so the recordings and the ordinary runs of a workspace share that memory. Whatever
 * a replay would not repeat, such as a copy to the host, fails the recording
 * (device_refuse_replay), and the plan goes on step by step. */
#ifndef TENON_LIB_PLAN_DEVICE_REPLAY_H
#define TENON_LIB_PLAN_DEVICE_REPLAY_H

#include "lib/plan/plan.h"

typedef enum input_use {
    INPUT_UNREAD,
    INPUT_COPIED,
    INPUT_IN_PLACE, /* its address is part of the recording's key */
    INPUT_OVERWRITTEN
} input_use;

typedef struct recorded_output {
    tn_tensor *tensor; /* retained; only a description if it lies in an input that is in place */
    int input;         /* that input, or -1 */
    int64_t offset;    /* from its first element */
} recorded_output;

/* A random_key node, which each run of the replay evaluates anew. */
typedef struct recorded_draw {
    step *step;
    tn_tensor *sizes, *key; /* retained, and on the host; the key may be an output */
} recorded_draw;

typedef struct run_recording {
    stream_capture capture; /* first, so that a step finds the recording from its scope */
    void *handle;           /* the device's; without it, nothing here is held */
    uint64_t slabs_freed;   /* the arena's count, for which the addresses are good */
    size_t peak_bytes;      /* of the arena */
    size_t driver_bytes;    /* counted as in use */
    tn_tensor **copies;     /* for each input: retained, or NULL */
    recorded_output *outputs;
    reshape_cache *states; /* for each step */
    LIST(recorded_draw) draws;
    tn_tensor *keys; /* i64 [draws, 2] on the device; retained */
} run_recording;

/* Records a run on inputs like these, none of which is read. On failure `r` holds nothing. */
void recording_make(tn_scope *s, tn_plan *plan, workspace *w, tn_tensor *const *inputs,
                    const input_use *uses, run_recording *r);

/* Waits for its runs, and leaves it zeroed. */
void recording_release(const tn_plan *plan, workspace *w, run_recording *r);

#endif
