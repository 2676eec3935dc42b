/* Tells mpirun what a rank that seems stuck is waiting for. */
#ifndef MCA_PML_INQUIRY_H
#define MCA_PML_INQUIRY_H

#include "mca/pml/engine.h"

void pml_inquiry_listen(struct pml_engine *engine);
void pml_inquiry_answer(struct pml_engine *engine);

#endif
