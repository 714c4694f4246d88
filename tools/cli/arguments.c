/* Reading a command's arguments. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli/cli.h"

const cli_flag cli_common_flags[] = {
    {"--device", "NAME", "where to compute: cpu, auto, or one from `tenon devices`", NULL},
    {"--backend", "LIST", "backends to try first: openblas, or cpu=reference,cuda:1=acme", NULL},
    {"--option", "B.KEY=VALUE", "a backend's own option, such as simd.isa=avx2", NULL},
    {"--threads", "N", "CPU threads", NULL},
    {"--precision", "exact|fast", "fast lets backends round to 16 bits where that is quicker",
     NULL},
    {"--plugin", "FILE", "load one more plugin", NULL},
    {0}};

int cli_misuse(tn_scope *s, cli_arguments *arguments, const char *format, ...) {
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    arguments->misused |= tn_scope_status(s) == TN_OK;
    tn_fail(s, TN_ERROR_ARGUMENT, "%s", text);
    return EXIT_USAGE;
}

static bool is_named(const char *name, const char *word, size_t length) {
    return name && strlen(name) == length && strncmp(name, word, length) == 0;
}

static const cli_flag *find_flag(const cli_command *command, const char *word, size_t length) {
    const size_t lists = sizeof command->flags / sizeof *command->flags;
    for (size_t i = 0; i <= lists; i++)
        for (const cli_flag *flag = i < lists ? command->flags[i] : cli_common_flags;
             flag && flag->name; flag++)
            if (is_named(flag->name, word, length) || is_named(flag->alias, word, length))
                return flag;
    return NULL;
}

tn_status cli_parse(tn_scope *s, const cli_command *command, int count, char **words,
                    cli_arguments *arguments) {
    *arguments =
        (cli_arguments){.command = command,
                        .words = tn_scope_alloc(s, (size_t)count, sizeof *arguments->words),
                        .settings = tn_scope_alloc(s, (size_t)count, sizeof *arguments->settings)};
    bool only_words = false;
    const cli_flag *flag = NULL;
    for (int i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        const char *word = words[i];
        if (only_words || word[0] != '-' || !word[1]) {
            if (flag && flag->value && strstr(flag->value, "...") &&
                arguments->word_count >= command->least_words)
                arguments->settings[arguments->setting_count++] =
                    (struct cli_setting){flag->name, word};
            else
                arguments->words[arguments->word_count++] = word;
            continue;
        }
        if ((only_words = strcmp(word, "--") == 0)) continue;
        size_t length = strcspn(word, "=");
        flag = find_flag(command, word, length);
        if (!flag)
            cli_misuse(s, arguments, "unknown flag %.*s", (int)length, word);
        else if (!flag->value && word[length])
            cli_misuse(s, arguments, "%s takes no value", flag->name);
        else if (flag->value && !word[length] && i + 1 == count)
            cli_misuse(s, arguments, "%s needs a value: %s", flag->name, flag->value);
        else
            arguments->settings[arguments->setting_count++] =
                (struct cli_setting){flag->name, !flag->value   ? ""
                                                 : word[length] ? word + length + 1
                                                                : words[++i]};
    }
    if (arguments->word_count < command->least_words)
        cli_misuse(s, arguments, "too few arguments");
    else if (command->most_words >= 0 && arguments->word_count > command->most_words)
        cli_misuse(s, arguments, "unexpected argument \"%s\"",
                   arguments->words[command->most_words]);
    return tn_scope_status(s);
}

const char *cli_value(const cli_arguments *arguments, const char *flag) {
    for (int i = arguments->setting_count; i-- > 0;)
        if (strcmp(arguments->settings[i].name, flag) == 0) return arguments->settings[i].value;
    return NULL;
}

const char **cli_values(tn_scope *s, const cli_arguments *arguments, const char *flag, int *count) {
    const char **values = tn_scope_alloc(s, (size_t)arguments->setting_count, sizeof *values);
    *count = 0;
    for (int i = 0; values && i < arguments->setting_count; i++)
        if (strcmp(arguments->settings[i].name, flag) == 0)
            values[(*count)++] = arguments->settings[i].value;
    return values;
}

const char *cli_joined(tn_scope *s, const cli_arguments *arguments, const char *flag) {
    size_t capacity = 1, used = 0;
    for (int i = 0; i < arguments->setting_count; i++)
        capacity += strlen(arguments->settings[i].value) + 1;
    char *text = cli_value(arguments, flag) ? tn_scope_alloc(s, capacity, 1) : NULL;
    for (int i = 0; text && i < arguments->setting_count; i++)
        if (strcmp(arguments->settings[i].name, flag) == 0)
            used += (size_t)snprintf(text + used, capacity - used, "%s%s", used ? "," : "",
                                     arguments->settings[i].value);
    return text;
}

int64_t cli_integer(tn_scope *s, cli_arguments *arguments, const char *flag, int64_t least,
                    int64_t most, int64_t otherwise) {
    const char *text = cli_value(arguments, flag);
    if (!text) return otherwise;
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (*text && !*end && !errno && number >= least && number <= most) return number;
    cli_misuse(s, arguments, "%s is \"%s\"; expected a whole number from %" PRId64 " to %" PRId64,
               flag, text, least, most);
    return otherwise;
}

double cli_real(tn_scope *s, cli_arguments *arguments, const char *flag, double otherwise) {
    const char *text = cli_value(arguments, flag);
    if (!text) return otherwise;
    char *end;
    double number = strtod(text, &end);
    if (*text && !*end) return number;
    cli_misuse(s, arguments, "%s is \"%s\"; expected a number", flag, text);
    return otherwise;
}

tn_precision cli_precision(tn_scope *s, cli_arguments *arguments) {
    const char *text = cli_value(arguments, "--precision");
    /* `show` has a flag of its own by that name, for digits. */
    const cli_flag *flag = find_flag(arguments->command, "--precision", strlen("--precision"));
    if (!text || strcmp(flag->value, "exact|fast") != 0) return tn_scope_precision(s);
    if (strcmp(text, "fast") == 0) return TN_PRECISION_FAST;
    if (strcmp(text, "exact") != 0)
        cli_misuse(s, arguments, "--precision is \"%s\"; expected exact or fast", text);
    return TN_PRECISION_EXACT;
}

/* Plugins first, since the rest may name them; then options, before their backends start. */
tn_status cli_apply_settings(tn_scope *s, cli_arguments *arguments) {
    int64_t threads = cli_integer(s, arguments, "--threads", 1, 1024, 0);
    if (threads) tn_scope_set_threads(s, (int)threads);
    tn_scope_set_precision(s, cli_precision(s, arguments));
    for (int i = 0; i < arguments->setting_count; i++)
        if (strcmp(arguments->settings[i].name, "--plugin") == 0)
            tn_plugin_load(s, arguments->settings[i].value);
    const char *options = cli_joined(s, arguments, "--option");
    const char *backends = cli_joined(s, arguments, "--backend");
    const char *device = cli_value(arguments, "--device");
    if (options) tn_set_backend_options(s, options);
    if (backends && (strchr(backends, '/') || strstr(backends, ".so")))
        cli_misuse(s, arguments, "--backend takes a name; load the file with --plugin %s",
                   backends);
    if (backends) tn_scope_set_backends(s, backends);
    if (device) tn_scope_set_device(s, device);
    return tn_scope_status(s);
}
