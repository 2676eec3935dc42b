/* Tells mpirun what a rank that seems stuck is waiting for. The answer comes from progress, so a
 * rank outside MPI stays silent. */
#include <ctype.h>
#include <stdarg.h>

#include "mca/pml/inquiry.h"
#include "mca/pml/peer.h"
#include "mca/pml/team_names.h"
#include "mca/pml/wait.h"
#include "mca/pml/watch.h"

enum { LINES_PER_KIND = 8 };

static struct opal_mutex listener_lock = OPAL_MUTEX_INIT;
static struct pml_engine *listener;
static pml_team_namer *namer;

struct answer {
    struct pml_engine *engine;
    char text[OPAL_MESSAGE_MAX];
    size_t length, lines;
};

static void note_inquiry(void)
{
    opal_lock(&listener_lock);
    if (listener) {
        atomic_store(&listener->is_asked, true);
        btl_alert_engine(&listener->owner);
    }
    opal_unlock(&listener_lock);
}

void pml_inquiry_listen(struct pml_engine *engine)
{
    opal_lock(&listener_lock);
    listener = engine;
    opal_unlock(&listener_lock);
    opal_job_on_inquiry(engine ? note_inquiry : NULL);
}

void pml_name_teams(pml_team_namer *function)
{
    namer = function;
}

OPAL_PRINTF(2, 3) static void say(struct answer *answer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(answer->text + answer->length, sizeof answer->text - answer->length, format,
              arguments);
    va_end(arguments);
    answer->length += strlen(answer->text + answer->length);
}

static bool has_room(struct answer *answer)
{
    if (++answer->lines == LINES_PER_KIND + 1)
        say(answer, "and more of the same kind\n");
    return answer->lines <= LINES_PER_KIND;
}

/* A name of the user's must not break the lines, or command the terminal. */
static void say_name(struct answer *answer, const char *name)
{
    say(answer, ", on \"");
    for (; *name; name++)
        say(answer, "%c", iscntrl((unsigned char)*name) ? '?' : *name);
    say(answer, "\"\n");
}

static void say_tag_and_team(struct answer *answer, uint32_t context, int tag)
{
    const enum pml_channel channel = context % PML_CHANNELS;
    if (channel == PML_CHANNEL_COLL)
        say(answer, ", in a collective");
    else if (channel == PML_CHANNEL_PARTITIONED)
        say(answer, ", partitioned");
    else if (channel == PML_CHANNEL_USER && tag == PML_ANY_TAG)
        say(answer, ", any tag");
    else if (channel == PML_CHANNEL_USER)
        say(answer, ", tag %d", tag);
    context -= channel;
    const char *name = namer ? namer(context) : "";
    if (context == PML_CONTEXT_WORLD || context == PML_CONTEXT_SELF)
        say(answer, ", on MPI_COMM_%s\n", context == PML_CONTEXT_WORLD ? "WORLD" : "SELF");
    else if (*name)
        say_name(answer, name);
    else
        say(answer, ", on %s %u\n", channel == PML_CHANNEL_WINDOW ? "window" : "communicator",
            (unsigned)(context / PML_CHANNELS));
}

/* The user knows nothing of the teams that collectives make, so this speaks of their wholes. */
static void say_source(struct answer *answer, int rank, uint32_t context, int tag)
{
    const uint32_t channel = context % PML_CHANNELS;
    const struct pml_team *team = pml_team_of(&answer->engine->worker, context);
    for (; team && team->whole; team = team->whole) {
        if (rank >= 0 && rank < team->size)
            rank = pml_group_find(team->whole->group, pml_group_member(team->group, rank));
        context = team->whole->context + channel;
    }
    if (rank == PML_ANY_SOURCE)
        say(answer, "any rank");
    else
        say(answer, "rank %d", rank);
    say_tag_and_team(answer, context, tag);
}

static void say_awaited(struct answer *answer, const struct pml_route *awaited)
{
    say(answer, "waiting for ");
    say_source(answer, awaited->rank, awaited->team->context + awaited->channel, awaited->tag);
}

static void say_calls(struct answer *answer)
{
    const struct pml_engine *engine = answer->engine;
    if (opal_list_is_empty(&engine->waiting_threads))
        say(answer, "in %s\n", engine->worker.lock.call ? engine->worker.lock.call : "an MPI call");
    opal_list_for_each (link, &engine->waiting_threads) {
        const struct pml_waiter *waiter = opal_container_of(link, struct pml_waiter, link);
        if (!has_room(answer))
            break;
        say(answer, "%sin %s\n", answer->lines > 1 ? "another thread is " : "",
            waiter->call ? waiter->call : "an MPI call");
        if (waiter->awaited)
            say_awaited(answer, waiter->awaited);
    }
}

static void say_watches(struct answer *answer)
{
    opal_list_for_each (link, &answer->engine->sources) {
        const struct pml_watch *watch =
            pml_watch_of(opal_container_of(link, struct pml_source, link));
        if (watch && watch->awaited.team && has_room(answer))
            say_awaited(answer, &watch->awaited);
    }
}

static void say_receive(struct pml_request *receive, void *argument)
{
    struct answer *answer = argument;
    const int source = receive->mask >> 32 ? pml_source_of(receive->word) : PML_ANY_SOURCE;
    /* A window always has such a receive posted, and nobody waits for it. */
    if (source == PML_ANY_SOURCE && receive->context % PML_CHANNELS == PML_CHANNEL_WINDOW)
        return;
    if (!has_room(answer))
        return;
    say(answer, "receive from ");
    say_source(answer, source, receive->context,
               (uint32_t)receive->mask ? pml_tag_of(receive->word) : PML_ANY_TAG);
}

static void say_sends(struct answer *answer, const struct pml_peer *peer,
                      const struct opal_list *list)
{
    opal_list_for_each (link, list) {
        const struct pml_request *send = opal_container_of(link, struct pml_request, link);
        if (!send->is_send || !has_room(answer))
            continue;
        say(answer, "send of %zu bytes to world rank %u", send->length,
            (unsigned)peer->proc.name.rank);
        say_tag_and_team(answer, send->context, pml_tag_of(send->word));
    }
}

static void say_message(struct pml_message *message, void *argument)
{
    struct answer *answer = argument;
    if (!has_room(answer))
        return;
    say(answer, "unmatched message of %zu bytes from ", message->length);
    say_source(answer, pml_source_of(message->word), message->queue->context,
               pml_tag_of(message->word));
}

void pml_inquiry_answer(struct pml_engine *engine)
{
    if (engine->owner.is_standing_in || !atomic_exchange(&engine->is_asked, false))
        return;
    pml_stall_answer(engine);
    struct answer answer = {.engine = engine};
    say_calls(&answer);
    answer.lines = 0;
    say_watches(&answer);
    pml_match_each_receive(&engine->matcher, say_receive, &answer);
    answer.lines = 0;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        say_sends(&answer, peer, &peer->waiting);
        say_sends(&answer, peer, &peer->backlog);
    }
    answer.lines = 0;
    pml_match_each_message(&engine->matcher, say_message, &answer);
    opal_job_answer_inquiry(answer.text);
}
