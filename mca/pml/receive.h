/* The way in: frames, and the pairing of messages with receives. */
#ifndef MCA_PML_RECEIVE_H
#define MCA_PML_RECEIVE_H

#include "mca/pml/request.h"

/* Gives a receive that has just been posted what has arrived for it. */
OPAL_API void pml_take_unexpected(struct pml_engine *engine, struct pml_queue *queue,
                                  struct pml_request *receive);

/* The request has its callback, context, word, mask and buffer. `state` is one of the posted. */
OPAL_INLINE void pml_post(struct pml_engine *engine, struct pml_queue *queue,
                          struct pml_request *receive, enum pml_request_state state)
{
    receive->is_done = false;
    receive->state = (uint8_t)state;
    receive->sequence = ++engine->sequence;
    pml_match_post(queue, receive);
    if (opal_unlikely(queue->unexpected.count > 0))
        pml_take_unexpected(engine, queue, receive);
}

/* Gives an unexpected message to a receive that is on no list, and frees the message. */
void pml_take_message(struct pml_engine *engine, struct pml_request *receive,
                      struct pml_message *message);

/* Frees an unexpected message that nobody is to receive, and which is whole or an offer. */
void pml_discard_message(struct pml_engine *engine, struct pml_message *message);

/* Parts the queues from their team, and drops the messages that nobody can receive any more. */
void pml_abandon_queues(struct pml_engine *engine, struct pml_queues *queues);

/* Forgets the messages of a failed peer that can no longer be had whole. */
void pml_drop_partial_messages(struct pml_peer *peer);

/* The same, but they stay and fail the receives that match them. Those would otherwise take the
 * peer's later messages. */
void pml_stop_filling(struct pml_peer *peer);

bool pml_on_frame(struct btl_endpoint *endpoint, struct btl_envelope envelope, const void *body);

#endif
