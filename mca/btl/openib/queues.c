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
    const bool is_shared = take(cursor, "SXsx");
    if (!is_shared && !take(cursor, "Pp"))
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
    const uint32_t low = count > 2 ? numbers[2] : numbers[1] / 2;
    const uint32_t window = count > 3 ? numbers[3] : low / (is_shared ? 4 : 2);
    *entry = (struct openib_queue){is_shared, numbers[0], numbers[1], window};
    return NULL;
}

/* The first of two entries of one size stands. */
static void insert(struct openib_queues *queues, struct openib_queue entry)
{
    unsigned place = 0;
    while (place < queues->count && queues->all[place].size < entry.size)
        place++;
    if (place < queues->count && queues->all[place].size == entry.size)
        return;
    if (queues->count == OPENIB_QUEUES_MAX) {
        if (place == OPENIB_QUEUES_MAX - 1)
            return;
        if (place == OPENIB_QUEUES_MAX)
            place--;
        else
            queues->all[OPENIB_QUEUES_MAX - 2] = queues->all[OPENIB_QUEUES_MAX - 1];
        queues->count--;
    }
    memmove(&queues->all[place + 1], &queues->all[place], (queues->count++ - place) * sizeof entry);
    queues->all[place] = entry;
}

weft_status openib_queues_parse(const char *text, size_t length, struct openib_queues *queues,
                                struct opal_reason *reason)
{
    struct cursor cursor = {text, text + length};
    struct openib_queues found = {0};
    size_t position = 0;
    do {
        struct openib_queue entry;
        const char *fault = take_entry(&cursor, &entry);
        position++;
        if (fault)
            return opal_fail(reason, WEFT_ERR_INVALID,
                             "queue %zu %s; write P,SIZE,COUNT or S,SIZE,COUNT for each, such as "
                             "P,224,32:S,12288,512",
                             position, fault);
        insert(&found, entry);
    } while (take(&cursor, ":"));
    struct openib_queue *largest = &found.all[found.count - 1];
    largest->size = (uint32_t)opal_max(largest->size, OPENIB_FRAME_MIN);
    *queues = found;
    return WEFT_OK;
}
