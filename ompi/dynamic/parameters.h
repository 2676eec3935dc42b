/* Each member of a communicator or a window chooses its algorithms by its own parameters, so jobs
 * that differ in them would wait for each other's messages. Any thread. */
#ifndef OMPI_DYNAMIC_PARAMETERS_H
#define OMPI_DYNAMIC_PARAMETERS_H

#include <stdio.h>

#include "opal/log.h"

/* A line for each way in which they depart from the defaults. */
struct ompi_parameters {
    char text[4096];
};

void ompi_parameters_describe(struct ompi_parameters *parameters);

/* For children: a line NAME=VALUE for each that this process has from its environment, where a
 * script or the program may have put it without mpirun's knowledge. */
void ompi_parameters_print_variables(FILE *stream);

/* If not, `reason` names one difference. */
bool ompi_parameters_match(const struct ompi_parameters *ours, const struct ompi_parameters *theirs,
                           struct opal_reason *reason);

#endif
