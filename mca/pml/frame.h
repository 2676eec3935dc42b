/* What the engine says over a BTL: the kinds of frame, and their bodies. */
#ifndef MCA_PML_FRAME_H
#define MCA_PML_FRAME_H

#include "mca/btl/btl.h"

enum pml_frame {
    /* These three start a message; the envelope holds its context and match word. */
    PML_EAGER = 1, /* body: the whole message */
    PML_FIRST,     /* body: the length, as uint64_t; PML_MORE frames bring the bytes */
    PML_OFFER,     /* body: struct pml_offer; the bytes stay with the sender */

    PML_MORE,

    /* In these the word is the id of a request of whoever gets the frame. */
    PML_ACCEPT,   /* body: struct pml_accept */
    PML_DATA,     /* body: the next bytes of an accepted offer */
    PML_STREAM,   /* all of them, as a stream */
    PML_FINISHED, /* the receiver has read the bytes itself, or wants none */
    PML_RECALLED, /* the offer was withdrawn unmatched */

    /* See credit.h. */
    PML_CREDIT,         /* word: bytes of credit; the sender may request more */
    PML_CREDIT_FINAL,   /* the same, but a request would be in vain */
    PML_CREDIT_REQUEST, /* the sender is out of credit; one of those two answers at once */
    PML_CREDIT_RECLAIM, /* the receiver wants unused credit back */
    PML_CREDIT_RELEASE, /* word: bytes of credit that the sender gives up */

    PML_RECALL, /* word: the id in an offer that its sender cancels */
    PML_CLOSE,  /* no further message follows */
    /* Word: 1 if the sender has left MPI and may exit at any moment, 0 when it is back. */
    PML_MAY_EXIT,

    PML_MEMO = 30,   /* word: the length of a memo (fault/private.h); body: its next bytes */
    PML_ACCESS = 31, /* weft.h's one-sided access; see native/records.h */
    PML_NOTE = 32    /* word: see observe.c */
};

/* Trailing zero bytes are left out, so that an offer without a key fits one cache line. */
struct pml_offer {
    uint64_t length;
    uint64_t send_id;
    uint64_t address; /* 0 unless the receiver may read from there */
    struct btl_key key;
};

struct pml_accept {
    uint64_t receive_id;
    uint64_t length; /* less than offered if the buffer is short */
    uint64_t takes_stream;
};

_Static_assert(sizeof(struct pml_offer) == 72 && sizeof(struct pml_accept) == 24, "wire format");

enum {
    /* What an eager message costs in credit beyond its bytes: about its record at the receiver. */
    PML_CREDIT_OVERHEAD = 128,
    /* The credit that a sender starts with. Ranks of one world work out theirs from its size. */
    PML_FIRST_WINDOW = 256 * 1024,
    PML_FIRST_WINDOW_MIN = 8 * 1024
};

static inline struct btl_envelope pml_envelope(enum pml_frame frame, size_t length,
                                               uint32_t context, uint64_t word)
{
    return (struct btl_envelope){btl_head(frame, length), context, word};
}

#endif
