/* Looking characters up in the recorded tables. */
#include "lib/text/tokenizer/unicode.h"

#include <utf8proc.h>

typedef struct character_range {
    int32_t first, last;
    int32_t value;
} character_range;

#include "lib/text/tokenizer/unicode_tables.h"

typedef struct range_table {
    const character_range *at;
    size_t count;
} range_table;

#define TABLE(array)                                                                               \
    { array, COUNT_OF(array) }

/* The place of the first range that does not end before `c`, or the count. */
static size_t place_of(range_table table, int32_t c) {
    size_t low = 0, high = table.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table.at[middle].last < c)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const character_range *range_of(range_table table, int32_t c) {
    size_t place = c < table.at[0].first ? table.count : place_of(table, c);
    return place < table.count && table.at[place].first <= c ? &table.at[place] : NULL;
}

bool is_in_class(int32_t c, character_class which) {
    static const range_table classes[] = {TABLE(controls),         TABLE(marks),
                                          TABLE(nonspacing_marks), TABLE(numbers),
                                          TABLE(punctuation),      TABLE(normalized)};
    return range_of(classes[which], c) != NULL;
}

int32_t lowercase_of(int32_t c) {
    const character_range *recent = range_of((range_table)TABLE(recent_lowercase), c);
    return recent ? recent->value : utf8proc_tolower(c);
}

int32_t stand_in_for(int32_t c) {
    const character_range *recent = range_of((range_table)TABLE(stand_ins), c);
    return recent ? recent->value : c;
}

slice with_stand_ins(tn_scope *s, slice text) {
    const range_table table = TABLE(stand_ins);
    char *copy = NULL;
    int32_t gap_first = 0, gap_end = stand_ins[0].first; /* a text seldom leaves one gap */
    for (size_t at = 0; at < text.length;) {
        if (!(text.bytes[at] & 0x80)) {
            at++;
            continue;
        }
        size_t start = at;
        int32_t c = utf8_next(text.bytes, &at);
        if (c >= gap_first && c < gap_end) continue;
        size_t place = place_of(table, c);
        if (place == table.count || c < stand_ins[place].first) {
            gap_first = place ? stand_ins[place - 1].last + 1 : 0;
            gap_end = place < table.count ? stand_ins[place].first : INT32_MAX;
        } else if (copy || (copy = scope_copy(s, text.bytes, text.length))) {
            char room[4];
            memcpy(copy + start, utf8_encode(stand_ins[place].value, room).bytes, at - start);
        }
    }
    return (slice){copy ? copy : text.bytes, text.length};
}
