/* Unlike strtoul, this takes no sign or blank, and the text need not end in a zero. */
#ifndef OPAL_DECIMAL_H
#define OPAL_DECIMAL_H

#include "opal/base.h"

/* Moves past the digits at `*cursor`. False if there are none before `end`, or they exceed `max`.
 */
static inline bool opal_take_decimal(const char **cursor, const char *end, uint32_t max,
                                     uint32_t *number)
{
    uint64_t value = 0;
    const char *at = *cursor;
    for (; at < end && *at >= '0' && *at <= '9' && value <= max; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    if (at == *cursor || value > max)
        return false;
    *cursor = at;
    *number = (uint32_t)value;
    return true;
}

#endif
