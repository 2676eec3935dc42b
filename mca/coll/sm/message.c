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

static void *allocate(const struct sm_team *team, size_t bytes)
{
    void *memory = malloc(bytes);
    if (!memory) {
        coll_abort_for_memory(team->size);
        abort(); /* not reached: the team has other members */
    }
    return memory;
}

static struct message *add(struct sm_team *team, int writer, uint64_t step, struct header header)
{
    struct message *message = allocate(team, sizeof *message + header.bytes);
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

/* Blocking calls end in order, so they can all share a tag. */
static struct pml_route route_to(const struct sm_team *team, int member)
{
    return (struct pml_route){team->module.team, PML_CHANNEL_COLL, member, 0};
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

void sm_message_publish(struct sm_team *team, uint64_t step, size_t total,
                        struct sm_readers readers)
{
    if (team->error != WEFT_OK)
        return;
    struct message *message = find(team, team->rank, step);
    message->header.total = total;
    message->header.part = (uint32_t)readers.part;
    const bool is_for_all = readers.member == SM_EVERYBODY;
    const int count = is_for_all ? team->size - 1 : readers.member != team->rank;
    struct send *send = message->sends =
        count > 0 ? allocate(team, (size_t)count * PIECES * sizeof *send) : NULL;
    for (int i = 0; i < count; i++) {
        const int reader = is_for_all ? sm_after(team, team->rank, i + 1) : readers.member;
        const struct pml_route route = route_to(team, reader);
        for (int index = 0; index < PIECES; index++) {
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

static bool receive(struct sm_team *team, int writer, struct opal_buffer buffer)
{
    const struct pml_route route = route_to(team, writer);
    return buffer.bytes == 0 || sm_check(team, pml_recv(&route, &buffer, NULL));
}

static struct message *fetch(struct sm_team *team, int writer, uint64_t step)
{
    struct header header = {.bytes = UINT32_MAX};
    if (!receive(team, writer, opal_buffer_of_bytes(&header, sizeof header)))
        return NULL;
    /* Members that disagreed about an earlier call can leave any message in the header's place. */
    if (header.bytes > SM_POST_MAX || header.part * ((size_t)team->size - 1) > header.bytes) {
        sm_check(team, WEFT_ERR_TRUNCATED);
        return NULL;
    }
    struct message *message = add(team, writer, step, header);
    for (int index = 1; index < PIECES; index++)
        if (!receive(team, writer, piece_of(team, message, team->rank, index)))
            return NULL;
    return message;
}

struct sm_post sm_message_read(struct sm_team *team, int member, uint64_t step)
{
    if (team->error != WEFT_OK)
        return SM_NO_POST;
    const struct message *message = find(team, member, step);
    if (!message)
        message = fetch(team, member, step);
    return message ? (struct sm_post){message->data, message->header.total} : SM_NO_POST;
}

static bool has_left(void *message)
{
    return ((const struct message *)message)->references == 1;
}

void sm_messages_drop(struct sm_team *team, uint64_t step, bool waits)
{
    opal_list_for_each (link, &team->messages) {
        struct message *message = opal_container_of(link, struct message, link);
        if (message->step > step)
            continue;
        if (waits && !has_left(message))
            sm_wait_until(team, PML_ANY_SOURCE, has_left, message);
        sm_check(team, message->status);
        opal_list_remove(link);
        release(message);
    }
}
