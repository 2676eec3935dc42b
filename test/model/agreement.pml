/* The agreement of mca/pml/fault/agreement.c, with deaths at any step.
 *
 * A value is the set of members whose flags it holds. Memos arrive in any order. Those of a dead
 * member may arrive at any later time or never, which covers a death between two sends. Each member
 * hears of each death at a time of its own.
 *
 * Each variant leaves out one of the four rules at the top of that file:
 * CONTRIBUTES_ONCE, NO_LATE_ANSWER, NO_HAND_UP and HEEDS_THE_DEAD. */

#ifndef MEMBERS
#define MEMBERS 4
#endif
#ifndef DEATHS
#define DEATHS 2
#endif
#define RADIX 2
#define NOBODY 255
#define HAS(set, member) (((set) >> (member)) & 1)
#define MEMO(from, to) ((from) * MEMBERS + (to))

byte dead, deaths;
byte gone[MEMBERS], heard[MEMBERS], value[MEMBERS], decision[MEMBERS];
byte contributed_to[MEMBERS] = NOBODY, informed[MEMBERS] = NOBODY;
byte entered;
byte contributions[MEMBERS * MEMBERS], decisions[MEMBERS * MEMBERS]; /* on their way */

hidden byte parent, other, i, is_ready;

inline find_parent(viewer, member)
{
    parent = member;
    do
    :: parent == 0 || parent == NOBODY ->
        parent = 0;
        do
        :: HAS(gone[viewer], parent) -> parent++
        :: else -> break
        od;
        parent = (parent == member -> NOBODY : parent);
        break
    :: else ->
        parent = (parent - 1) / RADIX;
        if
        :: !HAS(gone[viewer], parent) -> break
        :: else
        fi
    od;
    skip
}

#define send(memos, from, to, content) memos[MEMO(from, to)] = (HAS(dead, to) -> 0 : content)

inline decide(self, content, informant)
{
    decision[self] = content;
    informed[self] = informant;
    for (other : 0 .. MEMBERS - 1) {
        if
        :: HAS(heard[self] & ~gone[self], other) -> send(decisions, self, other, decision[self])
        :: else
        fi
    }
    heard[self] = 0;
    value[self] = 0;
    contributed_to[self] = NOBODY
}

inline take_step(self)
{
    is_ready = HAS(entered, self) && !decision[self];
    for (other : 0 .. MEMBERS - 1) {
        if
        :: !HAS(gone[self] | heard[self], other) ->
            find_parent(self, other);
            is_ready = is_ready && parent != self
        :: else
        fi
    }
    find_parent(self, self);
    if
    :: is_ready && parent == NOBODY -> decide(self, value[self], NOBODY)
#ifdef CONTRIBUTES_ONCE
    :: is_ready && parent != NOBODY && contributed_to[self] == NOBODY ->
#else
    :: is_ready && parent != NOBODY && contributed_to[self] != parent ->
#endif
        contributed_to[self] = parent;
        send(contributions, self, parent, value[self])
#ifndef NO_HAND_UP
    :: decision[self] && parent != NOBODY && informed[self] != parent ->
        informed[self] = parent;
        send(decisions, self, parent, decision[self])
#endif
    :: else
    fi
}

#ifdef HEEDS_THE_DEAD
#define HEEDS(self, sender) true
#else
#define HEEDS(self, sender) !HAS(gone[self], sender)
#endif

/* What can happen to `self`, by itself and on account of `peer`. */
proctype pair(byte self, peer)
{
end:
    do
    :: d_step {
        self == peer && !HAS(dead | entered, self) ->
        entered = entered | 1 << self;
        value[self] = value[self] | 1 << self;
        take_step(self)
    }
    :: d_step {
        self == peer && !HAS(dead, self) && deaths < DEATHS ->
        deaths++;
        dead = dead | 1 << self;
        entered = entered | 1 << self;
        gone[self] = 0;
        heard[self] = 0;
        value[self] = 0;
        decision[self] = 0;
        contributed_to[self] = NOBODY;
        informed[self] = NOBODY;
        for (i : 0 .. MEMBERS - 1) {
            contributions[MEMO(i, self)] = 0;
            decisions[MEMO(i, self)] = 0
        }
        skip
    }
    :: d_step {
        !HAS(dead, self) && HAS(dead & ~gone[self], peer) ->
        gone[self] = gone[self] | 1 << peer;
        take_step(self)
    }
    :: d_step {
        contributions[MEMO(peer, self)] ->
        if
        :: HEEDS(self, peer) && !decision[self] ->
            heard[self] = heard[self] | 1 << peer;
            value[self] = value[self] | contributions[MEMO(peer, self)]
#ifndef NO_LATE_ANSWER
        :: HEEDS(self, peer) && decision[self] -> send(decisions, self, peer, decision[self])
#endif
        :: else
        fi;
        contributions[MEMO(peer, self)] = 0;
        take_step(self)
    }
    :: d_step {
        decisions[MEMO(peer, self)] ->
        if
        :: HEEDS(self, peer) && !decision[self] -> decide(self, decisions[MEMO(peer, self)], peer)
        :: else
        fi;
        decisions[MEMO(peer, self)] = 0;
        take_step(self)
    }
    od
}

/* When nothing more can happen, all survivors have one decision, which holds the flags of each. */
init
{
    byte a, b;
    atomic {
        for (a : 0 .. MEMBERS - 1) {
            for (b : 0 .. MEMBERS - 1) {
                run pair(a, b)
            }
        }
    }
    timeout;
    d_step {
        for (a : 0 .. MEMBERS - 1) {
            assert(HAS(dead, a) || decision[a] != 0)
        }
        for (a : 0 .. MEMBERS - 1) {
            for (b : 0 .. MEMBERS - 1) {
                assert(HAS(dead, a) || HAS(dead, b) || decision[a] == decision[b]);
                assert(HAS(dead, a) || HAS(dead, b) || HAS(decision[a], b))
            }
        }
        skip
    }
}
