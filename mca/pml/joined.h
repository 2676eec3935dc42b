/* The other worlds that MPI's worker has joined. No launcher gives their addresses: the processes
 * send them to each other, and they are kept here while anything holds their world, as every team
 * with a member of it does. A peer is still made only at its first message.
 *
 * When the last hold goes, the peers are told that we may exit, and their deaths no longer count.
 * Their connections stay, for the next time, until one side does exit. Every call needs the lock.
 */
#ifndef MCA_PML_JOINED_H
#define MCA_PML_JOINED_H

#include "mca/pml/address.h"
#include "mca/pml/pml.h"

/* What a process tells one of another world. Only the first `size` bytes travel. It is a secret. */
struct pml_contact {
    uint32_t size;
    char host[68];
    uint8_t address[PML_ADDRESS_MAX];
};

/* Seconds until a process that does not answer counts as unreachable. */
OPAL_API double pml_connect_timeout(void);

/* First opens the BTLs that peers so far apart need, unless they are open. */
OPAL_API void pml_describe_self(struct pml_worker *worker, enum mca_reach reach,
                                struct pml_contact *contact);

/* Takes note of a contact, which is unchecked, and holds its world once. */
OPAL_API weft_status pml_join(struct pml_worker *worker, const struct pml_contact *contact,
                              struct opal_name *id);

/* The own world is never held or released. */
void pml_hold_worlds(struct pml_worker *worker, const struct pml_group *group);
void pml_release_worlds(struct pml_worker *worker, const struct pml_group *group);
OPAL_API void pml_release_world(struct pml_worker *worker, uint64_t world);
OPAL_API bool pml_is_released(struct pml_worker *worker, uint64_t world);

/* Whether a process of any world is on this host. All who hold it and us agree. */
OPAL_API bool pml_is_local(struct pml_worker *worker, struct opal_name id);

/* Waits until our exit would harm no process of a released world. */
OPAL_API void pml_flush_released(struct pml_worker *worker);

/* The rest is the engine's own. */

struct pml_engine;

/* NULL if there is none. Its `address` is no longer than `size` says. */
const struct pml_contact *pml_joined_contact(struct pml_engine *engine, struct opal_name id);

/* Stores the first `room` of the worlds that are held, and gives how many there are. */
size_t pml_joined_worlds(const struct pml_engine *engine, uint64_t worlds[], size_t room);
void pml_joined_destroy(struct pml_engine *engine);

static inline size_t pml_contact_address_length(const struct pml_contact *contact)
{
    return contact->size - offsetof(struct pml_contact, address);
}

#endif
