/* Accesses to another process's private memory, which the kernel copies from and to. The addresses
 * of a target's buffer are that process's. Needs the worker's lock. */
#ifndef MCA_OSC_RDMA_SINGLE_COPY_H
#define MCA_OSC_RDMA_SINGLE_COPY_H

#include "mca/osc/shared.h"

/* Before the calls below. False unless the process has that value at that address, and may be read
 * and written. */
bool rdma_single_copy_prepare(int pid, uint64_t address, uint64_t value);

/* Frees what all windows have shared, after the last. */
void rdma_single_copy_finish(void);

bool rdma_single_copy_read(int pid, uint64_t address, void *to, size_t length);

/* A put or a get. After a failure any part of it may have been done. */
bool rdma_single_copy_move(int pid, const struct osc_access *access);

/* Any other access. WEFT_ERR_UNSUPPORTED if the kernel refuses to go on after `*done` packed bytes,
 * and WEFT_ERR_NOT_FOUND if it stopped in the middle of a write. */
weft_status rdma_single_copy_accumulate(int pid, const struct osc_guards *guards, int member,
                                        const struct osc_access *access, size_t *done);

#endif
