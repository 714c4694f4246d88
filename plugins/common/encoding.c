/* iconv decodes text, and uchardet names its encoding where that is not UTF-8. */
#include "plugins/common/encoding.h"

#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include <tenon/system.h>

typedef struct encoding_name {
    char text[64];
} encoding_name;

/* "" if it cannot tell. It is opened at need, since it would bring the C++ library into every
 * program. */
static encoding_name ask_uchardet(const char *bytes, size_t count) {
    encoding_name name = {""};
    void *library = tn_library_open("libuchardet.so.0", NULL);
    if (!library) return name;
    void *(*start)(void);
    int (*feed)(void *, const char *, size_t);
    void (*end)(void *), (*discard)(void *);
    const char *(*answer)(void *);
    *(void **)&start = tn_library_symbol(library, "uchardet_new");
    *(void **)&feed = tn_library_symbol(library, "uchardet_handle_data");
    *(void **)&end = tn_library_symbol(library, "uchardet_data_end");
    *(void **)&answer = tn_library_symbol(library, "uchardet_get_charset");
    *(void **)&discard = tn_library_symbol(library, "uchardet_delete");

    void *detector = start();
    feed(detector, bytes, count);
    end(detector);
    snprintf(name.text, sizeof name.text, "%s", answer(detector));
    discard(detector);
    return name;
}

/* NULL, with the scope intact, if the bytes are not text in that encoding. */
static char *decode(tn_scope *s, const char *bytes, size_t count, const char *encoding) {
    if (!*encoding) return NULL;
    iconv_t decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)decoder == -1) return NULL;
    size_t room = strcmp(encoding, "UTF-8") == 0 ? count : 4 * count;
    char *text = tn_scope_alloc(s, room + 1, 1), *from = (char *)bytes, *to = text;
    bool whole = text && iconv(decoder, &from, &count, &to, &room) != (size_t)-1 &&
                 iconv(decoder, NULL, NULL, &to, &room) != (size_t)-1;
    iconv_close(decoder);
    return whole && text + strlen(text) == to ? text : NULL;
}

/* uchardet knows no UTF-16 without a byte-order mark, and a few words may be too little for it. */
static const char *default_encoding(const char *bytes, size_t count) {
    if (!memchr(bytes, 0, count < 4 ? count : 4)) return "ISO-8859-1";
    return *bytes ? "UTF-16" : "UTF-16BE";
}

char *text_as_utf8(tn_scope *s, const void *bytes, size_t count, const char *encoding) {
    if (count == 0) return tn_scope_alloc(s, 1, 1);
    char *text = decode(s, bytes, count, encoding ? encoding : "UTF-8");
    if (!text && !encoding) text = decode(s, bytes, count, ask_uchardet(bytes, count).text);
    if (!text && !encoding) text = decode(s, bytes, count, default_encoding(bytes, count));
    if (!text && encoding)
        tn_fail(s, TN_ERROR_FORMAT, "iconv cannot read it as text in the encoding '%s'", encoding);
    else if (!text)
        tn_fail(s, TN_ERROR_FORMAT, "it has zero bytes, so it is not text");
    return text;
}
