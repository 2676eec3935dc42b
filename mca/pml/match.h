/* Who gets a message. Each channel of a team has a queue of its own, so a backlog on one costs the
 * others nothing. In a queue, exact receives and unexpected messages are hashed on the match word,
 * masked receives sit on a list, and the order of posting picks between the two. Engine only. */
#ifndef MCA_PML_MATCH_H
#define MCA_PML_MATCH_H

#include "mca/pml/pml.h"

#define PML_EXACT UINT64_MAX

/* A message that no receive has taken yet. */
struct pml_message {
    struct opal_list bucket, order; /* on neither once it has been claimed */
    struct pml_queue *queue;        /* NULL from then on */
    uint64_t word;
    bool is_offer; /* `data` describes the offer; the bytes are with the sender */
    uint32_t note; /* see pml_send_note */
    uint64_t sender;
    size_t length;
    size_t arrived;
    _Alignas(uint64_t) char data[];
};

enum { PML_FIRST_BUCKET_BITS = 2 };

struct pml_buckets {
    struct opal_list *lists;
    size_t count, limit; /* beyond the limit it grows */
    unsigned shift;      /* 64 less the bits of an index */
    struct opal_list first_lists[1 << PML_FIRST_BUCKET_BITS];
};

struct pml_queue {
    uint32_t context;
    struct pml_queue *chain; /* in the matcher's table */
    struct opal_list masked, arrivals;
    struct pml_buckets exact, unexpected;
    char padding[16]; /* to a power of two, which makes finding a channel a shift */
};

/* The queues of one team. They exist without it while they hold something: messages that came
 * before it was made, or what was left when it was destroyed. */
struct pml_queues {
    struct pml_queue channels[PML_CHANNELS];
    struct pml_team *team; /* or NULL */
    struct opal_list link;
};

/* Finds the queue for the context of a frame. */
struct pml_matcher {
    struct pml_queue **table;
    uint32_t mask;
    size_t count;
    struct opal_list all; /* of pml_queues */
};

weft_status pml_matcher_init(struct pml_matcher *matcher);

/* Frees the queues and the unexpected messages. Harmless after a failed init. */
void pml_matcher_destroy(struct pml_matcher *matcher);

/* NULL if there is none. */
OPAL_INLINE struct pml_queue *pml_queue_find(const struct pml_matcher *matcher, uint32_t context)
{
    struct pml_queue *queue = matcher->table[context & matcher->mask];
    while (opal_likely(queue) && opal_unlikely(queue->context != context))
        queue = queue->chain;
    return queue;
}

/* Finds or makes it, with those of the other channels. NULL without memory. */
struct pml_queue *pml_queue_get(struct pml_matcher *matcher, uint32_t context);

static inline struct pml_queues *pml_queues_of(struct pml_queue *queue)
{
    return (struct pml_queues *)(queue - queue->context % PML_CHANNELS);
}

/* Parts them from their team, and frees them if they are empty. */
void pml_queues_release(struct pml_matcher *matcher, struct pml_queues *queues);

static inline size_t pml_bucket_count(const struct pml_buckets *buckets)
{
    return (size_t)1 << (64 - buckets->shift);
}

static inline struct opal_list *pml_bucket_of(const struct pml_buckets *buckets, uint64_t word)
{
    return &buckets->lists[word * 0x9e3779b97f4a7c15U >> buckets->shift];
}

OPAL_API void pml_match_grow_exact(struct pml_queue *queue);

/* The receive has its word, mask and sequence. */
static inline void pml_match_post(struct pml_queue *queue, struct pml_request *receive)
{
    if (opal_unlikely(receive->mask != PML_EXACT)) {
        opal_list_append(&queue->masked, &receive->link);
        return;
    }
    opal_list_append(pml_bucket_of(&queue->exact, receive->word), &receive->link);
    if (opal_unlikely(++queue->exact.count > queue->exact.limit))
        pml_match_grow_exact(queue);
}

static inline void pml_match_unpost(struct pml_queue *queue, struct pml_request *receive)
{
    opal_list_remove(&receive->link);
    queue->exact.count -= receive->mask == PML_EXACT;
}

static inline void pml_match_unpost_exact(struct pml_queue *queue, struct pml_request *receive)
{
    opal_list_remove(&receive->link);
    queue->exact.count--;
}

static inline bool pml_match_has_receives(const struct pml_queue *queue)
{
    return queue->exact.count > 0 || !opal_list_is_empty(&queue->masked);
}

/* The oldest masked receive that matches and was posted before `rival`, or else `rival`. */
struct pml_request *pml_match_masked(const struct pml_queue *queue, uint64_t word,
                                     struct pml_request *rival);

/* The oldest exact receive for this word, or NULL. */
OPAL_INLINE struct pml_request *pml_match_exact(const struct pml_queue *queue, uint64_t word)
{
    const struct opal_list *bucket = pml_bucket_of(&queue->exact, word);
    for (struct opal_list *link = bucket->next; link != bucket; link = link->next) {
        struct pml_request *receive = opal_container_of(link, struct pml_request, link);
        if (opal_likely(receive->word == word))
            return receive;
    }
    return NULL;
}

/* The oldest posted receive that takes this message, still posted; or NULL. The first is for a
 * caller that has looked for the exact one. */
OPAL_INLINE struct pml_request *pml_match_oldest(const struct pml_queue *queue, uint64_t word,
                                                 struct pml_request *exact)
{
    return opal_likely(opal_list_is_empty(&queue->masked)) ? exact
                                                           : pml_match_masked(queue, word, exact);
}

static inline struct pml_request *pml_match_receive(const struct pml_queue *queue, uint64_t word)
{
    return pml_match_oldest(queue, word, pml_match_exact(queue, word));
}

void pml_match_keep(struct pml_queue *queue, struct pml_message *message);

/* Harmless on a claimed message. */
void pml_match_drop(struct pml_message *message);

/* The oldest unexpected message that such a receive takes, still kept; or NULL. */
struct pml_message *pml_match_message(const struct pml_queue *queue, uint64_t word, uint64_t mask);

/* Each calls `visit`, which may unpost or drop what it is given. */
typedef void pml_receive_visitor(struct pml_request *receive, void *argument);
typedef void pml_message_visitor(struct pml_message *message, void *argument);

void pml_queues_each_receive(struct pml_queues *queues, pml_receive_visitor *visit, void *argument);
void pml_match_each_receive(const struct pml_matcher *matcher, pml_receive_visitor *visit,
                            void *argument);
void pml_match_each_message(const struct pml_matcher *matcher, pml_message_visitor *visit,
                            void *argument);

#endif
