/* Growing buffers and lists of strings, and the reading of what they encode. Any thread; the
 * caller guards each object.
 *
 * A launcher that has no memory cannot save its job, so nothing here fails: it says so and exits,
 * and the guardian removes the ranks. */
#ifndef ORTE_DAEMON_BYTES_H
#define ORTE_DAEMON_BYTES_H

#include <stdarg.h>

#include "opal/base.h"

/* Returns `allocation`, unless it is NULL. */
__attribute__((returns_nonnull)) void *orte_must(void *allocation);
/* Zeroed. */
__attribute__((returns_nonnull)) void *orte_new(size_t count, size_t size);
__attribute__((returns_nonnull)) char *orte_format(const char *format, ...) OPAL_PRINTF(1, 2);

/* Zeroed is empty. Once anything has been put, a zero byte follows `length`. */
struct orte_bytes {
    char *data;
    size_t length, capacity;
};

void orte_put(struct orte_bytes *bytes, const void *data, size_t length);
void orte_print(struct orte_bytes *bytes, const char *format, ...) OPAL_PRINTF(2, 3);
void orte_vprint(struct orte_bytes *bytes, const char *format, va_list arguments) OPAL_PRINTF(2, 0);
/* Ascending numbers, as in "0-3,7". */
void orte_print_ranges(struct orte_bytes *bytes, const uint32_t *numbers, size_t count);
void orte_drop_front(struct orte_bytes *bytes, size_t length);
void orte_bytes_free(struct orte_bytes *bytes);

void orte_put_number(struct orte_bytes *bytes, uint32_t number);
/* `text` may be NULL, which only orte_take_optional_text accepts. */
void orte_put_text(struct orte_bytes *bytes, const char *text);
void orte_put_texts(struct orte_bytes *bytes, char *const *texts);

/* After a read past the end or of a bad value, `damaged` stays set and reads give 0 or "". */
struct orte_reader {
    const char *at;
    size_t left;
    bool damaged;
};

void orte_take(struct orte_reader *reader, void *data, size_t length);
uint32_t orte_take_number(struct orte_reader *reader);
uint32_t orte_take_below(struct orte_reader *reader, size_t limit);
/* A number of items to come, of `least_size` bytes or more each. */
uint32_t orte_take_count(struct orte_reader *reader, size_t least_size);
/* These point into the reader's bytes. */
const char *orte_take_text(struct orte_reader *reader);
const char *orte_take_optional_text(struct orte_reader *reader);
/* Ends with NULL. The caller frees the array alone. */
char **orte_take_texts(struct orte_reader *reader);

/* Owns its strings. Zeroed is empty; once anything has been added, NULL follows the last. */
struct orte_words {
    char **words;
    size_t count;
};

/* Takes over `word`. */
void orte_words_add(struct orte_words *list, char *word);
void orte_words_free(struct orte_words *list);

#endif
