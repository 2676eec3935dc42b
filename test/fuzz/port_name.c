/* Input: a port's name, as a program gives it to MPI_Comm_connect. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ompi/dynamic/port_name.h"
#include "opal/name.h"
#include "test/fuzz/fuzz.h"

static void parse(const char *text)
{
    struct opal_contact contact, again;
    struct ompi_port_secret secret, same;
    char contact_text[OPAL_CONTACT_TEXT_MAX], name[OMPI_PORT_NAME_SIZE];
    if (!ompi_port_name_parse(text, &contact, &secret))
        return;
    REQUIRE(contact.port > 0 && contact.count > 0);
    /* A host may have more addresses than a name has room for. */
    for (size_t i = contact.count; i < OPAL_CONTACT_ADDRESSES_MAX; i++)
        contact.addresses[contact.count++] = contact.addresses[0];
    opal_contact_format(&contact, contact_text);
    ompi_port_name_format(contact_text, &secret, name);
    REQUIRE(ompi_port_name_parse(name, &again, &same));
    REQUIRE(again.port == contact.port && memcmp(&same, &secret, sizeof secret) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *text = calloc(length + 9, 1);
    REQUIRE(text);
    opal_copy(text, bytes, length);
    parse(text);
    /* With the right check behind it, so that the fuzzer gets past that. */
    const size_t end = strlen(text);
    snprintf(text + end, 9, "%08" PRIx32, (uint32_t)opal_digest(text, end));
    parse(text);
    free(text);
    return 0;
}
