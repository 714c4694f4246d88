/* The CUDA C that macros cannot make C++ of: dynamic shared memory, and inline PTX. So the emulator
 * runs the very text that a GPU is given:
 *
 *     asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits))    becomes    ptx_cvt_f32_f16((x), (bits))
 *
 * What ptx.h lacks, or what is more than a list of plain instructions, then fails to compile. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/emulator.h"

enum { MOST_OPERANDS = 32, MOST_TEXT = 1024 };

typedef struct statement {
    char text[MOST_TEXT]; /* its string literals, joined */
    int operand_count;
    struct {
        const char *start; /* of the expression, with its parentheses */
        int length;
    } operands[MOST_OPERANDS];
} statement;

static bool is_word(char c) { return isalnum((unsigned char)c) || c == '_'; }

/* From an opening parenthesis to just after its partner. */
static const char *past_parentheses(const char *at) {
    int depth = 0;
    do depth += (*at == '(') - (*at == ')');
    while (*++at && depth);
    return at;
}

/* From just after the opening parenthesis to just after the closing one. */
static const char *read_statement(const char *at, statement *s) {
    size_t length = 0;
    for (bool quoted = false; *at && (quoted || (*at != ':' && *at != ')')); at++)
        if (*at == '"')
            quoted = !quoted;
        else if (*at == '\\' && at[1])
            at++;
        else if (quoted && length < MOST_TEXT - 1)
            s->text[length++] = *at;
    while (*(at += strcspn(at, "()")) == '(' && s->operand_count < MOST_OPERANDS) {
        const char *end = past_parentheses(at);
        s->operands[s->operand_count].start = at;
        s->operands[s->operand_count++].length = (int)(end - at);
        at = end;
    }
    return at + (*at != '\0');
}

/* Vectors in braces become their elements, and an address in brackets its value. */
static const char *write_call(FILE *to, const statement *s, const char *at) {
    fputs("ptx_", to);
    for (; *at && *at != ' ' && *at != ';'; at++) fputc(is_word(*at) ? *at : '_', to);
    fputc('(', to);
    for (; *at && *at != ';'; at++) {
        int operand = *at == '%' && isdigit((unsigned char)at[1]) ? atoi(at + 1) : MOST_OPERANDS;
        if (operand < s->operand_count) {
            fprintf(to, "%.*s", s->operands[operand].length, s->operands[operand].start);
            at += strspn(at + 1, "0123456789");
        } else if (!strchr("{}[]", *at)) {
            fputc(*at, to);
        }
    }
    fputs("), ", to);
    return at;
}

/* These two give the end of what they have translated. */
static const char *translate_asm(FILE *to, const char *at) {
    statement s = {.operand_count = 0};
    at = read_statement(strchr(at, '(') + 1, &s);
    for (const char *text = s.text; *(text += strspn(text, " ;"));) text = write_call(to, &s, text);
    fputs("(void)0", to);
    return at;
}

static const char *translate_dynamic_array(FILE *to, const char *declarator) {
    size_t length = strcspn(declarator, ";");
    fprintf(to, "extern %.*s __asm__(\"emulated_dynamic\")", (int)length, declarator);
    return declarator + length;
}

void translate_source(FILE *to, const char *source) {
    static const char dynamic[] = "extern __shared__";
    for (const char *at = source; *at;) {
        size_t length = 0;
        while (is_word(at[length])) length++;
        if (length == strlen("asm") && strncmp(at, "asm", length) == 0 && strchr(at, '('))
            at = translate_asm(to, at);
        else if (strncmp(at, dynamic, strlen(dynamic)) == 0)
            at = translate_dynamic_array(to, at + strlen(dynamic));
        else
            at += fwrite(at, 1, length ? length : 1, to);
    }
    fputc('\n', to);
}
