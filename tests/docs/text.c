/* The samples of docs/text.md, on the tests' small model. */
#include <tenon/text.h>

#include "tests/docs/sample.h"

void tokenizing(tn_scope *s) {
    const char *text = "Größere Bäume";
#include "tokenizing.sample"
    EXPECT(printed(text));
    EXPECT(tokens && tokens->offsets[tokens->count - 1].end == strlen(text));
}

void generating(tn_scope *s) {
#include "generating.sample"
    char expected[256] = "";
    FILE *file = fopen("chat.txt", "rb");
    EXPECT(file && fread(expected, 1, sizeof expected - 1, file) && printed(expected));
    if (file) fclose(file);
}
