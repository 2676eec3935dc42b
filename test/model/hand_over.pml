/* The hand-over of the engine between a program without threads and its stand-in
 * (mca/pml/hand_over.c). The program's plain store to `is_inside` may linger in its CPU's buffer
 * while later loads go ahead; membarrier and atomic instructions empty that buffer.
 *
 * Two things must hold: the two never have the engine at once, and no call for the stand-in is
 * lost, so that in the end one of them has looked after it. Define one of these:
 *   AS_BUILT
 *   NO_MEMBARRIER     the stand-in makes no barrier
 *   NO_SECOND_LOOK    it does not check that the gate is still set
 *   GATE_BEFORE_STORE the program checks the gate before it says that it has left */
#define CALLS 3
#define NUDGES 3

bool is_inside, is_called, is_held;
bool is_buffered, buffered;
bool has_news; /* a peer's frame, or the timer's expiry, that nobody has looked at */
byte owners, finished;

inline flush()
{
    is_inside = (is_buffered -> buffered : is_inside);
    is_buffered = false
}

/* Stores to one place stay in order, so a second one finds the first either done or superseded. */
inline store(value)
{
    atomic {
        if
        :: flush()
        :: skip
        fi;
        buffered = value;
        is_buffered = true
    }
}

inline lock_through_gate()
{
    atomic { !is_held -> flush(); is_held = true };
    store(true);
    atomic { flush(); is_held = false }
}

inline own()
{
    owners++;
    assert(owners == 1)
}

inline brief()
{
    own();
    if
    :: atomic { is_called -> flush(); is_called = false };
       has_news = false
    :: else
    fi;
    owners--
}

active proctype cpu()
{
end:
    do
    :: atomic { is_buffered -> flush() }
    od
}

active proctype program()
{
    byte call;
    for (call : 1 .. CALLS) {
        store(true);
        if
        :: is_called -> lock_through_gate()
        :: else
        fi;
        own();
        owners--;
#ifdef GATE_BEFORE_STORE
        if
        :: is_called -> brief()
        :: else
        fi;
        store(false)
#else
        store(false);
        do
        :: is_called -> lock_through_gate(); brief(); store(false)
        :: else -> break
        od
#endif
    }
    finished++
}

active proctype stand_in()
{
    byte nudge;
    bool may_work;
    for (nudge : 1 .. NUDGES) {
        has_news = true;
        is_called = true;
#ifndef NO_MEMBARRIER
        atomic { flush() };
#endif
        if
        :: atomic { !is_held -> is_held = true };
           may_work = !is_inside;
#ifndef NO_SECOND_LOOK
           may_work = may_work && is_called;
#endif
           if
           :: may_work -> own(); has_news = false; owners--; is_inside = false
           :: else
           fi;
           is_held = false
        :: else
        fi
    }
    finished++
}

active proctype outcome()
{
    finished == 2 -> assert(!has_news)
}
