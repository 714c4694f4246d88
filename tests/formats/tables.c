/* Text and CSV as people save it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/formats/support.h"

static tn_tensor *load(tn_scope *s, const char *name, const char *text, const char *option) {
    char copy[64];
    snprintf(copy, sizeof copy, "%s", option ? option : "=");
    tn_attr parsed = parse_option(copy);
    if (strcmp(parsed.name, "dtype") == 0)
        parsed = tn_attr_int("dtype", tn_dtype_from_name(parsed.as.string));
    write_whole(tap_scratch_path(name), text, strlen(text));
    return tn_load_with(s, tap_scratch_path(name), &parsed, option ? 1 : 0);
}

static void check_spellings_of_one_table(tn_scope *s) {
    static const char *const forms[][2] = {
        {"commas", "1.5,-2,3\n4,1234.25,6\n"},
        {"no last newline", "1.5,-2,3\n4,1234.25,6"},
        {"aligned spaces", "  1.5      -2  3 \n  4   1234.25  6\n"},
        {"tabs", "1.5\t-2\t3\n4\t1234.25\t6\n"},
        {"aligning tabs", "1.5\t\t-2\t3\n4\t1234.25\t6\n"},
        {"tabs and spaces", "1.5 -2\t3\n4\t1234.25 6\n"},
        {"spaces after commas", "1.5, -2, 3\n4 ,\t1234.25 , 6\n"},
        {"semicolons", "1.5;-2;3\n4;1234.25;6\n"},
        {"bars", "| 1.5 | -2 | 3 |\n| 4 | 1234.25 | 6 |\n"},
        {"decimal commas and semicolons", "1,5;-2;3\n4;1234,25;6\n"},
        {"decimal commas and tabs", "1,5\t-2\t3\n4\t1234,25\t6\n"},
        {"decimal commas and spaces", "1,5 -2 3\n4 1234,25 6\n"},
        {"quoted decimal commas", "\"1,5\",-2,3\n4,\"1234,25\",6\n"},
        {"quotes", "\"1.5\",\" -2\",'3'\n=\"4\", \"1234.25\" ,\"6\"\n"},
        {"thousands commas", "1.5,-2,3\n4,\"1,234.25\",6\n"},
        {"thousands points", "1,5;-2;3\n4;1.234,25;6\n"},
        {"thousands spaces", "1,5;-2;3\n4;1 234,25;6\n"},
        {"narrow spaces and a real minus", "1,5\t\u22122\t3\u00a0\n4\t1\u202f234,25\t6\n"},
        {"a byte-order mark and CRLF", "\ufeff1.5,-2,3\r\n4,1234.25,6\r\n"},
        {"CR alone and DOS's end", "1.5,-2,3\r4,1234.25,6\r\x1a"},
        {"blank lines and empty rows", "\n \n1.5,-2,3\n,,\n\n4,1234.25,6\n\"\",\"\",\"\"\n"},
        {"comments", "# a; b\n1.5,-2,3 # 7,8\n% 9\n// 10\n4,1234.25,6\n#\n"},
        {"a header", "x,y 2,\"z, in m\"\n1.5,-2,3\n4,1234.25,6\n"},
        {"a header of Latin-1", "H\xf6he;\xb5m;\xb0\n1,5;-2;3\n4;1234,25;6\n"},
        {"a title and a header", "Run 7 of 2024-03-01,,\n,,\nx,y,z\n1.5,-2,3\n4,1234.25,6\n"},
        {"a title with other marks", "Results; first, second\n1.5 -2 3\n4 1234.25 6\n"},
        {"a title of as many words as columns", "Last sensor readings\n1.5 -2 3\n4 1234.25 6\n"},
        {"a title with a year", "Readings 2024\n1.5 -2 3\n4 1234.25 6\n"},
        {"names with digits", "PM2.5,2024 sales,10 m wind\n1.5,-2,3\n4,1234.25,6\n"},
        {"names like missing values", "Na,Nd,s.d.\nN/m,a.u.,%\n1.5,-2,3\n4,1234.25,6\n"},
        {"a header that is a comment", "#x,y,z\n1.5,-2,3\n# 7,8,9\n4,1234.25,6#7\n"},
        {"a header of two lines in quotes", "x,\"y\n2024\",z\n1.5,-2,3\n4,1234.25,6\n"},
        {"quotes in comments", "1.5,-2,3 # \"a\n4,1234.25,6 # b\"\n"},
        {"a banner", "#####\n#### a ####\nx,y,z\ns,1/s,m\n1.5,-2,3\n4,1234.25,6\n"},
        {"thousands spaces between commas", "x,y,z\n1.5,-2,3\n4,1 234.25,6\n"},
        {"a column called missing", "total,missing,valid\n1.5,-2,3\n4,1234.25,6\n"},
        {"a Markdown table", "|x|y|z|\n|---|:--:|--:|\n|1.5|-2|3|\n|4|1234.25|6|\n"},
        {"thousands spaces between tabs", "x\ty\tz\n1.5\t-2\t3\n4\t1 234.25\t6\n"},
        {"full-width digits in a Markdown fence",
         "```csv\n\uff11\uff0e\uff15\uff0c-2,3\n4,1234.25,6\n```\n"},
        {"Excel's sep line", "sep=:\n1.5:-2:3\n4:1234.25:6\n"},
        {"margins", ",x,y,z,\n,1.5,-2,3,\n,4,1234.25,6,\n"},
        {"commas as in C", "1.5, -2, 3,\n4, 1234.25, 6\n"},
        {"exponents and signs", "+.15e1,-2.,3E0\n4.0D+00,123425e-2,06\n"},
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        tap_tensor(s, load(s, i % 2 ? "a.csv" : "a.txt", forms[i][1], NULL), TN_DIMS(2, 3),
                   VALUES(1.5, -2, 3, 4, 1234.25, 6), 0, "a table reads the same with %s",
                   forms[i][0]);

    tap_tensor(s, load(s, "a.dat", "NaN\n-inf\n+Infinity\n1.#INF\n0\nTRUE\n", NULL), TN_DIMS(6),
               VALUES(NAN, -INFINITY, INFINITY, INFINITY, 0, 1), 0,
               "one column is a vector, under any name");
}

static void check_encodings(tn_scope *s) {
#define BYTES(text) text, sizeof(text) - 1
    static const struct {
        const char *name;
        const char *bytes;
        size_t size;
    } files[] = {{"UTF-16", BYTES("\xff\xfex\0\n\0007\0\t\0008\0\r\0\n\0")},
                 {"big-endian UTF-16", BYTES("\xfe\xff\0007\0\t\0008")},
                 {"UTF-16 without a mark", BYTES("7\0\t\0008\0")},
                 {"big-endian UTF-16 without a mark", BYTES("\0007\0\t\0008")},
                 {"Windows-1252", BYTES("\x80;Zeit L\xe4nge\n7\xa0;8\n")},
                 {"Windows-1251", BYTES("\xc2\xe5\xf1;\xd0\xee\xf1\xf2\n7;8\n")},
                 {"Shift JIS", BYTES("\x90\x67\x92\xb7,\x91\xcc\x8f\x64\n7,8\n")}};
    const char *path = tap_scratch_path("a.txt");
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_whole(path, files[i].bytes, files[i].size);
        tap_tensor(s, tn_load(s, path), TN_DIMS(1, 2), VALUES(7, 8), 0, "%s is read",
                   files[i].name);
    }
    tn_attr options[] = {tn_attr_string("encoding", "SHIFT_JIS"),
                         tn_attr_string("columns", "\u4f53\u91cd")};
    tap_tensor(s, tn_load_with(s, path, options, 2), TN_DIMS(1), VALUES(8), 0,
               "an encoding can be named");
    load(s, "a.txt", "1\n", "encoding=runes");
    tap_failed(s, TN_ERROR_FORMAT, "'runes'", "an unknown one is an error");
    write_whole(path, BYTES("1,2\n3,4\n\0\0"));
    tn_load(s, path);
    tap_failed(s, TN_ERROR_FORMAT, "zero bytes", "zero bytes are not text");
}

/* Each mark fills a row, alone or beside a word, first and in the middle, for each delimiter. */
static void check_marked_rows_are_reported(tn_scope *s) {
    static const char *const marks[] = {"..",       "...",
                                        ".",        "-",
                                        "\u2026",   "\u2014",
                                        ":",        "?",
                                        "n.d.",     "N/A",
                                        "n.a.",     "k.A.",
                                        "NA",       "NULL",
                                        "#N/D",     "#NV",
                                        "#DIV/0!",  "#\u00a1VALOR!",
                                        "#NOM?",    "#\u041d/\u0414",
                                        "#YOK",     "Err:502",
                                        "12%",      "%12",
                                        "3.4*",     "$5",
                                        "\u20ac 5", "R$ 5",
                                        "USD 5",    "7 p",
                                        "7e",       "<0.1",
                                        "(3.4)",    "5 miles",
                                        "#1",       "2024-03-01",
                                        "$ -",      "- \u20ac"};
    static const char *const layouts[][2] = {{"a~b\n@~@\n1.5~2\n", "line 2, column 1"},
                                             {"a~b\n@~word\n1.5~2\n", "line 2, column 1"},
                                             {"@~@\n1.5~2\n", "line 1, column 1"},
                                             {"a~b\n1.5~2\n@~@\n3~4\n", "line 3, column 1"},
                                             {"a~b\n1~@\n2~@\n", "line 2, column 2"},
                                             {"a\n@\n1.5\n", "line 2, column 1"},
                                             {"1.5\n@\n2\n", "line 2"}};
    for (int i = 0; i < COUNT_OF(marks); i++) {
        char text[256] = "";
        bool reported = true;
        for (int j = 0; j < 3 * COUNT_OF(layouts) && reported; j++) {
            char *to = text;
            for (const char *c = layouts[j / 3][0]; *c; c++)
                to += *c == '@' ? sprintf(to, "%s", marks[i])
                                : sprintf(to, "%c", *c == '~' ? ",;\t"[j % 3] : *c);
            reported = !load(s, "a.txt", text, NULL) &&
                       strstr(tn_scope_message(s), layouts[j / 3][1]) != NULL;
            if (!reported) printf("# %s\n", tn_scope_message(s));
            tn_scope_clear_error(s);
        }
        tap_text(reported ? "" : text, "", "a row of '%s' is reported wherever it stands",
                 marks[i]);
    }
    static const char *const flags[] = {"a,b\nx,x\n1.5,2\n", "a,b\n[c],[x]\n1.5,2\n"};
    for (int i = 0; i < COUNT_OF(flags); i++) {
        load(s, "a.txt", flags[i], NULL);
        tap_failed(s, TN_ERROR_FORMAT, "line 2, column 1", "so is a row of statisticians' flags");
    }
}

static void check_columns(tn_scope *s) {
    static const char *const forms[][3] = {
        {"names", "name,kg,cm\nAnn,1.5,2\nBo,3,4\n", "kg,cm"},
        {"names in another order and case", "cm,name,KG\n2,Ann,1.5\n4,Bo,3\n", "kg, cm"},
        {"positions", "name,kg,cm\nAnn,1.5,2\nBo,3,4\n", "1,-1"},
        {"a range and no header", "Ann,1.5,2\nBo,3,4\n", "1:"},
        {"names that are numbers", "land,2023,2024\nA,1.5,2\nB,3,4\n", "\"2023\",'2024'"},
        {"names with commas and quotes", "x,\"a,b\",\"c \"\"d\"\"\"\nA,1.5,2\nB,3,4\n",
         "\"a,b\",c \"d\""},
        {"a header in a comment", "# x kg cm\n9 1.5 2\n9 3 4\n", "kg,cm"},
        {"a title", "Weights, by name\n\nname,kg,cm\nAnn,1.5,2\nBo,3,4\n", "1,2"},
        {"quoted text", "\"Lee, \"\"A\"\", 7\",1.5,2\n\"x\n5,6,7\n# y\",\"3\",4\n", "1,2"},
        {"signs in text", "Flat # 5,1.5,2\n#ff0000,3,4\n", "1,2"},
        {"apostrophes", "'t Hooft,1.5,2,O'Neil\n12\" pipe,3,4,\u201ca\uff0cb\n", "1,2"},
        {"semicolons and commas in text", "Lee, A;1,5;2;v1.2\nBo;3;4;2.5\n", "1,2"},
        {"tabs and spaces in text", "Ann Lee 2\t1.5\t2\nBo\t3\t4\n", "1,2"},
        {"aligned text", "name kg cm\nAnn  1.5 2\n\"B o\" 3  4\n", "kg,cm"},
        {"missing values elsewhere", "t,a,b\n..,1.5,2\n#N/D,3,4\n", "a,b"},
    };
    for (int i = 0; i < COUNT_OF(forms); i++) {
        char option[64];
        snprintf(option, sizeof option, "columns=%s", forms[i][2]);
        tap_tensor(s, load(s, "a.txt", forms[i][1], option), TN_DIMS(2, 2), VALUES(1.5, 2, 3, 4), 0,
                   "columns are chosen with %s", forms[i][0]);
    }
    const char *with_units = "name,kg\nwho,[kg]\nAnn,1.5\n";
    write_whole(tap_scratch_path("a.csv"), with_units, strlen(with_units));
    tn_attr options[] = {tn_attr_string("columns", "kg"), tn_attr_int("skip_rows", 2)};
    tap_tensor(s, tn_load_with(s, tap_scratch_path("a.csv"), options, 2), TN_DIMS(1), VALUES(1.5),
               0, "a skipped header still names the columns");

    options[0] = tn_attr_string("columns", "1");
    options[1] = tn_attr_int("skip_rows", 1);
    tn_load_with(s, tap_scratch_path("a.csv"), options, 2);
    tap_failed(s, TN_ERROR_FORMAT, "line 2, column 2",
               "below a skipped header there are only rows");

    static const char *const refused[][4] = {
        {"a first row of words", "name,kg\nAnn,unknown\nBo,3\n", "1:", "line 2, column 2"},
        {"an empty first row without a header", "Ann,\nBo,3\n", "1:", "line 1 is ambiguous"},
        {"a shifted row", "a,1,2\nb,3,4\nLee, A,5,6\n", "-1", "line 3 has 4 values"},
        {"a row of totals", "a,1\nb,2\nTotal,3\n", "1:", "skip_footer=1"},
        {"a doubtful comma", "Ann 1,5\nBo 2,5\n", "-1", "line 1 is ambiguous"},
        {"an unknown name", "name,kg\nAnn,1\n", "lb", "line 1 has: name,kg"},
        {"a repeated name", "kg,kg\n1,2\n", "kg", "2 columns are named 'kg'"},
        {"a position past the end", "a,1\n", "1,2", "there is no column 2"},
        {"an empty choice", "a,1\n", "1,", "must be positions"},
    };
    for (int i = 0; i < COUNT_OF(refused); i++) {
        char option[64];
        snprintf(option, sizeof option, "columns=%s", refused[i][2]);
        load(s, "a.txt", refused[i][1], option);
        tap_failed(s, i < 5 ? TN_ERROR_FORMAT : TN_ERROR_ARGUMENT, refused[i][3],
                   "with columns, %s is an error", refused[i][0]);
    }
}

static void check_settled_ambiguities(tn_scope *s) {
    const char *pairs = "1,5\n2,25\n";
    const double *two = VALUES(1, 5, 2, 25);
    tap_tensor(s, load(s, "a.csv", pairs, NULL), TN_DIMS(2, 2), two, 0,
               ".csv says that commas part");
    tap_tensor(s, load(s, "a.txt", "x,y\n1,5\n2,25\n", NULL), TN_DIMS(2, 2), two, 0,
               "so does a header");
    tap_tensor(s, load(s, "a.txt", pairs, "delimiter=,"), TN_DIMS(2, 2), two, 0,
               "so does an option");
    tap_tensor(s, load(s, "a.csv", pairs, "decimal=,"), TN_DIMS(2), VALUES(1.5, 2.25), 0,
               "an option makes them decimal commas");
    tap_tensor(s, load(s, "a.txt", "1,234\t5\n", "decimal=."), TN_DIMS(1, 2), VALUES(1234, 5), 0,
               "an option makes them thousands separators");
    tap_tensor(s, load(s, "a.csv", "1,5\n2,25\nTotal,30\n\nSource: us\n", "skip_footer=2"),
               TN_DIMS(2, 2), two, 0, "a footer can be skipped");
    tap_tensor(s, load(s, "a.tsv", "1 234\t5 678\n", NULL), TN_DIMS(1, 2), VALUES(1234, 5678), 0,
               ".tsv says that only tabs part");
    tap_tensor(s, load(s, "a.csv", "people\n1 234\n56\n", NULL), TN_DIMS(2), VALUES(1234, 56), 0,
               "one name above spaced thousands is one column");
    tap_tensor(s, load(s, "a.txt", "100 200\n", NULL), TN_DIMS(1, 2), VALUES(100, 200), 0,
               "without a hint, spaces part");
    tap_tensor(s, load(s, "a.csv", "id,1\n1,5\n2,25\n", "skip_rows=1"), TN_DIMS(2, 2), two, 0,
               "a header with numbers in it can be skipped");
}

static void check_refusals(tn_scope *s) {
    static const char *const cases[][4] = {
        {"a short row", "a.csv", "1,2,3\n\n4,5\n", "line 3 has 2 values, but line 1 has 3"},
        {"a long row", "a.txt", "1 2\n3 4 5\n", "line 2 has 3 values, but line 1 has 2"},
        {"a short row beside gaps", "a.csv", "1.5,,3\n4,5\n", "line 2 has 2 values, but line 1"},
        {"a header above an index", "a.csv", ",0,1\n0,5,6\n", "line 1 is ambiguous: it may be a h"},
        {"a title of a year", "a.csv", "2024,,\n4,5,6\n", "line 1 is ambiguous: it may be a title"},
        {"a column without a name", "a.csv", "1,,3\n4,,6\n", "column 2 is ambiguous"},
        {"doubled tabs", "a.txt", "1\t\t3\n4\t\t6\n", "delimiter=space if tabs only align"},
        {"an empty row beside gaps", "a.csv", "x,y\n1,\n,\n3,4\n", "line 3 is ambiguous"},
        {"a word", "a.csv", "1,2,3\n4,five,6\n", "line 2, column 2: 'five' is not a number"},
        {"a slip in the first row", "a.csv", "1,2,3x\n4,5,6\n", "line 1, column 3: '3x'"},
        {"a gap in the first row", "a.csv", "x\nNA\n2\n", "line 2, column 1: 'NA'"},
        {"a remark in the first row", "a.csv", "x\nabout 1\n2\n", "line 2, column 1: 'about'"},
        {"a header of years", "a.csv", "id,2023,2024\n1,2,3\n", "give the option skip_rows=1"},
        {"a failed formula", "a.csv", "1,2\n#DIV/0!,4\n", "line 2, column 1: '#DIV/0!'"},
        {"a column of words", "a.csv", "x,y,z\n1,2,cat\n3,4,dog\n", "line 2, column 3: 'cat'"},
        {"a text column", "a.csv", "Ann Lee,1,2\nBo,3,4\n", "as in columns=1,2"},
        {"a title like a row", "a.txt", "Sensor readings 2024\n1 2 3\n", "skip_rows=1"},
        {"flags between spaces", "a.txt", "7 p 8 p\n1 2\n", "line 1, column 2: 'p'"},
        {"a remark after a gap", "a.txt", "NA x # late\n1 2\n", "line 1, column 1: 'NA'"},
        {"a comment like a row", "a.csv", "1,2.5\n#3,4\n", "put a space after its sign"},
        {"spaces and tabs", "a.txt", "1\t2 345\n", "line 1 is ambiguous, at column 2"},
        {"two numbers between tabs", "a.tsv", "1 23\t4\n", "line 1, column 1: '1 23'"},
        {"spaces and commas", "a.csv", "1 234,5 678\n", "line 1 is ambiguous"},
        {"a row of gaps in words", "a.csv", "a,b\nmissing,unknown\n1,2.5\n", "line 2, column 1"},
        {"spaced thousands", "a.txt", "people\n1 234\n", "line 2 is ambiguous"},
        {"bare thousands commas", "a.csv", "sum\n1,234.5\n", "line 2 is ambiguous"},
        {"more cells than names", "a.csv", "a,b\n1,234,5.5\n", "line 2 is ambiguous"},
        {"a footer", "a.csv", "1,2,3\nTotal,2,3\n", "line 2, column 1: 'Total'"},
        {"two decimal marks", "a.csv", "1,5;2\n3.5;4\n", "line 2, column 1: '3.5' does not have"},
        {"pairs or decimals", "a.txt", "\n1,5\n2,25\n", "line 2 is ambiguous"},
        {"pairs with a leading zero", "a.csv", "1,5\n2,05\n", "line 2 is ambiguous"},
        {"pairs under one name", "a.csv", "mass\n1,5\n2,5\n", "line 2 is ambiguous"},
        {"decimal commas parted by commas", "a.csv", "1,5, 2,5\n", "line 1 is ambiguous"},
        {"a comma before three digits", "a.txt", "1\t2\n1,234\t5\n",
         "line 2 is ambiguous: '1,234'"},
        {"a point before three digits", "a.csv", "1.234;567\n", "line 1 is ambiguous: '1.234'"},
        {"a number out of range", "a.txt", "1e999\n", "'1e999' does not fit in f64"},
        {"an escape in a cell", "a.txt", "1\n\x1b[2J\n", "'\\x1b[2J' is not a number"},
        {"only comments", "a.txt", "# nothing\n", "no numbers"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        load(s, cases[i][1], cases[i][2], NULL);
        tap_failed(s, TN_ERROR_FORMAT, cases[i][3], "%s is an error that says where", cases[i][0]);
    }
}

/* The values are those of pandas.read_csv, which leaves out no row of delimiters. */
static void check_gaps(tn_scope *s) {
    static const struct {
        const char *what, *text, *option;
        double values[6];
    } cases[] = {
        {"an inner cell", "1,2,3\n4,,6\n", NULL, {1, 2, 3, 4, NAN, 6}},
        {"cells at the edges", "x,y,z\n,2,3\n4,5,\n", NULL, {NAN, 2, 3, 4, 5, NAN}},
        {"the first row's last cell", "1,2,\n4,5,6\n", NULL, {1, 2, NAN, 4, 5, 6}},
        {"a named column", "x,y,z\n1,2,\n4,5,\n", NULL, {1, 2, NAN, 4, 5, NAN}},
        {"all but the index", ",a,b\n0,,\n1,5,6\n", NULL, {0, NAN, NAN, 1, 5, 6}},
        {"cells between tabs", "1\t\t3\n4\t5\t\n", NULL, {1, NAN, 3, 4, 5, NAN}},
        {"cells beside decimal commas", "1,5;;3\n;5;6\n", NULL, {1.5, NAN, 3, NAN, 5, 6}},
        {"quoted cells", "1,\"\",3\n4,5, \n", NULL, {1, NAN, 3, 4, 5, NAN}},
        {"cells of f16", "1,,3\n4,5,6\n", "dtype=f16", {1, NAN, 3, 4, 5, 6}},
        {"chosen cells", "n,x,y,z\nAnn,,,\nBo,4,5,6\n", "columns=1:", {NAN, NAN, NAN, 4, 5, 6}},
        {"a corner that is kept", ",2,3\n4,5,6\n", "skip_rows=0", {NAN, 2, 3, 4, 5, 6}},
        {"a kept first row", "x,y,z\n,,\n4,5,6\n", "empty_rows=nan", {NAN, NAN, NAN, 4, 5, 6}},
        {"a kept last row", "1,2,3\n\n,,\n", "empty_rows=nan", {1, 2, 3, NAN, NAN, NAN}},
        {"cells beside skipped rows", "1,,3\n,,\n4,5,6\n", "empty_rows=skip", {1, NAN, 3, 4, 5, 6}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        tap_tensor(s, load(s, "a.csv", cases[i].text, cases[i].option), TN_DIMS(2, 3),
                   cases[i].values, 0, "NaN stands for %s", cases[i].what);
    tap_tensor(s, load(s, "a.csv", "x\n\"\"\n2\n\"\"\n", NULL), TN_DIMS(3), VALUES(NAN, 2, NAN), 0,
               "and for a pair of quotes in a single column");
    load(s, "a.csv", "1,2,3\n4,,6\n", "dtype=i32");
    tap_failed(s, TN_ERROR_FORMAT, "line 2, column 2: the cell is empty, and i32 has no NaN",
               "integers cannot be missing");
    load(s, "a.csv", "name,x\nAnn,1.5\nSource: a survey,\n", "columns=x");
    tap_failed(s, TN_ERROR_FORMAT, "skip_footer=1", "a note at the foot is not taken for a row");
    load(s, "a.csv", "1\n", "empty_rows=keep");
    tap_failed(s, TN_ERROR_ARGUMENT, "skip or nan", "empty_rows names its choices");
}

static void check_dtypes(tn_scope *s) {
    int64_t got[3] = {0};
    tn_to_host(s, load(s, "a.txt", "9007199254740993 -9223372036854775808 2.5e1", "dtype=i64"), got,
               sizeof got, TN_I64);
    tap_ok(got[0] == 9007199254740993 && got[1] == INT64_MIN && got[2] == 25,
           "i64 is read exactly");
    static const char *const misfits[][2] = {
        {"256", "dtype=u8"},  {"-1", "dtype=u64"}, {"128", "dtype=i8"}, {"1.5", "dtype=i32"},
        {"nan", "dtype=i64"}, {"2", "dtype=bool"}, {"1e5", "dtype=f16"}};
    for (int i = 0; i < COUNT_OF(misfits); i++) {
        load(s, "a.txt", misfits[i][0], misfits[i][1]);
        tap_failed(s, TN_ERROR_FORMAT, "does not fit", "%s is refused with %s", misfits[i][0],
                   misfits[i][1]);
    }
}

static void check_written(tn_scope *s, const char *name, const char *decimal,
                          const char *expected) {
    float values[] = {0.1f, -2, 16777216, NAN};
    tn_attr option = tn_attr_string("decimal", decimal);
    tn_save_with(s, tap_scratch_path(name), tn_from_data(s, values, TN_F32, TN_DIMS(2, 2)), &option,
                 1);
    if (!tap_succeeded(s, "%s is saved", name)) return;
    char *text = read_whole(tap_scratch_path(name), NULL);
    tap_text(text, expected, "%s has the shortest exact digits", name);
    free(text);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check_spellings_of_one_table(s);
    check_encodings(s);
    check_marked_rows_are_reported(s);
    check_columns(s);
    check_settled_ambiguities(s);
    check_refusals(s);
    check_gaps(s);
    check_dtypes(s);
    check_written(s, "b.txt", ".", "0.1 -2.0\n16777216.0 nan\n");
    check_written(s, "b.csv", ",", "0,1;-2,0\n16777216,0;nan\n");
    if (use_comma_locale())
        tap_tensor(s, load(s, "a.txt", "1.5\n", NULL), TN_DIMS(1), VALUES(1.5), 0,
                   "the locale changes nothing");
    check_written(s, "c.csv", ".", "0.1,-2.0\n16777216.0,nan\n");
    tn_scope_free(s);
    return tap_done();
}
