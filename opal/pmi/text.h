/* Reading what a PMI launcher writes. Pure functions. */
#ifndef OPAL_PMI_TEXT_H
#define OPAL_PMI_TEXT_H

#include "opal/job/launcher.h"

/* A line is like "cmd=get_result rc=0 value=abc". Returns where the value of the field `name`
 * starts, or NULL. It ends at a space, and has `*length` characters. */
const char *opal_pmi_field(const char *line, const char *name, size_t *length);
bool opal_pmi_field_is(const char *line, const char *name, const char *value);

/* Leaves `*number` alone unless the field is there, and is a number from 0 up. */
bool opal_pmi_number(const char *line, const char *name, uint32_t *number);

/* Adds the ranks on the host of `rank` to `world`, whose size is set. In a mapping such as
 * "(vector,(0,2,4),(2,1,3))", each triple has a first host, a number of hosts and the ranks on
 * each. The list repeats until every rank has a host. WEFT_ERR_PROTOCOL for anything else. */
weft_status opal_pmi_read_mapping(const char *mapping, uint32_t rank, struct opal_world *world);

#endif
