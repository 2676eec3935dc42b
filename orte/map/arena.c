#include "orte/map/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "orte/plan.h"

struct block {
    struct block *next;
    max_align_t data[];
};

static struct block *blocks;

void *orte_alloc(size_t count, size_t size)
{
    const bool fits = size == 0 || count <= (SIZE_MAX - sizeof(struct block)) / size;
    struct block *block = fits ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block) {
        opal_log("out of memory");
        exit(ORTE_EXIT_FAILURE);
    }
    block->next = blocks;
    blocks = block;
    return block->data;
}

char *orte_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    const size_t size = length < 0 ? SIZE_MAX : (size_t)length + 1;
    char *text = orte_alloc(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *orte_grow(void *array, size_t count, size_t size)
{
    /* It is full whenever the count is a power of two. */
    if (array && (count & (count - 1)) != 0)
        return array;
    void *larger = orte_alloc(2 * count + 2, size);
    return array ? memcpy(larger, array, count * size) : larger;
}

const void *orte_arena_mark(void)
{
    return blocks;
}

void orte_arena_release_to(const void *mark)
{
    while (blocks != mark) {
        struct block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void orte_strings_add(struct orte_strings *strings, char *item)
{
    strings->items = (char **)orte_grow((void *)strings->items, strings->count, sizeof(char *));
    strings->items[strings->count++] = item;
}

void orte_strings_add_all(struct orte_strings *strings, const struct orte_strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        orte_strings_add(strings, more->items[i]);
}

char **orte_strings_list(const struct orte_strings *strings)
{
    return strings->items ? strings->items : (char **)orte_alloc(1, sizeof(char *));
}
