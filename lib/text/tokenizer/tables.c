/* Hash tables of tokens and of pairs. */
#include "lib/text/tokenizer/tables.h"

#include <tenon/system.h>

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

static uint64_t fresh_seed(void) { return ((uint64_t)tn_clock_ns() * GOLDEN) | 1; }

/* At most half are used. */
static size_t slots_for(size_t count) {
    size_t slots = 16;
    while (slots < 2 * count) slots *= 2;
    return slots;
}

bool vocabulary_set(tn_scope *s, vocabulary *v, int32_t id, slice text, double score) {
    if (text.length > LONGEST_TOKEN || v->text.count > INT32_MAX)
        return FAIL(s, TN_ERROR_FORMAT, "token %d is longer than %d bytes", id, LONGEST_TOKEN);
    if (utf8_valid_length(text) < text.length)
        return FAIL(s, TN_ERROR_FORMAT, "token %d is not UTF-8", id);
    while (v->tokens.count <= (size_t)id)
        if (!PUSH(s, &v->tokens, (token){0})) return false;
    v->tokens.at[id] = (token){(uint32_t)v->text.count, (uint16_t)text.length, true, false, score};
    return buffer_append(s, &v->text, text) && PUSH(s, &v->text, '\0');
}

static int32_t *slot_of(const vocabulary *v, slice text) {
    uint64_t hash = v->seed;
    for (size_t i = 0; i < text.length; i++) hash = (hash ^ (unsigned char)text.bytes[i]) * GOLDEN;
    size_t i = (hash ^ hash >> 29) * GOLDEN >> 32 & v->slot_mask;
    while (v->slots[i] && !slice_equal(vocabulary_text(v, v->slots[i] - 1), text))
        i = (i + 1) & v->slot_mask;
    return &v->slots[i];
}

bool vocabulary_index(tn_scope *s, vocabulary *v) {
    if (!v->tokens.count) return FAIL(s, TN_ERROR_FORMAT, "the vocabulary is empty");
    v->slot_mask = slots_for(v->tokens.count) - 1;
    v->seed = fresh_seed();
    if (!(v->slots = tn_alloc(s, v->slot_mask + 1, sizeof *v->slots))) return false;
    for (int32_t id = 0; (size_t)id < v->tokens.count; id++)
        if (v->tokens.at[id].exists) *slot_of(v, vocabulary_text(v, id)) = id + 1;
    return true;
}

int32_t vocabulary_find(const vocabulary *v, slice text) {
    return text.length > LONGEST_TOKEN ? NO_TOKEN : *slot_of(v, text) - 1;
}

void vocabulary_free(vocabulary *v) {
    tn_free(v->tokens.at);
    tn_free(v->text.at);
    tn_free(v->slots);
}

bool pair_reserve(tn_scope *s, pair_table *table, size_t count) {
    if (table->slots && 4 * count <= 3 * table->mask) return true;
    size_t slots = slots_for(count * 2 / 3 + 2);
    pair_table larger = {tn_alloc(s, slots, sizeof(pair_entry)), table->count, slots - 1,
                         table->slots ? table->multiplier : fresh_seed()};
    if (!larger.slots) return false;
    for (size_t i = 0; table->slots && i <= table->mask; i++)
        if (table->slots[i].key) *pair_slot(&larger, table->slots[i].key) = table->slots[i];
    tn_free(table->slots);
    *table = larger;
    return true;
}

pair_entry *pair_add(tn_scope *s, pair_table *table, uint32_t first, uint32_t second) {
    if (!pair_reserve(s, table, table->count + 1)) return NULL;
    uint64_t key = pair_key(first, second);
    pair_entry *entry = pair_slot(table, key);
    if (!entry->key) *entry = (pair_entry){key, (uint32_t)++table->count, NO_TOKEN};
    return entry;
}

bool trie_add(tn_scope *s, pair_table *trie, slice text, int32_t id) {
    pair_entry *edge = NULL;
    for (size_t i = 0; i < text.length; i++)
        if (!(edge = pair_add(s, trie, edge ? edge->value : 0, (unsigned char)text.bytes[i])))
            return false;
    if (edge) edge->id = id;
    return true;
}
