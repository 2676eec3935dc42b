/* What the parts of --check share. Everything here needs the lock. */
#ifndef OMPI_OBSERVE_CHECK_H
#define OMPI_OBSERVE_CHECK_H

#include "mca/pml/observe.h"
#include "ompi/datatype/datatype.h"

/* signature.c */

/* A sequence of basic types. Two that are stored alike, as MPI_INT and MPI_INTEGER are, count as
 * one. It travels between ranks. */
struct ompi_signature {
    uint64_t bytes;
    uint32_t hash;    /* of 24 bits */
    uint32_t element; /* of 8 bits: the slot of the type of all its elements, or 0 for a mixture */
};

/* That of the first `bytes` packed bytes of a buffer of this type. */
struct ompi_signature ompi_signature_of(const struct ompi_datatype *type, size_t bytes);

/* MPI_BYTE and MPI_PACKED match any type. */
bool ompi_signatures_match(struct ompi_signature a, struct ompi_signature b);

/* As "3 MPI_INT". */
struct ompi_signature_text {
    char text[64];
};
struct ompi_signature_text ompi_signature_text(struct ompi_signature signature);

/* messages.c */

void ompi_check_forget_request(MPI_Request request); /* what an earlier one has left */
void ompi_check_start(MPI_Request request);
void ompi_check_match(const struct pml_event *event);
void ompi_check_forget_messages(void);

/* collective.c: waits for the checks of non-blocking calls. */
void ompi_check_finish_collectives(void);

/* leaks.c: reports the handles that were noted and are still there, and forgets all. */
void ompi_report_leaks(void);

#endif
