#include "opal/pmi/text.h"

#include "opal/decimal.h"

const char *opal_pmi_field(const char *line, const char *name, size_t *length)
{
    const size_t name_length = strlen(name);
    for (const char *at = line; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        if (strncmp(at, name, name_length) == 0 && at[name_length] == '=') {
            *length = strcspn(at + name_length + 1, " ");
            return at + name_length + 1;
        }
    }
    return NULL;
}

bool opal_pmi_field_is(const char *line, const char *name, const char *value)
{
    size_t length;
    const char *found = opal_pmi_field(line, name, &length);
    return found && length == strlen(value) && memcmp(found, value, length) == 0;
}

bool opal_pmi_number(const char *line, const char *name, uint32_t *number)
{
    size_t length;
    const char *at = opal_pmi_field(line, name, &length);
    return at && strspn(at, "0123456789") == length &&
           opal_take_decimal(&at, at + length, INT32_MAX, number);
}

/* Goes through the hosts of a mapping, in the order of their ranks, without end. */
struct walk {
    const char *start, *at, *end;
    uint32_t host, hosts_left, ranks_each;
};

static bool take(struct walk *walk, char character)
{
    if (*walk->at != character)
        return false;
    walk->at++;
    return true;
}

static bool take_number(struct walk *walk, uint32_t *number, char follower)
{
    return opal_take_decimal(&walk->at, walk->end, INT32_MAX, number) && take(walk, follower);
}

static bool next_host(struct walk *walk)
{
    if (walk->hosts_left > 1) {
        walk->hosts_left--;
        walk->host++;
        return true;
    }
    if (*walk->at == ')')
        walk->at = walk->start;
    return take(walk, ',') && take(walk, '(') && take_number(walk, &walk->host, ',') &&
           take_number(walk, &walk->hosts_left, ',') && take_number(walk, &walk->ranks_each, ')') &&
           walk->hosts_left > 0 && walk->ranks_each > 0;
}

weft_status opal_pmi_read_mapping(const char *mapping, uint32_t rank, struct opal_world *world)
{
    static const char head[] = "(vector";
    const char *end = mapping + strlen(mapping);
    /* A launcher may have cut a long one short. */
    if (strncmp(mapping, head, strlen(head)) != 0 || strcmp(end - 2, "))") != 0)
        return WEFT_ERR_PROTOCOL;
    const struct walk fresh = {
        .start = mapping + strlen(head), .at = mapping + strlen(head), .end = end};
    struct walk own = fresh, walk = fresh;
    for (uint64_t first = 0; first <= rank; first += own.ranks_each)
        if (!next_host(&own))
            return WEFT_ERR_PROTOCOL;
    for (uint64_t first = 0; first < world->size; first += walk.ranks_each) {
        if (!next_host(&walk))
            return WEFT_ERR_PROTOCOL;
        const size_t count =
            walk.host == own.host ? opal_min(walk.ranks_each, world->size - first) : 0;
        for (size_t i = 0; i < count; i++)
            if (opal_world_append_local(world, (uint32_t)(first + i)) != WEFT_OK)
                return WEFT_ERR_NO_MEMORY;
    }
    return WEFT_OK;
}
