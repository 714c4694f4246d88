/* A scope's error. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/base/recording.h"
#include "core/base/text.h"

tn_status tn_scope_status(const tn_scope *s) { return s ? s->status : TN_ERROR_ARGUMENT; }

const char *tn_scope_message(const tn_scope *s) {
    if (!s) return "the scope is NULL";
    return s->long_message ? s->long_message : s->message;
}

/* Sets the message to the formatted text and then `tail`, which may be the old message. Without
 * memory for a long one, it is cut short. */
static void set_error(tn_scope *s, tn_status code, const char *format, va_list arguments,
                      const char *tail) {
    char brief[sizeof s->message];
    va_list again;
    va_copy(again, arguments);
    int printed = vsnprintf(brief, sizeof brief, format, arguments);
    size_t head = printed < 0 ? 0 : (size_t)printed;
    size_t total = head + (tail ? strlen(tail) + 2 : 0) + 1;
    char *whole = total > sizeof brief ? memory_new(NULL, total) : NULL;
    if (whole) vsnprintf(whole, total, format, again);
    va_end(again);
    if (tail && whole) snprintf(whole + head, total - head, ": %s", tail);
    if (tail && head < sizeof brief) snprintf(brief + head, sizeof brief - head, ": %s", tail);
    text_make_plain(brief);
    if (whole) text_make_plain(whole);

    lock_take(&s->lock);
    tn_free(s->long_message);
    s->long_message = whole;
    memcpy(s->message, brief, sizeof brief);
    s->status = code;
    lock_release(&s->lock);
}

tn_status tn_fail(tn_scope *s, tn_status code, const char *format, ...) {
    if (!s) return code;
    if (s->status != TN_OK) return s->status;
    va_list arguments;
    va_start(arguments, format);
    set_error(s, code == TN_OK ? TN_ERROR_STATE : code, format, arguments, NULL);
    va_end(arguments);
    trace_give_up(s, s->message);
    return s->status;
}

tn_status tn_fail_context(tn_scope *s, const char *format, ...) {
    if (!s || s->status == TN_OK || s == &scope_without_memory) return tn_scope_status(s);
    va_list arguments;
    va_start(arguments, format);
    set_error(s, s->status, format, arguments, tn_scope_message(s));
    va_end(arguments);
    return s->status;
}

void scope_forget_error(tn_scope *s) {
    lock_take(&s->lock);
    tn_free(s->long_message);
    s->long_message = NULL;
    s->message[0] = '\0';
    s->status = TN_OK;
    lock_release(&s->lock);
}

void tn_scope_clear_error(tn_scope *s) {
    if (!s || s == &scope_without_memory) return;
    scope_forget_error(s);
    atomic_store(&s->cancelled, false);
}

tn_status scope_pass_error(tn_scope *to, const tn_scope *from) {
    if (from->status != TN_OK) tn_fail(to, from->status, "%s", tn_scope_message(from));
    return tn_scope_status(to);
}

bool scope_needs(tn_scope *s, const void *argument, const char *call, const char *what) {
    if (!scope_ok(s)) return false;
    if (!argument)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: %s is NULL; did an earlier call fail?", call, what);
    return argument != NULL;
}
