#include "orte/daemon/bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/log.h"
#include "orte/plan.h"

void *orte_must(void *allocation)
{
    if (allocation)
        return allocation;
    opal_log("out of memory on %s", opal_hostname());
    _exit(ORTE_EXIT_FAILURE);
}

void *orte_new(size_t count, size_t size)
{
    return orte_must(calloc(opal_max(count, 1), size));
}

static char *room_for(struct orte_bytes *bytes, size_t length)
{
    if (!bytes->data || bytes->capacity - bytes->length <= length) {
        bytes->capacity = opal_max(2 * bytes->capacity, bytes->length + length + 64);
        bytes->data = orte_must(realloc(bytes->data, bytes->capacity));
    }
    return bytes->data + bytes->length;
}

void orte_put(struct orte_bytes *bytes, const void *data, size_t length)
{
    char *end = room_for(bytes, length);
    if (length > 0)
        memcpy(end, data, length);
    end[length] = '\0';
    bytes->length += length;
}

void orte_vprint(struct orte_bytes *bytes, const char *format, va_list arguments)
{
    char *text;
    const int length = vasprintf(&text, format, arguments);
    orte_put(bytes, orte_must(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

void orte_print(struct orte_bytes *bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    orte_vprint(bytes, format, arguments);
    va_end(arguments);
}

char *orte_format(const char *format, ...)
{
    struct orte_bytes text = {0};
    va_list arguments;
    va_start(arguments, format);
    orte_vprint(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

void orte_print_ranges(struct orte_bytes *bytes, const uint32_t *numbers, size_t count)
{
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        orte_print(bytes, "%s%u", first > 0 ? "," : "", numbers[first]);
        if (last > first)
            orte_print(bytes, "-%u", numbers[last]);
    }
}

void orte_drop_front(struct orte_bytes *bytes, size_t length)
{
    if (length == 0)
        return;
    bytes->length -= length;
    memmove(bytes->data, bytes->data + length, bytes->length + 1);
}

void orte_bytes_free(struct orte_bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct orte_bytes){0};
}

void orte_put_number(struct orte_bytes *bytes, uint32_t number)
{
    orte_put(bytes, &number, sizeof number);
}

void orte_put_text(struct orte_bytes *bytes, const char *text)
{
    const size_t size = text ? strlen(text) + 1 : 0;
    orte_put_number(bytes, (uint32_t)size);
    orte_put(bytes, text, size);
}

void orte_put_texts(struct orte_bytes *bytes, char *const *texts)
{
    uint32_t count = 0;
    while (texts[count])
        count++;
    orte_put_number(bytes, count);
    for (uint32_t i = 0; i < count; i++)
        orte_put_text(bytes, texts[i]);
}

static const char *skip(struct orte_reader *reader, size_t length)
{
    if (length > reader->left)
        reader->damaged = true;
    if (reader->damaged)
        return NULL;
    reader->at += length;
    reader->left -= length;
    return reader->at - length;
}

void orte_take(struct orte_reader *reader, void *data, size_t length)
{
    const char *start = skip(reader, length);
    if (start)
        memcpy(data, start, length);
    else
        memset(data, 0, length);
}

uint32_t orte_take_number(struct orte_reader *reader)
{
    uint32_t number;
    orte_take(reader, &number, sizeof number);
    return number;
}

uint32_t orte_take_below(struct orte_reader *reader, size_t limit)
{
    const uint32_t number = orte_take_number(reader);
    if (number < limit)
        return number;
    reader->damaged = true;
    return 0;
}

uint32_t orte_take_count(struct orte_reader *reader, size_t least_size)
{
    return orte_take_below(reader, reader->left / least_size + 1);
}

const char *orte_take_optional_text(struct orte_reader *reader)
{
    const uint32_t size = orte_take_number(reader);
    const char *text = size > 0 ? skip(reader, size) : NULL;
    if (!text || text[size - 1] == '\0')
        return text;
    reader->damaged = true;
    return NULL;
}

const char *orte_take_text(struct orte_reader *reader)
{
    const char *text = orte_take_optional_text(reader);
    if (text)
        return text;
    reader->damaged = true;
    return "";
}

char **orte_take_texts(struct orte_reader *reader)
{
    const uint32_t count = orte_take_count(reader, sizeof(uint32_t));
    char **texts = orte_new((size_t)count + 1, sizeof *texts);
    for (uint32_t i = 0; i < count; i++)
        texts[i] = (char *)orte_take_text(reader);
    return texts;
}

void orte_words_add(struct orte_words *list, char *word)
{
    list->words = orte_must(reallocarray(list->words, list->count + 2, sizeof *list->words));
    list->words[list->count++] = word;
    list->words[list->count] = NULL;
}

void orte_words_free(struct orte_words *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->words[i]);
    free(list->words);
    *list = (struct orte_words){0};
}
