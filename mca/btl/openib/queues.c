#include "mca/btl/openib/queues.h"

#include <ctype.h>
#include <string.h>

#include "opal/decimal.h"

enum { NUMBERS_MAX = 6, NUMBER_MAX = 1 << 30 };

struct cursor {
    const char *at, *end;
};

static void skip_spaces(struct cursor *cursor)
{
    while (cursor->at < cursor->end && isspace((unsigned char)*cursor->at))
        cursor->at++;
}

/* Steps over one of `choices`, and the spaces around it. */
static bool take(struct cursor *cursor, const char *choices)
{
    skip_spaces(cursor);
    if (cursor->at == cursor->end || *cursor->at == '\0' || !strchr(choices, *cursor->at))
        return false;
    cursor->at++;
    skip_spaces(cursor);
    return true;
}

/* NULL, or what is wrong with the entry. */
static const char *take_entry(struct cursor *cursor, struct openib_queue *entry)
{
    if (!take(cursor, "PSXpsx"))
        return "does not start with P, S or X";
    uint32_t numbers[NUMBERS_MAX];
    size_t count = 0;
    while (take(cursor, ",")) {
        if (count == NUMBERS_MAX)
            return "has more than six numbers";
        if (!opal_take_decimal(&cursor->at, cursor->end, NUMBER_MAX, &numbers[count++]))
            return "has a field that is not a whole number below 2^30";
    }
    skip_spaces(cursor);
    if (cursor->at < cursor->end && *cursor->at != ':')
        return "has stray characters";
    if (count < 2)
        return "lacks a size or a count";
    if (numbers[0] == 0 || numbers[0] > OPENIB_FRAME_MAX)
        return "has a size outside 1 to 1048576";
    if (numbers[1] == 0 || numbers[1] > OPENIB_RECEIVES_MAX)
        return "has a count outside 1 to 1048576";
    *entry = (struct openib_queue){numbers[0], numbers[1]};
    return NULL;
}

weft_status openib_queues_parse(const char *text, size_t length, struct openib_queue *queue,
                                struct opal_reason *reason)
{
    struct cursor cursor = {text, text + length};
    struct openib_queue largest = {0};
    size_t position = 0;
    do {
        struct openib_queue entry;
        const char *fault = take_entry(&cursor, &entry);
        position++;
        if (fault)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "queue %zu %s; write S,SIZE,COUNT, such as S,12288,512", position,
                             fault);
        if (entry.size > largest.size)
            largest = entry;
    } while (take(&cursor, ":"));
    queue->size = (uint32_t)opal_max(largest.size, OPENIB_FRAME_MIN);
    queue->count = (uint32_t)opal_max(largest.count, OPENIB_RECEIVES_MIN);
    return WEFT_OK;
}
