/* Who gets a message. Exact receives and unexpected messages are hashed on (context, word), masked
 * receives sit on one list, and the order of posting picks between the two. Engine only. */
#ifndef MCA_PML_MATCH_H
#define MCA_PML_MATCH_H

#include "mca/pml/pml.h"

#define PML_EXACT UINT64_MAX

/* A message that no receive has taken yet. */
struct pml_message {
    struct opal_list bucket, order; /* on neither once it has been claimed */
    uint64_t word;
    uint32_t context;
    bool is_offer; /* `data` is a struct pml_offer rather than the bytes */
    uint64_t sender;
    size_t length;
    size_t arrived;
    _Alignas(uint64_t) char data[];
};

struct pml_buckets {
    struct opal_list *lists;
    size_t count;
    unsigned shift; /* 64 less the bits of an index */
};

struct pml_matcher {
    struct pml_buckets exact, unexpected;
    struct opal_list masked, arrivals;
};

weft_status pml_matcher_init(struct pml_matcher *matcher);

/* Frees the unexpected messages. Harmless after a failed init. */
void pml_matcher_destroy(struct pml_matcher *matcher);

static inline size_t pml_bucket_count(const struct pml_buckets *buckets)
{
    return (size_t)1 << (64 - buckets->shift);
}

static inline struct opal_list *pml_bucket_of(const struct pml_buckets *buckets, uint32_t context,
                                              uint64_t word)
{
    return &buckets->lists[((word + ((uint64_t)context << 20)) * 0x9e3779b97f4a7c15U) >>
                           buckets->shift];
}

void pml_match_grow_exact(struct pml_matcher *matcher);

/* The receive has its context, word, mask and sequence. */
static inline void pml_match_post(struct pml_matcher *matcher, struct pml_request *receive)
{
    if (opal_unlikely(receive->mask != PML_EXACT)) {
        opal_list_append(&matcher->masked, &receive->link);
        return;
    }
    opal_list_append(pml_bucket_of(&matcher->exact, receive->context, receive->word),
                     &receive->link);
    if (opal_unlikely(++matcher->exact.count > 2 * pml_bucket_count(&matcher->exact)))
        pml_match_grow_exact(matcher);
}

static inline void pml_match_unpost(struct pml_matcher *matcher, struct pml_request *receive)
{
    opal_list_remove(&receive->link);
    matcher->exact.count -= receive->mask == PML_EXACT;
}

static inline bool pml_match_has_receives(const struct pml_matcher *matcher)
{
    return matcher->exact.count > 0 || !opal_list_is_empty(&matcher->masked);
}

/* The oldest masked receive that matches and was posted before `rival`, or else `rival`. */
struct pml_request *pml_match_masked(const struct pml_matcher *matcher, uint32_t context,
                                     uint64_t word, struct pml_request *rival);

/* The oldest posted receive that takes this message, still posted; or NULL. */
OPAL_INLINE struct pml_request *pml_match_receive(const struct pml_matcher *matcher,
                                                  uint32_t context, uint64_t word)
{
    struct pml_request *found = NULL;
    const struct opal_list *bucket = pml_bucket_of(&matcher->exact, context, word);
    for (struct opal_list *link = bucket->next; link != bucket; link = link->next) {
        struct pml_request *receive = opal_container_of(link, struct pml_request, link);
        if (opal_likely(receive->word == word && receive->context == context)) {
            found = receive;
            break;
        }
    }
    if (opal_unlikely(!opal_list_is_empty(&matcher->masked)))
        return pml_match_masked(matcher, context, word, found);
    return found;
}

void pml_match_keep(struct pml_matcher *matcher, struct pml_message *message);

/* Harmless on a claimed message. */
void pml_match_drop(struct pml_matcher *matcher, struct pml_message *message);

/* The oldest unexpected message that such a receive takes, still kept; or NULL. */
struct pml_message *pml_match_message(const struct pml_matcher *matcher, uint32_t context,
                                      uint64_t word, uint64_t mask);

/* Calls `visit` for each posted receive; it may unpost that one. */
void pml_match_each_receive(const struct pml_matcher *matcher,
                            void (*visit)(struct pml_request *receive, void *argument),
                            void *argument);

#endif
