/* Posts that go as messages, for lack of room in the pool. Each reader gets a header, then its own
 * part, then the rest; it puts them where they would be in the post. */
#include <stdlib.h>

#include "mca/coll/sm/team.h"

enum { PIECES = 3 };

struct header {
    uint64_t total;
    uint32_t bytes, part;
};

struct send {
    struct pml_request request;
    struct message *message;
};

/* The own post of a step, or a copy of another member's. */
struct message {
    struct opal_list link;
    int writer;
    uint64_t step;
    struct header header;
    size_t references; /* the team's, and one for each send in flight */
    weft_status status;
    struct send *sends;
    _Alignas(max_align_t) char data[];
};

struct sm_fetch {
    struct pml_request request;
    struct header header;
    struct message *message; /* NULL while the header is under way */
    int piece;
};

static struct message *add(struct sm_team *team, int writer, uint64_t step, struct header header)
{
    struct message *message = sm_allocate(team->size, sizeof *message + header.bytes);
    *message = (struct message){.writer = writer, .step = step, .header = header, .references = 1};
    opal_list_append(&team->messages, &message->link);
    team->is_irregular = true;
    return message;
}

static struct message *find(const struct sm_team *team, int writer, uint64_t step)
{
    opal_list_for_each (link, &team->messages) {
        struct message *message = opal_container_of(link, struct message, link);
        if (message->writer == writer && message->step == step)
            return message;
    }
    return NULL;
}

static void release(struct message *message)
{
    if (--message->references > 0)
        return;
    free(message->sends);
    free(message);
}

/* What `reader` gets of the post: the header, its part, and the rest. */
static struct opal_buffer piece_of(const struct sm_team *team, struct message *message, int reader,
                                   int index)
{
    const size_t part = message->header.part, parts = part * ((size_t)team->size - 1);
    const int place = (reader - message->writer - 1 + team->size) % team->size;
    if (index == 0)
        return opal_buffer_of_bytes(&message->header, sizeof message->header);
    if (index == 1)
        return opal_buffer_of_bytes(message->data + (size_t)place * part, part);
    return opal_buffer_of_bytes(message->data + parts, message->header.bytes - parts);
}

static struct pml_route route_to(const struct sm_team *team, int member)
{
    return (struct pml_route){team->module.team, PML_CHANNEL_COLL, member, team->tag};
}

char *sm_message_begin(struct sm_team *team, uint64_t step, size_t bytes)
{
    return add(team, team->rank, step, (struct header){.bytes = (uint32_t)bytes})->data;
}

static void on_sent(struct pml_request *request)
{
    struct message *message = opal_container_of(request, struct send, request)->message;
    if (request->status != WEFT_OK)
        message->status = request->status;
    release(message);
}

static bool is_among(const struct sm_team *team, int member, struct sm_readers readers)
{
    if (readers.member == SM_FOLLOWERS)
        return member != readers.root && sm_source_of(team, member, readers.root) == team->rank;
    return readers.member == SM_EVERYBODY || readers.member == member;
}

void sm_message_publish(struct sm_team *team, uint64_t step, size_t total,
                        struct sm_readers readers)
{
    if (team->error != WEFT_OK)
        return;
    struct message *message = find(team, team->rank, step);
    message->header.total = total;
    message->header.part = (uint32_t)readers.part;
    const size_t most = readers.member < 0 ? (size_t)team->size - 1 : 1;
    struct send *send = message->sends = sm_allocate(team->size, most * PIECES * sizeof *send);
    for (int distance = 1; distance < team->size; distance++) {
        const int reader = sm_after(team, team->rank, distance);
        const struct pml_route route = route_to(team, reader);
        for (int index = 0; index < PIECES && is_among(team, reader, readers); index++) {
            const struct opal_buffer piece = piece_of(team, message, reader, index);
            if (piece.bytes == 0)
                continue;
            send->request.callback = on_sent;
            send->message = message;
            message->references++;
            pml_isend(&send++->request, &route, &piece, PML_STANDARD);
        }
    }
    if (team->block)
        sm_announce(team, &(struct sm_draft){step, SM_IN_MESSAGE, NULL}, total);
}

static bool has_arrived(void *request)
{
    return ((const struct pml_request *)request)->is_done;
}

/* After a piece has arrived: asks for the next, or gives false. */
static bool ask_for_piece(struct sm_team *team, int writer, uint64_t step)
{
    struct sm_fetch *fetch = team->fetch;
    const struct header header = fetch->header;
    if (!sm_check(team, fetch->request.status))
        return false;
    /* Members that disagreed about an earlier call can leave any message in the header's place. */
    if (header.bytes > SM_POST_MAX || header.part * ((size_t)team->size - 1) > header.bytes)
        return sm_check(team, WEFT_ERR_TRUNCATED);
    if (!fetch->message)
        fetch->message = add(team, writer, step, header);
    const struct pml_route route = route_to(team, writer);
    while (++fetch->piece < PIECES) {
        const struct opal_buffer piece = piece_of(team, fetch->message, team->rank, fetch->piece);
        if (piece.bytes > 0) {
            pml_irecv(&fetch->request, &route, &piece);
            return true;
        }
    }
    return false;
}

/* A receive ends with the team's error, so it is waited for even after that. A polled team comes
 * back for the same post before it asks for a later one. */
bool sm_message_fetch(struct sm_team *team, int member, uint64_t step)
{
    const struct message *found = find(team, member, step);
    if (team->fetch ? found && found != team->fetch->message : found || team->error != WEFT_OK)
        return true;
    if (!team->fetch) {
        const struct pml_route route = route_to(team, member);
        team->fetch = sm_allocate(team->size, sizeof *team->fetch);
        *team->fetch = (struct sm_fetch){.header.bytes = UINT32_MAX};
        const struct opal_buffer header =
            opal_buffer_of_bytes(&team->fetch->header, sizeof team->fetch->header);
        pml_irecv(&team->fetch->request, &route, &header);
    }
    do {
        struct pml_request *request = &team->fetch->request;
        if (team->is_polled && !request->is_done) {
            team->awaited = (struct sm_awaited){has_arrived, request, .member = member};
            return false;
        }
        pml_wait(team->module.team->worker, request);
    } while (ask_for_piece(team, member, step));
    free(team->fetch);
    team->fetch = NULL;
    return true;
}

struct sm_post sm_message_read(struct sm_team *team, int member, uint64_t step)
{
    sm_message_fetch(team, member, step);
    const struct message *message = team->error == WEFT_OK ? find(team, member, step) : NULL;
    return message ? (struct sm_post){message->data, message->header.total} : SM_NO_POST;
}

static bool has_left(void *message)
{
    return ((const struct message *)message)->references == 1;
}

bool sm_messages_leave(struct sm_team *team)
{
    opal_list_for_each (link, &team->messages) {
        struct message *message = opal_container_of(link, struct message, link);
        if (message->step <= team->step && !has_left(message) &&
            !sm_wait_until(team, PML_ANY_SOURCE, has_left, message))
            return false;
    }
    return true;
}

void sm_messages_drop(struct sm_team *team, uint64_t step)
{
    opal_list_for_each (link, &team->messages) {
        struct message *message = opal_container_of(link, struct message, link);
        if (message->step > step || (step != UINT64_MAX && !has_left(message)))
            continue;
        sm_check(team, message->status);
        opal_list_remove(link);
        release(message);
    }
}
