/* Tells mpirun what a rank that seems stuck is waiting for. The answer comes from progress, so a
 * rank outside MPI stays silent. */
#include <stdarg.h>

#include "mca/pml/engine.h"

enum { LINES_PER_KIND = 8 };

static struct opal_mutex listener_lock = OPAL_MUTEX_INIT;
static struct pml_engine *listener;

struct answer {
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

static void say_tag_and_team(struct answer *answer, uint32_t context, uint64_t word, uint64_t mask)
{
    if (context % PML_LANES != PML_LANE_USER)
        say(answer, context % PML_LANES == PML_LANE_COLL ? ", in a collective" : ", internal");
    else if ((uint32_t)mask == 0)
        say(answer, ", any tag");
    else
        say(answer, ", tag %d", pml_tag_of(word));
    context -= context % PML_LANES;
    if (context == PML_CONTEXT_WORLD || context == PML_CONTEXT_SELF)
        say(answer, ", on MPI_COMM_%s\n", context == PML_CONTEXT_WORLD ? "WORLD" : "SELF");
    else
        say(answer, ", on communicator %u\n", (unsigned)(context / PML_LANES));
}

static void say_receive(struct pml_request *receive, void *argument)
{
    struct answer *answer = argument;
    if (!has_room(answer))
        return;
    if (receive->mask >> 32)
        say(answer, "receive from rank %d", pml_source_of(receive->word));
    else
        say(answer, "receive from any rank");
    say_tag_and_team(answer, receive->context, receive->word, receive->mask);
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
        say_tag_and_team(answer, send->context, send->word, PML_EXACT);
    }
}

void pml_inquiry_answer(struct pml_engine *engine)
{
    if (!atomic_exchange(&engine->is_asked, false))
        return;
    struct answer answer = {.length = 0};
    say(&answer, "in %s\n", engine->worker.call ? engine->worker.call : "an MPI call");
    pml_match_each_receive(&engine->matcher, say_receive, &answer);
    answer.lines = 0;
    opal_list_for_each (link, &engine->peers) {
        const struct pml_peer *peer = opal_container_of(link, struct pml_peer, in_engine);
        say_sends(&answer, peer, &peer->waiting);
        say_sends(&answer, peer, &peer->backlog);
    }
    answer.lines = 0;
    opal_list_for_each (link, &engine->matcher.arrivals) {
        const struct pml_message *message = opal_container_of(link, struct pml_message, order);
        if (!has_room(&answer))
            break;
        say(&answer, "unmatched message of %zu bytes from rank %d", message->length,
            pml_source_of(message->word));
        say_tag_and_team(&answer, message->context, message->word, PML_EXACT);
    }
    opal_job_answer_inquiry(answer.text);
}
