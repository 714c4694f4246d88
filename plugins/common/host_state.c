/* Saving and restoring the program's signal handlers and environment. */
#include "plugins/common/host_state.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct host_state {
    struct sigaction actions[NSIG];
    stack_t stack;
    char *variables[]; /* as in `environ`, whose texts last, as setenv frees none */
};

host_state *host_state_save(tn_scope *s) {
    size_t count = 0;
    while (environ && environ[count]) count++;
    host_state *saved = tn_alloc(s, 1, sizeof *saved + (count + 1) * sizeof *saved->variables);
    if (!saved) return NULL;
    for (size_t i = 0; i < count; i++) saved->variables[i] = environ[i];
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved->actions[number]);
    sigaltstack(NULL, &saved->stack);
    return saved;
}

/* The entry of a list of "NAME=value" that has the name of `variable`, or NULL. */
static const char *namesake(char *const *list, const char *variable) {
    size_t length = strcspn(variable, "=") + 1;
    while (list && *list && strncmp(*list, variable, length) != 0) list++;
    return list ? *list : NULL;
}

static void restore_environment(char *const *saved) {
    for (size_t i = 0; environ && environ[i];) {
        char name[256] = "";
        size_t length = strcspn(environ[i], "=");
        bool is_new = length < sizeof name && environ[i][length] && !namesake(saved, environ[i]);
        if (!is_new || unsetenv(memcpy(name, environ[i], length)) != 0) i++;
    }
    for (; *saved; saved++)
        if (strchr(*saved, '=') && namesake(environ, *saved) != *saved) putenv(*saved);
}

void host_state_restore(host_state *saved) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != saved->actions[number].sa_handler)
            sigaction(number, &saved->actions[number], NULL);
    }
    sigaltstack(&saved->stack, NULL);
    restore_environment(saved->variables);
    tn_free(saved);
}
