/* Writes rows into their pages, an element for each work-item. With FUSED it also turns the keys
 * and the query. */
#include "pages.cl"

typedef ARGUMENT const page_source *source_of;

#if FUSED
FUNCTION float turned(memory head, source_of s, int feature, memory cosines, memory sines,
                      int64_t row, bool interleaved) {
    const float own = load_float(head, TN_F32, feature);
    if (feature >= 2 * s->pairs) return own;
    const bool is_second = interleaved ? feature & 1 : feature >= s->pairs;
    const int pair = interleaved ? feature / 2 : feature - (is_second ? s->pairs : 0);
    const int step = interleaved ? 1 : s->pairs;
    const float other = load_float(head, TN_F32, is_second ? feature - step : feature + step);
    const int64_t angle = row * s->pairs + pair;
    return own * AS(float, cosines)[angle] + (is_second ? other : -other) * AS(float, sines)[angle];
}
#endif

KERNEL(write_pages, write_pages_arguments) {
    const int64_t row = (uint32_t)GROUP_ID / (uint32_t)a.groups;
    int n = (int)(GROUP_ID - row * a.groups) * GROUP_SIZE + LOCAL_ID, which = 0;
    LET_NEXT_START();
    AWAIT_EARLIER();
#if FUSED
    if (GROUP_ID * GROUP_SIZE + LOCAL_ID < a.counters) AS(uint32_t, BUFFER(6))[ITEM_ID] = 0;
    for (; which < SOURCE_QUERY && n >= a.sources[which].heads * a.sources[which].features; which++)
        n -= a.sources[which].heads * a.sources[which].features;
#endif
    source_of s = &a.sources[which];
    if (n >= s->heads * s->features) return;
    const int head = n / s->features, feature = n - head * s->features;
    const int64_t start = (row * s->heads + head) * s->features;
#if FUSED
    memory from = which == SOURCE_KEYS     ? BUFFER(1)
                  : which == SOURCE_VALUES ? BUFFER(5)
                                           : MORE_BUFFER(0);
    const float value =
        turned(from + 4 * start, s, feature, MORE_BUFFER(1), MORE_BUFFER(2), row, a.interleaved);
    if (which == SOURCE_QUERY) {
        AS(float, BUFFER(6) + a.query_at)[start + feature] = value;
        return;
    }
#else
    const float value = float_at(BUFFER(1), s->dtype, start + feature);
#endif
    const int position = position_of(&a.table, BUFFER(3), BUFFER(7), row);
    const int page = position < 0 ? -1 : page_of(&a.table, BUFFER(2), BUFFER(7), row, position);
    if (page < 0) return;
    const int size = a.table.page_size, slot = position % size;
    const int64_t within =
        s->is_transposed ? (int64_t)feature * size + slot : (int64_t)slot * s->features + feature;
    set_float_at(which == SOURCE_KEYS ? BUFFER(0) : BUFFER(4), s->cache_dtype,
                 ((int64_t)page * s->heads + head) * s->features * size + within, value);
}
