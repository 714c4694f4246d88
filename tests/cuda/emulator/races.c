/* Finding races between streams: work that uses an allocation which another stream's work changes,
 * with nothing to order the two. Since work is done lazily, such a race may still give the right
 * result here, so it is found from vector clocks and not from its effects.
 *
 * Work counts as reading every allocation that it is handed, and as writing those whose bytes it
 * changes. Finding that out takes a copy of each, so a test has to ask for it. */
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/streams.h"

typedef struct history {
    struct history *next;
    const char *backing;
    size_t bytes;
    CUdeviceptr address;
    vector_clock reads, writes; /* each stream's last work that did so */
    char *before;               /* a copy, while work that uses it runs */
} history;

static bool is_watching, is_running;
static history *histories;
static int watched_streams;
static vector_clock host; /* what the host has waited for */

void emulator_watch_races(bool watches) {
    LOCKED;
    is_watching = watches;
}

void clock_merge(vector_clock *to, const vector_clock *from) {
    for (int i = 0; i < WATCHED_STREAMS; i++)
        if (to->at[i] < from->at[i]) to->at[i] = from->at[i];
}

void races_note_wait(const vector_clock *awaited) { clock_merge(&host, awaited); }

void races_note_queued(CUstream stream, work *w) {
    clock_merge(&stream->clock, &host);
    if (!is_watching) return;
    if (!stream->number) stream->number = ++watched_streams;
    if (stream->number >= WATCHED_STREAMS) abort();
    stream->clock.at[stream->number] = stream->queued;
    w->clock = stream->clock;
}

void races_note_use(CUdeviceptr address, const char *backing, size_t bytes) {
    if (!is_running) return;
    history *h = histories;
    while (h && h->address != address) h = h->next;
    if (!h) {
        h = take(sizeof *h);
        *h = (history){.next = histories, .backing = backing, .bytes = bytes, .address = address};
        histories = h;
    }
    if (!h->before) h->before = memcpy(take(bytes), backing, bytes);
}

static bool follows(const work *w, const vector_clock *earlier) {
    for (int i = 0; i < WATCHED_STREAMS; i++)
        if (w->clock.at[i] < earlier->at[i]) return false;
    return true;
}

CUresult races_run(CUstream stream, work *w) {
    long place = w->clock.at[stream->number];
    is_running = is_watching && place;
    CUresult code = w->run(stream->head.context, w);
    bool is_race = false;
    for (history *h = is_running ? histories : NULL; h; h = h->next) {
        if (!h->before) continue;
        bool writes = memcmp(h->before, h->backing, h->bytes) != 0;
        free(h->before);
        h->before = NULL;
        is_race |= !follows(w, &h->writes) || (writes && !follows(w, &h->reads));
        (writes ? &h->writes : &h->reads)->at[stream->number] = place;
    }
    is_running = false;
    if (is_race) break_rule(0, "a race: one stream uses memory that another changes meanwhile");
    return code;
}
