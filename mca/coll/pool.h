/* The host's pool: one bounded segment from which the teams of a host take shared memory, whatever
 * BTLs are in use. The rules of coll.h hold.
 *
 * The first team that needs the pool makes it, and passes it on to each team that shares a member.
 * Teams that start apart make one each; where two pools meet, one wins and serves all later teams.
 * Once a team's members have the pool, nothing here makes a system call. */
#ifndef MCA_COLL_POOL_H
#define MCA_COLL_POOL_H

#include "mca/coll/coll.h"

/* For each rank of the host, the pool has this much for teams' blocks, and one region. Pages appear
 * on first touch. */
enum { COLL_POOL_BLOCK_BYTES = 2 << 20, COLL_POOL_REGION_SIZE = 4 << 20 };

/* This process's mapping of a pool. It lasts while we have a block or a region in it. */
struct coll_pool;

/* Memory that all members of a team share, for flags, lock words and counters. */
struct coll_pool_block {
    struct coll_pool *pool;
    void *base; /* aligned to OPAL_FALSE_SHARING; each member has it at an address of its own */
    int member; /* our rank in the team */
};

/* Collective, on a team of one host; it costs one small allreduce. The block starts with member 0's
 * `initial` bytes, and the rest is zero. All members alike get WEFT_ERR_LIMIT if the pool is full,
 * and WEFT_ERR_UNSUPPORTED if one of them cannot map it. */
OPAL_API weft_status coll_pool_allocate(struct pml_team *team, size_t size, const void *initial,
                                        size_t initial_size, struct coll_pool_block *block);

/* The same as steps of a schedule. */
struct coll_pool_request {
    size_t size;
    const void *initial;
    size_t initial_size;
    bool is_spare; /* the team can do without, so it leaves half of the pool to others */

    weft_status status; /* once the steps have run */
    struct coll_pool_block block;

    /* The rest is the pool's, and starts zeroed. */
    struct coll_pool *tried;
    size_t reserved;
    uint64_t vote[3];
    struct coll_spreading *spreading;
    bool has_spread;
};

OPAL_API void coll_plan_pool_request(struct coll_plan *plan, struct coll_pool_request *request);

/* Whether the steps have run or not. The block stays. Harmless to repeat. */
OPAL_API void coll_pool_end_request(struct coll_pool_request *request);

/* Local. The block returns to the pool when the last member has released it. Harmless after a
 * failed allocation. */
OPAL_API void coll_pool_release(struct coll_pool_block *block);

/* Local, before our own release. Does the same for each member that is known to have died. */
OPAL_API void coll_pool_release_for_the_dead(const struct coll_pool_block *block,
                                             const struct pml_team *team);

/* Local. Room for one process's bulk data, with any contents; NULL if all regions are taken. */
OPAL_API char *coll_pool_take_region(struct coll_pool *pool);
OPAL_API void coll_pool_return_region(struct coll_pool *pool, const char *region);

/* Processes name a place in the pool by its distance from here. */
OPAL_API char *coll_pool_base(const struct coll_pool *pool);

#endif
