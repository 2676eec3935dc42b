#include "ompi/dynamic/port_name.h"

#include <inttypes.h>
#include <stdio.h>

#include "opal/name.h"

static const char prefix[] = "weft:", digits[] = "0123456789abcdef";
/* An editor may put a byte order mark in front. */
static const char blanks[] = " \t\r\n\xef\xbb\xbf";

enum {
    PREFIX = sizeof prefix - 1,
    CHECK = 8,
    TAIL = 1 + 2 * OMPI_PORT_SECRET_BYTES + CHECK,
    CONTACT_MAX = OMPI_PORT_NAME_SIZE - 1 - PREFIX - TAIL
};

static void write_check(const char *text, size_t length, char check[CHECK + 1])
{
    snprintf(check, CHECK + 1, "%08" PRIx32, (uint32_t)opal_digest(text, length));
}

void ompi_port_name_format(const char *contact, const struct ompi_port_secret *secret,
                           char name[OMPI_PORT_NAME_SIZE])
{
    size_t length = strlen(contact);
    if (length > CONTACT_MAX)
        length = (size_t)((const char *)memrchr(contact, ',', CONTACT_MAX + 1) - contact);
    char *at = name + snprintf(name, OMPI_PORT_NAME_SIZE, "%s%.*s:", prefix, (int)length, contact);
    for (size_t i = 0; i < sizeof secret->bytes; i++) {
        *at++ = digits[secret->bytes[i] >> 4];
        *at++ = digits[secret->bytes[i] & 15];
    }
    write_check(name, (size_t)(at - name), at);
}

bool ompi_port_name_parse(const char *name, struct opal_contact *contact,
                          struct ompi_port_secret *secret)
{
    name += strspn(name, blanks);
    const size_t length = strcspn(name, blanks);
    if (name[length + strspn(name + length, blanks)] || length < PREFIX + TAIL ||
        length >= OMPI_PORT_NAME_SIZE || memcmp(name, prefix, PREFIX) != 0)
        return false;
    const char *hex = name + length - TAIL + 1;
    char check[CHECK + 1];
    write_check(name, length - CHECK, check);
    if (hex[-1] != ':' || strspn(hex, digits) != TAIL - 1 ||
        memcmp(check, name + length - CHECK, CHECK) != 0)
        return false;
    for (size_t i = 0; i < sizeof secret->bytes; i++)
        secret->bytes[i] = (uint8_t)((strchr(digits, hex[2 * i]) - digits) << 4 |
                                     (strchr(digits, hex[2 * i + 1]) - digits));
    return opal_contact_parse(name + PREFIX, length - PREFIX - TAIL, contact);
}
