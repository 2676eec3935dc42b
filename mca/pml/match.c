#include "mca/pml/match.h"

#include <stdlib.h>

enum { FIRST_SHIFT = 64 - 6 };

static bool make_buckets(struct pml_buckets *buckets, unsigned shift)
{
    buckets->shift = shift;
    buckets->lists = malloc(pml_bucket_count(buckets) * sizeof *buckets->lists);
    for (size_t i = 0; buckets->lists && i < pml_bucket_count(buckets); i++)
        opal_list_init(&buckets->lists[i]);
    return buckets->lists != NULL;
}

weft_status pml_matcher_init(struct pml_matcher *matcher)
{
    *matcher = (struct pml_matcher){0};
    opal_list_init(&matcher->masked);
    opal_list_init(&matcher->arrivals);
    return make_buckets(&matcher->exact, FIRST_SHIFT) &&
                   make_buckets(&matcher->unexpected, FIRST_SHIFT)
               ? WEFT_OK
               : WEFT_ERR_NO_MEMORY;
}

void pml_matcher_destroy(struct pml_matcher *matcher)
{
    opal_list_for_each (link, &matcher->arrivals)
        free(opal_container_of(link, struct pml_message, order));
    free(matcher->exact.lists);
    free(matcher->unexpected.lists);
}

typedef struct opal_list *bucket_finder(const struct pml_buckets *buckets, struct opal_list *link);

/* Equal keys share a bucket before and after, so their order holds. Without memory the chains just
 * get longer. */
static void grow(struct pml_buckets *buckets, bucket_finder *bucket_of)
{
    struct pml_buckets larger = {.count = buckets->count};
    if (!make_buckets(&larger, buckets->shift - 2))
        return;
    for (size_t i = 0; i < pml_bucket_count(buckets); i++)
        opal_list_for_each (link, &buckets->lists[i])
            opal_list_append(bucket_of(&larger, link), link);
    free(buckets->lists);
    *buckets = larger;
}

static struct opal_list *bucket_of_receive(const struct pml_buckets *buckets,
                                           struct opal_list *link)
{
    const struct pml_request *receive = opal_container_of(link, struct pml_request, link);
    return pml_bucket_of(buckets, receive->context, receive->word);
}

static struct opal_list *bucket_of_message(const struct pml_buckets *buckets,
                                           struct opal_list *link)
{
    const struct pml_message *message = opal_container_of(link, struct pml_message, bucket);
    return pml_bucket_of(buckets, message->context, message->word);
}

void pml_match_grow_exact(struct pml_matcher *matcher)
{
    grow(&matcher->exact, bucket_of_receive);
}

struct pml_request *pml_match_masked(const struct pml_matcher *matcher, uint32_t context,
                                     uint64_t word, struct pml_request *rival)
{
    opal_list_for_each (link, &matcher->masked) {
        struct pml_request *receive = opal_container_of(link, struct pml_request, link);
        if (rival && rival->sequence < receive->sequence)
            break;
        if (receive->context == context && ((receive->word ^ word) & receive->mask) == 0)
            return receive;
    }
    return rival;
}

void pml_match_keep(struct pml_matcher *matcher, struct pml_message *message)
{
    opal_list_append(&matcher->arrivals, &message->order);
    opal_list_append(pml_bucket_of(&matcher->unexpected, message->context, message->word),
                     &message->bucket);
    if (++matcher->unexpected.count > 2 * pml_bucket_count(&matcher->unexpected))
        grow(&matcher->unexpected, bucket_of_message);
}

void pml_match_drop(struct pml_matcher *matcher, struct pml_message *message)
{
    matcher->unexpected.count -= !opal_list_is_empty(&message->order);
    opal_list_remove(&message->order);
    opal_list_remove(&message->bucket);
}

struct pml_message *pml_match_message(const struct pml_matcher *matcher, uint32_t context,
                                      uint64_t word, uint64_t mask)
{
    const bool is_exact = mask == PML_EXACT;
    const struct opal_list *list =
        is_exact ? pml_bucket_of(&matcher->unexpected, context, word) : &matcher->arrivals;
    opal_list_for_each (link, list) {
        struct pml_message *message = is_exact ? opal_container_of(link, struct pml_message, bucket)
                                               : opal_container_of(link, struct pml_message, order);
        if (message->context == context && ((message->word ^ word) & mask) == 0)
            return message;
    }
    return NULL;
}

void pml_match_each_receive(const struct pml_matcher *matcher,
                            void (*visit)(struct pml_request *receive, void *argument),
                            void *argument)
{
    for (size_t i = 0; i < pml_bucket_count(&matcher->exact); i++)
        opal_list_for_each (link, &matcher->exact.lists[i])
            visit(opal_container_of(link, struct pml_request, link), argument);
    opal_list_for_each (link, &matcher->masked)
        visit(opal_container_of(link, struct pml_request, link), argument);
}
