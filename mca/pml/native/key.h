/* What a weft_key holds, and what it permits. Pure functions. */
#ifndef MCA_PML_NATIVE_KEY_H
#define MCA_PML_NATIVE_KEY_H

#include "mca/btl/btl.h"
#include "weft.h"

/* It has all that a peer needs, so that a first access takes no call by the owner either. */
struct native_key {
    uint64_t region; /* the owner's handle */
    uint64_t secret; /* random, since handles can be guessed */
    uint64_t owner;  /* see native_owner_of */
    uint64_t address, length;
    uint64_t device, inode; /* of an allocated region's file */
    int32_t pid, fd;        /* where that is open; `pid` is 0 if there is no file */
    struct btl_key adapter;
    uint32_t btl; /* whose key that is, by native_btl_of; 0 if there is none */
    uint32_t flags;
    uint64_t check;
};
_Static_assert(sizeof(struct native_key) == sizeof(weft_key), "wire format");

static inline uint64_t native_owner_of(struct opal_name name)
{
    return name.world + name.rank;
}

static inline uint32_t native_btl_of(const struct btl_module *module)
{
    uint32_t hash = 0;
    for (const char *letter = module->component->name; *letter; letter++)
        hash = hash * 131 + (uint8_t)*letter;
    return hash | 1U << 31;
}

/* Against damage, not forgery. Each step is one-to-one, so any change within one word shows. */
static inline uint64_t native_key_check(const struct native_key *key)
{
    uint64_t words[offsetof(struct native_key, check) / sizeof(uint64_t)];
    uint64_t check = 1; /* the version of this format */
    memcpy(words, key, sizeof words);
    for (size_t i = 0; i < opal_count_of(words); i++) {
        check = (check ^ words[i]) * 0x9e3779b97f4a7c15U;
        check ^= check >> 29;
    }
    return check;
}

/* What an access does. The atomics follow in the order of weft_atomic_op. */
enum native_verb {
    NATIVE_PUT,
    NATIVE_GET,
    NATIVE_ATOMIC,
    NATIVE_VERBS = NATIVE_ATOMIC + WEFT_ATOMIC_COMPARE_SWAP + 1
};

OPAL_INLINE weft_status native_key_permits(const struct native_key *key, unsigned verb,
                                           uint64_t offset, uint64_t length)
{
    if (opal_unlikely(offset > key->length || length > key->length - offset ||
                      (verb != NATIVE_GET && (key->flags & WEFT_READ_ONLY))))
        return WEFT_ERR_DENIED;
    if (opal_unlikely(verb >= NATIVE_ATOMIC && (key->address + offset) % sizeof(uint64_t) != 0))
        return WEFT_ERR_INVALID;
    return WEFT_OK;
}

#endif
