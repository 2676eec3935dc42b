/* The generations of an endpoint, as mca/btl/openib/connection.h describes them. Both ends are up on
 * generation 0, and have FRAMES and one frame to send. An end may close its connection at any time, so a close
 * crosses sends, the peer's close and either end's connect. A connection may also break at any time.
 *
 * udcm.pml shows that one generation's handshake survives lost and doubled datagrams. Here it is
 * reduced to the two CONNECTs, which may cross, come late and be overtaken by later generations.
 *
 * Checked: every frame is delivered once and in order; a write of an old generation never lands after
 * one of a newer; and without a break, no work is ever taken back, as an atomic could not be.
 *
 *   -DCLOSES_ALONE  an end destroys its connection without the peer's CLOSE; this must fail
 *   -DNO_FENCE      an end agrees to a fenced generation with its old QPs running; this must fail
 *   -DNO_REPLAY     frames that were not acknowledged are not sent again; this must fail */

#define GENERATIONS 4
#define CLOSE 7

#define NONE 0
#define OFFERED 1
#define OPEN 2
#define CLOSING 3
#define BROKEN 4 /* and yet to be drained */
#define GONE 5

typedef Connection {
    byte state;
    bool peer_offers, peer_is_fenced; /* the peer's CONNECT is on its way here */
    bool has_sent_close, peer_has_closed;
    byte wire;        /* frames on their way here, a bit each */
    byte unconfirmed; /* ours */
};

typedef End {
    Connection on[GENERATIONS];
    byte generation;
    byte sent, expected, early, replay;
    byte last_landed; /* the generation that brought the latest frame */
};

End ends[2];
byte closes = CLOSES, breaks = BREAKS;
byte i, g, number;

#define self ends[me]
#define peer ends[1 - me]
#define own self.on[n]
#define far peer.on[n]

#define total(e) (e == 0 -> FRAMES : 1)
#define is_live(c) (c.state >= OFFERED && c.state <= CLOSING)
#define is_settled(c) (c.state == NONE || c.state == GONE || c.has_sent_close || \
                       (c.state == CLOSING && c.unconfirmed == 0))
#define is_older_settled(k) (k >= n || is_settled(self.on[k]))
#define is_current (own.state == OPEN && is_older_settled(0) && is_older_settled(1) && \
                    is_older_settled(2))
#define has_work (self.replay != 0 || self.sent < total(me))

inline stop_below(limit) {
    for (i : 0 .. GENERATIONS - 1) {
        if
        :: i < limit && is_live(self.on[i]) -> self.on[i].state = BROKEN
        :: else
        fi
    }
    i = 0
}

inline offer(generation_) {
    g = generation_;
    assert(g < GENERATIONS);
    peer.on[g].peer_is_fenced = true;
    for (i : 0 .. g - 1) {
        peer.on[g].peer_is_fenced = peer.on[g].peer_is_fenced && !is_live(self.on[i])
    }
    self.generation = g;
    self.on[g].state = OFFERED;
    peer.on[g].peer_offers = true;
    i = 0; g = 0
}

inline suffer_break() {
    if
    :: own.has_sent_close -> own.state = BROKEN
    :: else -> stop_below(GENERATIONS); offer(self.generation + 1)
    fi
}

inline take() {
    own.peer_has_closed = own.peer_has_closed || number == CLOSE;
    self.early = self.early | (1 << number & ~(1 << CLOSE));
    do
    :: self.early >> self.expected & 1 -> self.expected++
    :: else -> break
    od;
    self.early = self.early >> self.expected << self.expected
}

inline lowest(bits) {
    number = 0;
    do
    :: bits >> number & 1 -> break
    :: else -> number++
    od
}

inline transmit() {
    own.unconfirmed = own.unconfirmed | 1 << number;
    far.wire = (far.state == GONE -> 0 : far.wire | 1 << number);
    number = 0
}

/* Without the fence, an old connection's failure would break the new one, again and again. */
#ifdef NO_FENCE
#define FENCES false
#else
#define FENCES true
#endif

#ifdef CLOSES_ALONE
#define may_end (own.has_sent_close && own.unconfirmed == 0)
#else
#define may_end (own.has_sent_close && own.unconfirmed == 0 && own.peer_has_closed)
#endif

proctype connection(byte me; byte n) {
end:
    do
    /* The service thread. Our QPs start with the peer's CONNECT, and are up once the peer's have. */
    :: d_step { own.peer_offers ->
        own.peer_offers = false;
        if
        :: n > self.generation -> offer(n)
        :: else
        fi;
        if
        :: own.peer_is_fenced && n == self.generation && FENCES -> stop_below(n)
        :: else
        fi;
        own.peer_is_fenced = false }
    :: d_step { own.state == OFFERED && far.state != NONE && !own.peer_offers && !far.peer_offers ->
        own.state = OPEN }

    /* The adapters. An acknowledgement may be late, and a QP whose peer has stopped fails. */
    :: d_step { own.wire != 0 && is_live(own) ->
        lowest(own.wire);
        assert(number == CLOSE || n >= self.last_landed);
        self.last_landed = (number == CLOSE -> self.last_landed : n);
        own.wire = own.wire & ~(1 << number);
        take();
        number = 0 }
    :: d_step { is_live(own) && is_live(far) && own.unconfirmed != far.wire ->
        own.unconfirmed = far.wire }
    :: d_step { is_live(own) && !is_live(far) && own.unconfirmed != 0 && FENCES -> suffer_break() }
    :: d_step { (own.state == OPEN || own.state == CLOSING) && breaks > 0 -> breaks--; suffer_break() }

    /* The engine. */
    :: d_step { is_current && self.replay != 0 ->
        lowest(self.replay);
        self.replay = self.replay & ~(1 << number);
        transmit() }
    :: d_step { is_current && self.replay == 0 && self.sent < total(me) ->
        number = self.sent;
        self.sent++;
        transmit() }
    :: d_step { own.state == OPEN && closes > 0 -> closes--; own.state = CLOSING }
    :: d_step { own.state == OPEN && (own.peer_has_closed || self.on[self.generation].state >= OPEN &&
                                      n < self.generation) ->
        own.state = CLOSING }
    :: d_step { own.state == CLOSING && own.unconfirmed == 0 && !own.has_sent_close ->
        own.has_sent_close = true;
        number = CLOSE;
        transmit() }
    :: d_step { own.state == CLOSING && may_end -> own.state = BROKEN }
    :: d_step { own.state == BROKEN ->
        own.unconfirmed = own.unconfirmed & ~(1 << CLOSE);
        assert(own.unconfirmed == 0 || breaks < BREAKS);
#ifndef NO_REPLAY
        self.replay = self.replay | own.unconfirmed;
#endif
        own.unconfirmed = 0; own.wire = 0; own.has_sent_close = false; own.peer_has_closed = false;
        own.state = GONE }
    :: d_step { n == self.generation && own.state >= CLOSING && has_work -> offer(n + 1) }
    od
}

init {
    byte e, k;
    atomic {
        for (e : 0 .. 1) {
            ends[e].on[0].state = OPEN;
            for (k : 0 .. GENERATIONS - 1) { run connection(e, k) }
        }
    }
    timeout;
    assert(ends[0].expected == total(1) && ends[1].expected == total(0) || !FENCES)
}
