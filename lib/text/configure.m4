dnl libtenon-text. --without-jansson, which is declared with the plugins, leaves it out too.
TN_OPTIONAL([text], [libpcre2-8 >= 10.40 libutf8proc jansson >= 2.14],
    [libpcre2-dev libutf8proc-dev libjansson-dev])
AS_IF([test "x$with_jansson$have_text" = xnoyes], [have_text=no why_text=$why_jansson])
AM_CONDITIONAL([BUILD_TEXT], [test "x$have_text" = xyes])
TN_SUMMARY_IF([libtenon-text], [text])
AC_CONFIG_FILES([tenon-text.pc:lib/text/tenon-text.pc.in])
