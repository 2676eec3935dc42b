/* A port's name, such as "weft:40123/10.0.0.1,127.0.0.1:" and 40 hexadecimal digits: where it
 * listens, its secret, and a check that shows a mistyped name at once. Pure functions. */
#ifndef OMPI_DYNAMIC_PORT_NAME_H
#define OMPI_DYNAMIC_PORT_NAME_H

#include "opal/net/contact.h"

enum {
    OMPI_PORT_NAME_SIZE = 256,
    OMPI_PORT_SECRET_BYTES = 16
}; /* MPICH's ABI has the least room */

struct ompi_port_secret {
    uint8_t bytes[OMPI_PORT_SECRET_BYTES];
};

/* `contact` is in its text form. Its last addresses are left out if they do not fit. */
void ompi_port_name_format(const char *contact, const struct ompi_port_secret *secret,
                           char name[OMPI_PORT_NAME_SIZE]);

/* `name` is unchecked. Blanks and line ends around it, as from a file, do not count. */
bool ompi_port_name_parse(const char *name, struct opal_contact *contact,
                          struct ompi_port_secret *secret);

#endif
