/* A line of progress on a terminal, for work that turns out to be long. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/cli/cli.h"

enum { PATIENCE_MS = 500, REDRAW_MS = 100, BAR_WIDTH = 30 };

cli_progress cli_progress_start(const char *label) {
    return (cli_progress){isatty(STDERR_FILENO) ? label : NULL, cli_now_ms() + PATIENCE_MS, false};
}

void cli_progress_show(cli_progress *p, double share) {
    if (!p->label || cli_now_ms() < p->next_ms) return;
    share = share < 1 ? share : 1;
    fprintf(stderr, "\r%s [", p->label);
    for (int i = 0; i < BAR_WIDTH; i++) fputc(i < share * BAR_WIDTH ? '#' : ' ', stderr);
    fprintf(stderr, "] %3.0f%%", share * 100);
    p->next_ms = cli_now_ms() + REDRAW_MS;
    p->shown = true;
}

void cli_progress_clear(cli_progress *p) {
    if (p->shown) fputs("\r\033[K", stderr);
    p->shown = false;
}

long cli_memory_kb(const char *name) {
    FILE *status = fopen("/proc/self/status", "re");
    char line[256];
    long figure = 0;
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, name, strlen(name)) == 0) figure = strtol(line + strlen(name), NULL, 10);
    if (status) fclose(status);
    return figure;
}

struct cli_activity {
    cli_progress line;
    pthread_t thread;
    pthread_mutex_t busy; /* held by the caller until the work is done */
};

static void *show_activity(void *context) {
    cli_activity *activity = context;
    double start_ms = cli_now_ms();
    for (;;) {
        struct timespec until;
        timespec_get(&until, TIME_UTC);
        until.tv_nsec += REDRAW_MS * 1000000L;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        if (pthread_mutex_timedlock(&activity->busy, &until) == 0) break;
        if (cli_now_ms() < activity->line.next_ms) continue;
        fprintf(stderr, "\r%s: %.1f s, %ld MB in memory\033[K", activity->line.label,
                (cli_now_ms() - start_ms) / 1000, cli_memory_kb("VmRSS:") / 1024);
        activity->line.shown = true;
    }
    pthread_mutex_unlock(&activity->busy);
    return NULL;
}

cli_activity *cli_activity_start(const char *label) {
    cli_progress line = cli_progress_start(label);
    cli_activity *activity = line.label ? malloc(sizeof *activity) : NULL;
    if (!activity) return NULL;
    *activity = (cli_activity){.line = line, .busy = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&activity->busy);
    if (pthread_create(&activity->thread, NULL, show_activity, activity) == 0) return activity;
    pthread_mutex_unlock(&activity->busy);
    free(activity);
    return NULL;
}

void cli_activity_stop(cli_activity *activity) {
    if (!activity) return;
    pthread_mutex_unlock(&activity->busy);
    pthread_join(activity->thread, NULL);
    cli_progress_clear(&activity->line);
    free(activity);
}
