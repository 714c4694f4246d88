/* For the shell tests: `assemble model|tensor TEXT FILE` writes what the text
 * (text.h) describes. */
#include <stdio.h>
#include <string.h>

#include "tests/onnx/text.h"

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    tn_scope *s = tn_scope_new(NULL);
    pb_bytes bytes =
        strcmp(argv[1], "model") == 0 ? text_model(s, argv[2]) : text_tensor(s, argv[2]);
    bool is_written = tn_scope_status(s) == TN_OK && text_write(argv[3], bytes);
    if (!is_written) fprintf(stderr, "%s: not written. %s\n", argv[3], tn_scope_message(s));
    tn_scope_free(s);
    return !is_written;
}
