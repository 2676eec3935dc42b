/* Two ends of mca/btl/openib/udcm_protocol.c. Either or both dial, at any time. Datagrams arrive in
 * any order, and up to FAULTS of them are dropped or doubled, or repeated by a timer that fires
 * early; otherwise timers fire only when nothing else can happen.
 *
 * Checked: each end makes and starts its queue pairs once, neither is up before the other can
 * receive, and both come up with nothing left to repeat.
 *
 *   -DQUIET_WHEN_CONNECTED  a connected end repeats nothing; this must fail
 *   -DCOMPLETE_RERUNS       a repeated COMPLETE brings the end up again; this must fail */

#define FAULTS 3

#define CONNECT 0
#define COMPLETE 1
#define ACK_CONNECT 2
#define ACK_COMPLETE 3
#define ALREADY 4
#define KINDS 5

#define IDLE 0
#define OFFERED 1
#define PREPARED 2
#define CONNECTED 3

typedef End {
    byte inbox[KINDS]; /* how many of each kind are on their way here */
    byte state;
    bool has_dialled, peer_has_completed, timer_fired;
    bool unanswered[2];
    byte creations, starts, ups
};

End ends[2];
byte faults = FAULTS;

#define self ends[me]
#define peer ends[1 - me]

#ifdef QUIET_WHEN_CONNECTED
#define repeats(e) (ends[e].state != CONNECTED && (ends[e].unanswered[0] || ends[e].unanswered[1]))
#else
#define repeats(e) (ends[e].unanswered[0] || ends[e].unanswered[1])
#endif

#ifdef COMPLETE_RERUNS
#define may_finish (self.state >= PREPARED)
#else
#define may_finish (self.state == PREPARED)
#endif

inline send(kind) {
    if
    :: peer.inbox[kind]++
    :: faults > 0 -> faults--
    :: faults > 0 -> faults--; peer.inbox[kind] = peer.inbox[kind] + 2
    fi
}

inline offer() {
    if
    :: self.state == IDLE ->
        self.creations++;
        self.state = OFFERED;
        self.unanswered[CONNECT] = true;
        send(CONNECT)
    :: else
    fi
}

inline finish_if_ready() {
    if
    :: may_finish && self.peer_has_completed ->
        assert(peer.starts == 1 && self.ups == 0);
        self.ups++;
        self.state = CONNECTED
    :: else
    fi
}

inline take_connect() {
    send(ACK_CONNECT);
    if
    :: self.state >= PREPARED -> send(ALREADY)
    :: else ->
        offer();
        self.starts++;
        self.state = PREPARED;
        self.unanswered[COMPLETE] = true;
        send(COMPLETE);
        finish_if_ready()
    fi
}

inline take_complete() {
    if
    :: self.state >= OFFERED ->
        self.peer_has_completed = true;
        send(ACK_COMPLETE);
        finish_if_ready()
    :: else
    fi
}

inline repeat() {
    if
    :: self.unanswered[CONNECT] -> send(CONNECT)
    :: else
    fi;
    if
    :: self.unanswered[COMPLETE] -> send(COMPLETE)
    :: else
    fi
}

#define takes(kind) self.inbox[kind] > 0 -> self.inbox[kind]--

proctype endpoint(byte me) {
end:
    do
    :: atomic { !self.has_dialled -> self.has_dialled = true; offer() }
    :: atomic { !self.has_dialled && me == 1 -> self.has_dialled = true } /* it only listens */
    :: atomic { takes(CONNECT); take_connect() }
    :: atomic { takes(COMPLETE); take_complete() }
    :: atomic { takes(ACK_CONNECT); self.unanswered[CONNECT] = false }
    :: atomic { takes(ACK_COMPLETE); self.unanswered[COMPLETE] = false }
    :: atomic { takes(ALREADY) }
    :: atomic { repeats(me) && faults > 0 -> faults--; repeat() }
    :: atomic { self.timer_fired -> self.timer_fired = false; repeat() }
    od
}

init {
    byte e;
    atomic { run endpoint(0); run endpoint(1) };
    do
    :: atomic { timeout ->
        if
        :: repeats(0) -> ends[0].timer_fired = true
        :: repeats(1) -> ends[1].timer_fired = true
        :: else -> break
        fi }
    od;
    atomic {
        for (e : 0 .. 1) {
            assert(ends[e].state == CONNECTED);
            assert(ends[e].creations == 1 && ends[e].starts == 1 && ends[e].ups == 1)
        }
    }
}
