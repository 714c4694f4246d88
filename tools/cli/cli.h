/* What the commands of `tenon` share: their description, their arguments, their messages. */
#ifndef TENON_CLI_CLI_H
#define TENON_CLI_CLI_H

#include <stdio.h>

#include <tenon/plugin.h>

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

typedef struct cli_flag {
    const char *name;  /* as typed: "--top" */
    const char *value; /* what follows it, for the help: "K"; NULL if nothing does. With
                          "..." at its end, the words that follow are more values */
    const char *help;
    const char *alias; /* "-o", or NULL */
} cli_flag;

typedef struct cli_arguments {
    const struct cli_command *command;
    const char **words; /* those that are not flags */
    int word_count;
    struct cli_setting {
        const char *name, *value;
    } * settings; /* the flags, in order; the value is "" for one that takes none */
    int setting_count;
    bool misused; /* cli_misuse has been called */
} cli_arguments;

typedef struct cli_command {
    const char *name;
    const char *synopsis;        /* after the name */
    const char *summary;         /* one line */
    const char *details;         /* more for its --help, with examples; may be NULL */
    const cli_flag *flags[5];    /* lists that end with a NULL name */
    int least_words, most_words; /* -1 for no limit */
    bool applies_settings;       /* it calls cli_apply_settings itself, or never */

    /* Gives the exit status. An error left in the scope is printed, and makes that EXIT_FAILED or,
     * after cli_misuse, EXIT_USAGE. */
    int (*run)(tn_scope *s, cli_arguments *arguments);
} cli_command;

#define COMMAND(name) extern const cli_command name##_command;
#include "tools/cli/commands.def"
#undef COMMAND

/* --device, --backend, --option, --threads and --plugin, which every command takes. */
extern const cli_flag cli_common_flags[];

/* Fills `arguments` from what follows the command's name; the scope owns the memory. */
tn_status cli_parse(tn_scope *s, const cli_command *command, int count, char **words,
                    cli_arguments *arguments);

/* Applies the common flags to the scope. */
tn_status cli_apply_settings(tn_scope *s, cli_arguments *arguments);

/* The flag's last value; NULL if it was not given. */
const char *cli_value(const cli_arguments *arguments, const char *flag);

/* All of its values, in a list that the scope owns. */
const char **cli_values(tn_scope *s, const cli_arguments *arguments, const char *flag, int *count);

/* All of its values, joined by commas and owned by the scope; NULL if it was not given. */
const char *cli_joined(tn_scope *s, const cli_arguments *arguments, const char *flag);

/* Its value as a number, or `otherwise`. A bad one is a misuse. */
int64_t cli_integer(tn_scope *s, cli_arguments *arguments, const char *flag, int64_t least,
                    int64_t most, int64_t otherwise);
double cli_real(tn_scope *s, cli_arguments *arguments, const char *flag, double otherwise);

/* From --precision, or else the scope's. */
tn_precision cli_precision(tn_scope *s, cli_arguments *arguments);

/* Fails the scope for wrong usage, and gives EXIT_USAGE. */
int cli_misuse(tn_scope *s, cli_arguments *arguments, const char *format, ...) TN_PRINTF(3, 4);

/* A text file in any encoding, as UTF-8 that the scope owns. */
char *cli_read_text(tn_scope *s, const char *path);

/* Text from a file, with control characters and bad UTF-8 as \xNN, so that it stays text in a
 * terminal. The scope owns it; after an error it is "". */
const char *cli_plain(tn_scope *s, const char *text);

/* The same, straight to a stream. */
void cli_write_plain(FILE *file, const char *text);

/* As a JSON string, with its quotes. */
void cli_write_json(FILE *file, const char *text);

double cli_now_ms(void);

/* A bar on standard error, if that is a terminal and the work has gone on for half a second. Clear
 * it before printing anything else. `share` runs from 0 to 1. */
typedef struct cli_progress {
    const char *label; /* NULL without a terminal */
    double next_ms;
    bool shown;
} cli_progress;
cli_progress cli_progress_start(const char *label);
void cli_progress_show(cli_progress *p, double share);
void cli_progress_clear(cli_progress *p);

/* The same for one long call that cannot tell its share: the time so far, and the memory that the
 * process has. A thread shows them until the stop, which takes NULL too. */
typedef struct cli_activity cli_activity;
cli_activity *cli_activity_start(const char *label);
void cli_activity_stop(cli_activity *activity);

/* A figure of /proc/self/status, such as "VmRSS:"; 0 if there is none. */
long cli_memory_kb(const char *name);

/* For tenon bench. The median leaves the times sorted. What every report has is the start of a JSON
 * object, or the last line of a table. */
double cli_median(double *times, int64_t count);
void cli_start_figures(tn_scope *s, const char *model, int64_t runs, double load_ms);
void cli_end_figures(tn_scope *s, int64_t runs);

#endif
