#include "mca/pml/observe.h"

#include <stdlib.h>

#include "mca/pml/receive.h"
#include "mca/pml/send.h"

/* A note overtakes messages that wait at its sender, so it carries a digest of its own. */
struct note {
    struct opal_list link;
    uint64_t sender;
    uint32_t digest, value;
};

/* By their senders, oldest first. A process has one worker for MPI. */
static struct opal_list notes[64];

static struct opal_list *notes_of(const struct pml_peer *peer)
{
    return &notes[opal_name_hash(peer->proc.name) % opal_count_of(notes)];
}

static uint32_t digest_of(uint32_t context, uint64_t word, size_t length)
{
    const uint64_t facts[] = {context, word, length};
    return (uint32_t)opal_digest(facts, sizeof facts);
}

void pml_send_note(const struct pml_route *to, size_t length, uint32_t note)
{
    const struct pml_team *team = to->team;
    struct pml_peer *peer = pml_peer_of_target(team, to->rank);
    const uint64_t word = (uint64_t)team->rank << 32 | (uint32_t)to->tag;
    const uint64_t digest = digest_of(team->context + to->channel, word, length);
    if (pml_life_is_live(peer->life) && team->error == WEFT_OK)
        pml_send_control(peer, PML_NOTE, digest << 32 | note);
}

static void keep_note(const struct pml_peer *peer, uint64_t word)
{
    struct note *note = malloc(sizeof *note);
    if (!note)
        return;
    *note = (struct note){.sender = peer->id, .digest = word >> 32, .value = (uint32_t)word};
    opal_list_append(notes_of(peer), &note->link);
}

static uint32_t take_note(const struct pml_peer *peer, const struct pml_event *event)
{
    opal_list_for_each (link, notes_of(peer)) {
        struct note *note = opal_container_of(link, struct note, link);
        if (note->sender != peer->id ||
            note->digest != digest_of(event->context, event->word, event->length))
            continue;
        const uint32_t value = note->value;
        opal_list_remove(link);
        free(note);
        return value;
    }
    return 0;
}

static size_t length_of_message(struct btl_envelope envelope, const void *body)
{
    uint64_t length = 0;
    if (btl_kind(envelope) == PML_EAGER)
        return btl_length(envelope);
    opal_copy(&length, body, opal_min(btl_length(envelope), sizeof length));
    return length;
}

static bool on_observed_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope,
                              const void *body)
{
    const struct pml_peer *peer = pml_peer_of(endpoint);
    struct pml_engine *engine = peer->engine;
    const unsigned kind = btl_kind(envelope);
    if (kind == PML_NOTE)
        keep_note(peer, envelope.word);
    if ((kind != PML_EAGER && kind != PML_FIRST && kind != PML_OFFER) ||
        envelope.context % PML_CHANNELS != PML_CHANNEL_USER || !pml_life_is_live(peer->life))
        return pml_on_frame(endpoint, envelope, body);

    const struct pml_queue *queue = pml_queue_find(&engine->matcher, envelope.context);
    const struct pml_request *receive = queue ? pml_match_receive(queue, envelope.word) : NULL;
    const size_t kept_before = queue ? queue->unexpected.count : 0;
    struct pml_event event = {.type = receive ? PML_EVENT_MATCHED : PML_EVENT_KEPT,
                              .context = envelope.context,
                              .word = envelope.word,
                              .length = length_of_message(envelope, body),
                              .buffer = receive ? &receive->buffer : NULL};
    event.note = take_note(peer, &event);
    engine->observer(&event);
    const bool wants_more = pml_on_frame(endpoint, envelope, body);
    queue = pml_queue_find(&engine->matcher, envelope.context);
    if (queue && queue->unexpected.count > kept_before)
        opal_container_of(queue->arrivals.prev, struct pml_message, order)->note = event.note;
    return wants_more;
}

void pml_observe_taking(struct pml_engine *engine, const struct pml_request *receive,
                        const struct pml_message *message)
{
    if (receive->context % PML_CHANNELS != PML_CHANNEL_USER)
        return;
    engine->observer(
        &(struct pml_event){.type = PML_EVENT_TAKEN,
                            .context = receive->context,
                            .word = message->word,
                            .length = message->length,
                            .note = message->note,
                            .buffer = &receive->buffer,
                            .queue_length = message->queue ? message->queue->unexpected.count : 0});
}

void pml_observe(struct pml_worker *worker, pml_observer *observer, bool sees_arrivals)
{
    struct pml_engine *engine = pml_engine_of(worker);
    engine->observer = observer;
    engine->owner.up.deliver = observer && sees_arrivals ? on_observed_frame : pml_on_frame;
    for (struct opal_list *list = notes; list < notes + opal_count_of(notes); list++) {
        if (!list->next)
            opal_list_init(list);
        for (struct opal_list *link; !observer && (link = opal_list_pop(list));)
            free(opal_container_of(link, struct note, link));
    }
}

/* Counting */

struct census {
    unsigned *counts;
    int size;
};

static struct census begin_census(const struct pml_team *team, unsigned counts[])
{
    memset(counts, 0, (size_t)team->targets->size * sizeof *counts);
    return (struct census){counts, team->targets->size};
}

static void count_source(const struct census *census, uint64_t word)
{
    if ((unsigned)pml_source_of(word) < (unsigned)census->size)
        census->counts[pml_source_of(word)]++;
}

static void count_receive(struct pml_request *receive, void *census)
{
    if (receive->context % PML_CHANNELS == PML_CHANNEL_USER)
        count_source(census, receive->word);
}

void pml_count_posted(const struct pml_team *team, unsigned counts[])
{
    struct census census = begin_census(team, counts);
    pml_queues_each_receive(team->queues, count_receive, &census);
}

void pml_count_kept(const struct pml_team *team, unsigned counts[])
{
    const struct census census = begin_census(team, counts);
    opal_list_for_each (link, &team->queues->channels[PML_CHANNEL_USER].arrivals)
        count_source(&census, opal_container_of(link, struct pml_message, order)->word);
}

void pml_count_connections(const struct pml_team *team, unsigned counts[])
{
    for (int rank = 0; rank < team->targets->size; rank++) {
        const struct pml_peer *peer =
            pml_peer_find(pml_engine_of(team->worker), pml_group_member(team->targets, rank));
        counts[rank] = peer && peer->endpoint;
    }
}
