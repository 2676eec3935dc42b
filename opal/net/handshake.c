#include "opal/net/handshake.h"

#include <string.h>

#define AT(field) offsetof(struct handshake_message, field)

void handshake_seal(struct handshake_message *message, enum handshake_type type,
                    const struct opal_key *key)
{
    message->magic = HANDSHAKE_MAGIC;
    message->version = HANDSHAKE_VERSION;
    message->type = (uint16_t)type;
    message->mac = key ? opal_mac_of(key, message, AT(mac)) : (struct opal_mac){{0}};
}

static bool may_follow(unsigned last, unsigned next)
{
    if (last == HANDSHAKE_IDENT)
        return next == HANDSHAKE_ACCEPT || next == HANDSHAKE_NACK;
    return last < HANDSHAKE_IDENT && next == last + 1;
}

static bool continues(const struct handshake_message *last, const struct handshake_message *next)
{
    if (next->type == HANDSHAKE_HELLO)
        return opal_name_compare(next->listener, last->listener) == 0 &&
               opal_name_compare(next->dialler, last->listener) != 0 &&
               next->dialler.link == next->listener.link;
    const bool is_challenge = next->type == HANDSHAKE_CHALLENGE;
    const size_t end = is_challenge ? AT(listener_nonce) : AT(mac);
    return (is_challenge ? last->flags & next->flags : next->flags) == last->flags &&
           memcmp((const char *)last + AT(dialler), (const char *)next + AT(dialler),
                  end - AT(dialler)) == 0;
}

enum handshake_verdict handshake_parse(const void *bytes, size_t length, const struct opal_key *key,
                                       struct handshake_message *last)
{
    if (length < AT(flags))
        return HANDSHAKE_INCOMPLETE;
    struct handshake_message next = {0};
    memcpy(&next, bytes, opal_min(length, sizeof next));
    if (next.magic != HANDSHAKE_MAGIC)
        return HANDSHAKE_GARBAGE;
    if (next.version != HANDSHAKE_VERSION)
        return HANDSHAKE_OTHER_VERSION;
    if (next.type == HANDSHAKE_STRANGER && last->type == HANDSHAKE_HELLO)
        return HANDSHAKE_OTHER_PROCESS;
    if (!may_follow(last->type, next.type))
        return HANDSHAKE_GARBAGE;
    if (length < sizeof next)
        return HANDSHAKE_INCOMPLETE;
    if (!opal_mac_matches(&next.mac, key, &next, AT(mac)) || !continues(last, &next))
        return HANDSHAKE_OTHER_PROCESS;
    *last = next;
    return HANDSHAKE_VALID;
}

static struct handshake_step to(enum handshake_state next, unsigned actions)
{
    return (struct handshake_step){next, actions};
}

struct handshake_step handshake_step(enum handshake_state state, enum handshake_event event,
                                     bool higher)
{
    const bool has_sockets = state == HANDSHAKE_DIALLING || state == HANDSHAKE_CLAIMED;
    const struct handshake_step stay = to(state, 0);

    switch (event) {
    case HANDSHAKE_ON_DIAL:
        return state == HANDSHAKE_IDLE ? to(HANDSHAKE_DIALLING, HANDSHAKE_DO_OPEN) : stay;
    case HANDSHAKE_ON_PROOF:
        return state == HANDSHAKE_DIALLING ? to(HANDSHAKE_CLAIMED, HANDSHAKE_DO_CLAIM) : stay;
    case HANDSHAKE_ON_ACCEPT:
        return state == HANDSHAKE_CLAIMED ? to(HANDSHAKE_CONNECTED, HANDSHAKE_DO_KEEP) : stay;
    case HANDSHAKE_ON_NACK:
    case HANDSHAKE_ON_CLOSED:
        /* End of file may be a NACK that got lost, so it is no failure either. */
        return has_sockets ? to(HANDSHAKE_WAITING, HANDSHAKE_DO_DROP | HANDSHAKE_DO_PAUSE) : stay;
    case HANDSHAKE_ON_RIVAL:
        /* A live link is never replaced: a frame could straddle the two sockets. */
        if (state == HANDSHAKE_CONNECTED || (has_sockets && higher))
            return to(state, HANDSHAKE_DO_NACK | HANDSHAKE_DO_REFUSE);
        return to(HANDSHAKE_CONNECTED, HANDSHAKE_DO_ADOPT | HANDSHAKE_DO_DROP);
    case HANDSHAKE_ON_RETRY:
        if (state == HANDSHAKE_WAITING || state == HANDSHAKE_DIALLING)
            return to(HANDSHAKE_DIALLING, HANDSHAKE_DO_OPEN);
        return stay;
    case HANDSHAKE_ON_DEADLINE:
        if (has_sockets || state == HANDSHAKE_WAITING)
            return to(HANDSHAKE_IDLE, HANDSHAKE_DO_DROP | HANDSHAKE_DO_FAIL);
        return stay;
    case HANDSHAKE_ON_FORGET:
        return to(HANDSHAKE_IDLE, HANDSHAKE_DO_DROP);
    }
    return stay;
}
