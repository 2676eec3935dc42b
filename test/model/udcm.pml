/* Two ends of mca/btl/openib/udcm_protocol.c, once their probes have found the same route. Either or
 * both dial, at any time. Datagrams arrive in any order, and up to FAULTS of them are dropped or
 * doubled, or repeated by a timer that fires early; otherwise timers fire only when nothing else can
 * happen. An end may also give up, at the cost of a fault, as it does when its peer is stopped.
 *
 * reconnect.pml goes on from here, with connections that close and break.
 *
 * Checked: each end makes and starts its queue pairs once, neither is up before the other can
 * receive, none comes up if the other gives up, and otherwise both do.
 *
 *   -DCOMPLETE_SENT_ONCE  a lost COMPLETE is not repeated; this must fail
 *   -DUP_WITHOUT_PROMISE  the peer's COMPLETE brings an end up; this must fail
 *   -DACK_RERUNS          a repeated acknowledgement brings it up again; this must fail */

#define FAULTS 3

#define CONNECT 0
#define COMPLETE 1
#define ACK_CONNECT 2
#define ACK_COMPLETE 3
#define ALREADY 4
#define REJECT 5
#define KINDS 6

#define IDLE 0
#define OFFERED 1
#define PREPARED 2
#define CONNECTED 3
#define FAILED 4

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

#define repeats(e) (ends[e].unanswered[CONNECT] || ends[e].unanswered[COMPLETE])
#define is_live (self.state != FAILED)
#define is_waiting (self.state == OFFERED || self.state == PREPARED)
#define has_promised (self.state >= PREPARED && self.peer_has_completed)

#ifdef ACK_RERUNS
#define may_come_up (self.state >= PREPARED)
#else
#define may_come_up (self.state == PREPARED)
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

inline settle(final) {
    self.state = final;
    self.unanswered[CONNECT] = false;
    self.unanswered[COMPLETE] = false
}

inline come_up() {
    if
    :: may_come_up ->
        assert(peer.starts == 1 && self.ups == 0);
        self.ups++;
        settle(CONNECTED)
    :: else
    fi
}

inline promise_if_ready() {
    if
    :: has_promised ->
#ifdef UP_WITHOUT_PROMISE
        come_up();
#endif
        send(ACK_COMPLETE)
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
#ifndef COMPLETE_SENT_ONCE
        self.unanswered[COMPLETE] = true;
#endif
        send(COMPLETE);
        promise_if_ready()
    fi
}

inline take_complete() {
    if
    :: self.state >= OFFERED ->
        self.peer_has_completed = true;
        promise_if_ready()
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
    :: atomic { takes(CONNECT); if :: is_live -> take_connect() :: else -> send(REJECT) fi }
    :: atomic { takes(COMPLETE); if :: is_live -> take_complete() :: else -> send(REJECT) fi }
    :: atomic { takes(ACK_CONNECT); self.unanswered[CONNECT] = self.state == OFFERED }
    :: atomic { takes(ACK_COMPLETE); if :: is_live -> come_up() :: else fi }
    :: atomic { takes(REJECT); if :: self.state != IDLE -> settle(FAILED) :: else fi }
    :: atomic { is_waiting && !has_promised && faults > 0 -> faults--; settle(FAILED); send(REJECT) }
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
            assert(ends[e].state == CONNECTED || ends[0].state == FAILED || ends[1].state == FAILED);
            assert(ends[e].creations <= 1 && ends[e].starts <= 1);
            assert(ends[e].ups == 0 || ends[1 - e].state != FAILED)
        }
    }
}
