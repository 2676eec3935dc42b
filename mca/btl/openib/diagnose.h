/* What weft_info --check says about RDMA. */
#ifndef MCA_BTL_OPENIB_DIAGNOSE_H
#define MCA_BTL_OPENIB_DIAGNOSE_H

#include <stdio.h>

void openib_diagnose(FILE *out);

#endif
