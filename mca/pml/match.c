#include "mca/pml/match.h"

#include <stdlib.h>

enum { FIRST_TABLE_SIZE = 64 };

static void init_buckets(struct pml_buckets *buckets, struct opal_list *lists, unsigned shift)
{
    buckets->lists = lists;
    buckets->shift = shift;
    buckets->limit = 2 * pml_bucket_count(buckets);
    for (size_t i = 0; i < pml_bucket_count(buckets); i++)
        opal_list_init(&lists[i]);
}

static void free_lists(struct pml_buckets *buckets, struct opal_list *lists)
{
    if (lists != buckets->first_lists)
        free(lists);
}

static void free_queues(struct pml_queues *queues)
{
    for (struct pml_queue *queue = queues->channels; queue < queues->channels + PML_CHANNELS;
         queue++) {
        opal_list_for_each (link, &queue->arrivals)
            free(opal_container_of(link, struct pml_message, order));
        free_lists(&queue->exact, queue->exact.lists);
        free_lists(&queue->unexpected, queue->unexpected.lists);
    }
    free(queues);
}

weft_status pml_matcher_init(struct pml_matcher *matcher)
{
    *matcher = (struct pml_matcher){.table = calloc(FIRST_TABLE_SIZE, sizeof(struct pml_queue *)),
                                    .mask = FIRST_TABLE_SIZE - 1};
    opal_list_init(&matcher->all);
    return matcher->table ? WEFT_OK : WEFT_ERR_NO_MEMORY;
}

void pml_matcher_destroy(struct pml_matcher *matcher)
{
    opal_list_for_each (link, &matcher->all)
        free_queues(opal_container_of(link, struct pml_queues, link));
    free(matcher->table);
}

/* At the end of its chain, so that the oldest teams, MPI_COMM_WORLD above all, are found first. */
static void enter(struct pml_matcher *matcher, struct pml_queues *queues)
{
    for (struct pml_queue *queue = queues->channels; queue < queues->channels + PML_CHANNELS;
         queue++) {
        struct pml_queue **slot = &matcher->table[queue->context & matcher->mask];
        while (*slot)
            slot = &(*slot)->chain;
        queue->chain = NULL;
        *slot = queue;
    }
}

/* Without memory the chains just get longer. */
static void grow_table(struct pml_matcher *matcher)
{
    const size_t size = 2 * ((size_t)matcher->mask + 1);
    struct pml_queue **table = calloc(size, sizeof(struct pml_queue *));
    if (!table)
        return;
    free(matcher->table);
    matcher->table = table;
    matcher->mask = (uint32_t)(size - 1);
    opal_list_for_each (link, &matcher->all)
        enter(matcher, opal_container_of(link, struct pml_queues, link));
}

struct pml_queue *pml_queue_get(struct pml_matcher *matcher, uint32_t context)
{
    struct pml_queue *found = pml_queue_find(matcher, context);
    if (found)
        return found;
    struct pml_queues *queues = malloc(sizeof *queues);
    if (!queues)
        return NULL;
    for (uint32_t channel = 0; channel < PML_CHANNELS; channel++) {
        struct pml_queue *queue = &queues->channels[channel];
        queue->context = context - context % PML_CHANNELS + channel;
        queue->exact.count = queue->unexpected.count = 0;
        opal_list_init(&queue->masked);
        opal_list_init(&queue->arrivals);
        init_buckets(&queue->exact, queue->exact.first_lists, 64 - PML_FIRST_BUCKET_BITS);
        init_buckets(&queue->unexpected, queue->unexpected.first_lists, 64 - PML_FIRST_BUCKET_BITS);
    }
    queues->team = NULL;
    matcher->count += PML_CHANNELS;
    if (2 * matcher->count > matcher->mask)
        grow_table(matcher);
    enter(matcher, queues);
    opal_list_append(&matcher->all, &queues->link);
    return &queues->channels[context % PML_CHANNELS];
}

void pml_queues_release(struct pml_matcher *matcher, struct pml_queues *queues)
{
    const struct pml_queue *end = queues->channels + PML_CHANNELS;
    queues->team = NULL;
    for (const struct pml_queue *queue = queues->channels; queue < end; queue++)
        if (pml_match_has_receives(queue) || queue->unexpected.count > 0)
            return;
    for (const struct pml_queue *queue = queues->channels; queue < end; queue++) {
        struct pml_queue **slot = &matcher->table[queue->context & matcher->mask];
        while (*slot != queue)
            slot = &(*slot)->chain;
        *slot = queue->chain;
    }
    matcher->count -= PML_CHANNELS;
    opal_list_remove(&queues->link);
    free_queues(queues);
}

typedef uint64_t word_finder(struct opal_list *link);

/* Equal words share a bucket before and after, so their order holds. Without memory the chains just
 * get longer. */
static void grow(struct pml_buckets *buckets, word_finder *word_of)
{
    struct opal_list *old = buckets->lists;
    const size_t old_count = pml_bucket_count(buckets);
    struct opal_list *lists = malloc(4 * old_count * sizeof *lists);
    if (!lists)
        return;
    init_buckets(buckets, lists, buckets->shift - 2);
    for (size_t i = 0; i < old_count; i++)
        opal_list_for_each (link, &old[i])
            opal_list_append(pml_bucket_of(buckets, word_of(link)), link);
    free_lists(buckets, old);
}

static uint64_t word_of_receive(struct opal_list *link)
{
    return opal_container_of(link, struct pml_request, link)->word;
}

static uint64_t word_of_message(struct opal_list *link)
{
    return opal_container_of(link, struct pml_message, bucket)->word;
}

void pml_match_grow_exact(struct pml_queue *queue)
{
    grow(&queue->exact, word_of_receive);
}

struct pml_request *pml_match_masked(const struct pml_queue *queue, uint64_t word,
                                     struct pml_request *rival)
{
    opal_list_for_each (link, &queue->masked) {
        struct pml_request *receive = opal_container_of(link, struct pml_request, link);
        if (rival && rival->sequence < receive->sequence)
            break;
        if (((receive->word ^ word) & receive->mask) == 0)
            return receive;
    }
    return rival;
}

void pml_match_keep(struct pml_queue *queue, struct pml_message *message)
{
    message->queue = queue;
    opal_list_append(&queue->arrivals, &message->order);
    opal_list_append(pml_bucket_of(&queue->unexpected, message->word), &message->bucket);
    if (++queue->unexpected.count > queue->unexpected.limit)
        grow(&queue->unexpected, word_of_message);
}

void pml_match_drop(struct pml_message *message)
{
    if (!message->queue)
        return;
    message->queue->unexpected.count--;
    message->queue = NULL;
    opal_list_remove(&message->order);
    opal_list_remove(&message->bucket);
}

struct pml_message *pml_match_message(const struct pml_queue *queue, uint64_t word, uint64_t mask)
{
    const bool is_exact = mask == PML_EXACT;
    const struct opal_list *list =
        is_exact ? pml_bucket_of(&queue->unexpected, word) : &queue->arrivals;
    opal_list_for_each (link, list) {
        struct pml_message *message = is_exact ? opal_container_of(link, struct pml_message, bucket)
                                               : opal_container_of(link, struct pml_message, order);
        if (((message->word ^ word) & mask) == 0)
            return message;
    }
    return NULL;
}

void pml_queues_each_receive(struct pml_queues *queues, pml_receive_visitor *visit, void *argument)
{
    for (struct pml_queue *queue = queues->channels; queue < queues->channels + PML_CHANNELS;
         queue++) {
        for (size_t i = 0; i < pml_bucket_count(&queue->exact); i++)
            opal_list_for_each (link, &queue->exact.lists[i])
                visit(opal_container_of(link, struct pml_request, link), argument);
        opal_list_for_each (link, &queue->masked)
            visit(opal_container_of(link, struct pml_request, link), argument);
    }
}

void pml_match_each_receive(const struct pml_matcher *matcher, pml_receive_visitor *visit,
                            void *argument)
{
    opal_list_for_each (link, &matcher->all)
        pml_queues_each_receive(opal_container_of(link, struct pml_queues, link), visit, argument);
}

void pml_match_each_message(const struct pml_matcher *matcher, pml_message_visitor *visit,
                            void *argument)
{
    opal_list_for_each (owner, &matcher->all) {
        const struct pml_queues *queues = opal_container_of(owner, struct pml_queues, link);
        for (size_t channel = 0; channel < PML_CHANNELS; channel++)
            opal_list_for_each (link, &queues->channels[channel].arrivals)
                visit(opal_container_of(link, struct pml_message, order), argument);
    }
}
