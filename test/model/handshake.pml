/* Two ends of the handshake in opal/net/handshake.c, each with a queue of messages for the other.
 * Either or both dial, at any time. A listener may hang up on one handshake, and one retry timer
 * may fire early; otherwise timers fire only when nothing else can happen.
 *
 * Checked: each message is delivered once and in order, both ends are left with the same single
 * socket, and nothing waits for ever.
 *
 *   -DNACK_LOST     the loser of a crossing sees only end of file
 *   -DEOF_IS_FATAL  and takes that for a failure, which drops its queue; this must fail */

#define DIALS 3
#define SOCKETS 6 /* end e dials those from e * DIALS on */
#define NONE SOCKETS
#define QUEUED 2

mtype = { HELLO, CHALLENGE, IDENT, ACCEPT, NACK, DATA, END_OF_FILE };
mtype = { IDLE, DIALLING, CLAIMED, WAITING, CONNECTED };

typedef End {
    chan input[SOCKETS] = [QUEUED + 3] of { mtype, byte };
    bool is_open[SOCKETS];
    mtype state = IDLE;
    byte dials, attempt = NONE, link = NONE;
    byte queued, sent, received;
    bool timer_fired
};

End ends[2];
byte hang_ups = 1, early_retries = 1;

#define self ends[me]
#define peer ends[1 - me]
#define is_higher (me == 1)
#define has_sockets (self.state == DIALLING || self.state == CLAIMED)
#define can_read(s) (self.is_open[s] && len(self.input[s]) > 0)

inline hang_up(s) {
    self.is_open[s] = false;
    peer.input[s] ! END_OF_FILE, 0
}

inline open() {
    assert(self.dials < DIALS);
    self.attempt = me * DIALS + self.dials;
    self.dials++;
    self.is_open[self.attempt] = true;
    peer.is_open[self.attempt] = true;
    peer.input[self.attempt] ! HELLO, 0;
    self.state = DIALLING
}

inline drop() {
    if
    :: self.attempt != NONE -> hang_up(self.attempt); self.attempt = NONE
    :: else
    fi
}

inline on_rival(s) {
    if
    :: self.state == CONNECTED || (has_sockets && is_higher) ->
#if !defined(NACK_LOST) && !defined(EOF_IS_FATAL)
        peer.input[s] ! NACK, 0;
#endif
        hang_up(s)
    :: else ->
        peer.input[s] ! ACCEPT, 0;
        drop();
        self.link = s;
        self.state = CONNECTED
    fi
}

inline on_message(s) {
    self.input[s] ? type, number;
    if
    :: (type == HELLO || type == IDENT) && hang_ups > 0 -> hang_ups--; hang_up(s)
    :: type == HELLO -> peer.input[s] ! CHALLENGE, 0
    :: type == CHALLENGE ->
        assert(self.state == DIALLING);
        peer.input[s] ! IDENT, 0;
        self.state = CLAIMED
    :: type == IDENT -> on_rival(s)
    :: type == ACCEPT ->
        assert(self.state == CLAIMED);
        self.link = s;
        self.attempt = NONE;
        self.state = CONNECTED
    :: type == NACK || (type == END_OF_FILE && s == self.attempt) ->
        assert(has_sockets);
        drop();
#ifdef EOF_IS_FATAL
        self.sent = self.queued;
        self.state = IDLE
#else
        self.state = WAITING
#endif
    :: type == END_OF_FILE && s != self.attempt ->
        assert(s != self.link);
        self.is_open[s] = false
    :: type == DATA ->
        assert(s == self.link && number == self.received);
        self.received++
    fi;
    type = 0;
    number = 0
}

proctype endpoint(byte me) {
    mtype type;
    byte number;
end:
    do
    :: atomic { self.queued < QUEUED ->
        self.queued++;
        if
        :: self.state == IDLE -> open()
        :: else
        fi }
    :: atomic { self.state == CONNECTED && self.sent < self.queued ->
        peer.input[self.link] ! DATA, self.sent;
        self.sent++ }
    :: atomic { self.state == WAITING && early_retries > 0 -> early_retries--; open() }
    :: atomic { self.state == WAITING && self.timer_fired -> self.timer_fired = false; open() }
    :: atomic { can_read(0) -> on_message(0) }
    :: atomic { can_read(1) -> on_message(1) }
    :: atomic { can_read(2) -> on_message(2) }
    :: atomic { can_read(3) -> on_message(3) }
    :: atomic { can_read(4) -> on_message(4) }
    :: atomic { can_read(5) -> on_message(5) }
    od
}

init {
    byte s;
    atomic { run endpoint(0); run endpoint(1) };
    do
    :: atomic { timeout ->
        if
        :: ends[0].state == WAITING -> ends[0].timer_fired = true
        :: ends[1].state == WAITING -> ends[1].timer_fired = true
        :: else -> break
        fi }
    od;
    atomic {
        assert(ends[0].received == QUEUED && ends[1].received == QUEUED);
        assert(ends[0].link == ends[1].link);
        for (s : 0 .. SOCKETS - 1) {
            assert(ends[0].is_open[s] == (s == ends[0].link));
            assert(ends[1].is_open[s] == (s == ends[1].link))
        }
    }
}
