/* What the cases of test/rdma/traffic share. */
#ifndef TEST_RDMA_TRAFFIC_H
#define TEST_RDMA_TRAFFIC_H

#include "test/mpi/seeded.h"

enum { KIB = 1024, MIB = 1024 * KIB };

enum counter {
    CONNECTIONS,
    READS,
    WRITES,
    BOUNCES,
    REGISTRATIONS,
    RECONNECTIONS,
    IDLE_CLOSES,
    RINGS,
    COUNTERS
};

/* This rank's total since before MPI_Init. */
unsigned long long count_of(enum counter counter);

int own_rank(void);

/* Bytes that depend on the seed and on their place. `length` is a multiple of eight. */
void fill(void *buffer, size_t length, uint64_t seed);
bool is_filled(const void *buffer, size_t length, uint64_t seed);

/* Rank 0 sends its buffer as it is; rank 1 expects the seed's bytes in its own. */
void pass_over(void *buffer, size_t length, uint64_t seed);

/* memory.c; each takes two ranks. */
void reuses_registrations(void);
void follows_replaced_pages(void);
void survives_unmap_beside_transfer(void);
void survives_fork(void);
void forks_during_operations(void);
void evicts(void);

#endif
