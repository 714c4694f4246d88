/* The lookups of a tokenizer: tokens by text, pairs of numbers, and a trie made of those. */
#ifndef TENON_LIB_TEXT_TOKENIZER_TABLES_H
#define TENON_LIB_TEXT_TOKENIZER_TABLES_H

#include "lib/text/base.h"

enum { NO_TOKEN = -1, LONGEST_TOKEN = 4096 };

typedef struct token {
    uint32_t start; /* in the vocabulary's `text` */
    uint16_t length;
    bool exists; /* ids may have gaps */
    bool is_special;
    double score;
} token;

typedef struct vocabulary {
    VECTOR(token) tokens;
    buffer text;
    int32_t *slots; /* open addressing: the model's own ids, plus 1 */
    size_t slot_mask;
    uint64_t seed; /* so that a file cannot choose which tokens collide */
} vocabulary;

/* Fails on a token that is too long or not UTF-8. */
bool vocabulary_set(tn_scope *s, vocabulary *v, int32_t id, slice text, double score);

/* Makes the tokens so far known to vocabulary_find. Of two that are equal, the later counts. */
bool vocabulary_index(tn_scope *s, vocabulary *v);
int32_t vocabulary_find(const vocabulary *v, slice text);
void vocabulary_free(vocabulary *v);

static inline slice vocabulary_text(const vocabulary *v, int32_t id) {
    return (slice){v->text.at + v->tokens.at[id].start, v->tokens.at[id].length};
}

/* A merge of two tokens, with its rank; or an edge of a trie, from a node by a byte to a node. */
typedef struct pair_entry {
    uint64_t key; /* 0 in an empty slot */
    uint32_t value;
    int32_t id;
} pair_entry;

typedef struct pair_table {
    pair_entry *slots;
    size_t count, mask;
    uint64_t multiplier; /* odd, and not for a file to guess */
} pair_table;

static inline uint64_t pair_key(uint32_t first, uint32_t second) {
    return ((uint64_t)first << 32 | second) + 1;
}

static inline pair_entry *pair_slot(const pair_table *table, uint64_t key) {
    uint64_t hash = key * table->multiplier;
    hash = (hash ^ hash >> 32) * table->multiplier;
    size_t i = hash >> 32 & table->mask;
    while (table->slots[i].key && table->slots[i].key != key) i = (i + 1) & table->mask;
    return &table->slots[i];
}

static inline const pair_entry *pair_find(const pair_table *table, uint32_t first,
                                          uint32_t second) {
    const pair_entry *entry = table->count ? pair_slot(table, pair_key(first, second)) : NULL;
    return entry && entry->key ? entry : NULL;
}

bool pair_reserve(tn_scope *s, pair_table *table, size_t count);

/* The pair's entry. A new one has NO_TOKEN, and the table's new count as its value. */
pair_entry *pair_add(tn_scope *s, pair_table *table, uint32_t first, uint32_t second);

/* A trie's root is node 0, and an edge's `id` is that of the text which ends with it. */
bool trie_add(tn_scope *s, pair_table *trie, slice text, int32_t id);

static inline const pair_entry *trie_step(const pair_table *trie, uint32_t node, char byte) {
    return pair_find(trie, node, (unsigned char)byte);
}

#endif
