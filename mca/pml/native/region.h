/* A region at its owner. Peers reach it in three ways, and a withdrawal shuts each without them:
 *
 *   records, which the owner serves (target.h)   every piece looks it up anew, or is diverted
 *   an adapter, for puts and gets                the BTL revokes its key
 *   a mapping of an allocated region (view.h)    the owner moves to other pages */
#ifndef MCA_PML_NATIVE_REGION_H
#define MCA_PML_NATIVE_REGION_H

#include <unistd.h>

#include "mca/pml/native/key.h"
#include "mca/pml/native/native.h"

struct native_region {
    char *base;
    struct native_key key;
    bool is_allocated;
    struct opal_list landings;
    struct btl_module *module; /* NULL if no adapter has it */
    struct btl_region *registration;
};

/* The page in front of an allocated region.
 *
 * A peer checks `is_open` before an access and again after it. The owner clears it, makes a barrier
 * on every CPU, and only then copies the contents. So an access that ends with the flag set is in
 * the copy, and any other goes to pages that the owner has left. */
struct native_header {
    atomic_bool is_open;
    atomic_bool was_mapped; /* set before a peer's first look at `is_open` */
    atomic_bool is_exposed; /* unlike `is_open`, it outlasts a withdrawal that fails */
    uint64_t bell;          /* the id of the owner's */
    struct native_key key;
};

static inline size_t native_header_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Gives the old value. An adapter's atomics would not be atomic against these, so none is used. */
OPAL_INLINE uint64_t native_apply(void *address, unsigned verb, uint64_t operand, uint64_t expected)
{
    _Atomic uint64_t *word = address;
    switch (verb - NATIVE_ATOMIC) {
    case WEFT_ATOMIC_ADD:
        return atomic_fetch_add(word, operand);
    case WEFT_ATOMIC_AND:
        return atomic_fetch_and(word, operand);
    case WEFT_ATOMIC_OR:
        return atomic_fetch_or(word, operand);
    case WEFT_ATOMIC_XOR:
        return atomic_fetch_xor(word, operand);
    case WEFT_ATOMIC_SWAP:
        return atomic_exchange(word, operand);
    default:
        atomic_compare_exchange_strong(word, &expected, operand);
        return expected;
    }
}

/* Withdraws them all. The BTLs are still open. */
void native_regions_destroy(weft_worker *worker);

#endif
