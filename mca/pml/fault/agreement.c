/* Agreement among the living, after the Early Returning Agreement of Herault et al. (SC15).
 * test/model/agreement.pml is the model.
 *
 * The members form a tree. One's parent is its nearest living ancestor, or else the root, which is
 * the first living member. Contributions are merged on the way up, the root decides, and the
 * decision goes down. Members return as soon as they have it, so these rules keep it unique:
 *
 *   1. A member contributes again whenever it has a new parent.
 *   2. One that has decided answers each contribution with the decision.
 *   3. It also gives the decision to each new parent, which adopts it. So a new root, which waits
 *      for all its children, decides afresh only if no living member has decided.
 *   4. Memos of a member that is known to be dead are dropped, as they could bring a decision to a
 *      member that has vouched for having none.
 *
 * Nobody can decide before all living members have finished the agreement before, so only the last
 * decision is kept. It outlives the team, until a closing agreement shows that all are through.
 * A member that has closed keeps nothing, and tells no new parent. But it answers a closing
 * contribution with the decision, so a parent that is closing sends one to each adopted child. */
#include <stdlib.h>
#include <string.h>

#include "mca/pml/connect.h"
#include "mca/pml/fault/private.h"
#include "mca/pml/joined.h"

enum { RADIX = 4, NOBODY = -1 };

/* A contribution or a decision. The bitmaps are left out of a memo if nobody has failed. */
struct value {
    struct pml_memo_head head;
    uint32_t number, is_closing;
    uint32_t flags[2]; /* of each side */
    uint64_t bits[];   /* the failed members, and then those that all have acknowledged */
};

/* One team's agreements. Members are places in the roster. */
struct series {
    struct opal_list link;
    struct pml_engine *engine;
    struct pml_team *team;    /* NULL once it has been destroyed */
    struct pml_roster roster; /* retained */
    int self, words;
    struct opal_list queue;
    bool is_advancing;
    uint64_t *gone;

    struct value *current;
    bool has_entered;
    uint64_t *heard;    /* who has contributed to it */
    uint64_t *asked;    /* adopted children, whether they have closed */
    int contributed_to; /* the parent that has had our contribution */

    struct value *decision; /* of the agreement before */
    bool has_decision;
    int informed_parent; /* the last that was known to have it */
};

static size_t value_size(const struct series *series)
{
    return sizeof(struct value) + 2 * (size_t)series->words * sizeof(uint64_t);
}

/* The tree */

static int first_living(const struct series *series)
{
    int member = 0;
    while (pml_bit(series->gone, member))
        member++;
    return member;
}

static int parent_of(const struct series *series)
{
    for (int member = series->self; member > 0;)
        if (!pml_bit(series->gone, member = (member - 1) / RADIX))
            return member;
    const int root = first_living(series);
    return root == series->self ? NOBODY : root;
}

typedef bool child_visitor(struct series *series, int child);

/* The living members below `top` that have only dead ones between. Gives the AND of the visits.
 * NOLINTNEXTLINE(misc-no-recursion): as deep as the tree */
static bool visit_below(struct series *series, int top, child_visitor *visit)
{
    bool all = true;
    const int64_t first = (int64_t)top * RADIX + 1;
    for (int64_t member = first; member < first + RADIX && member < series->roster.size; member++) {
        if (pml_bit(series->gone, (int)member))
            all &= visit_below(series, (int)member, visit);
        else if (member != series->self)
            all &= visit(series, (int)member);
    }
    return all;
}

static bool visit_children(struct series *series, child_visitor *visit)
{
    const bool adopts = series->self > 0 && parent_of(series) == NOBODY;
    const bool orphans = !adopts || visit_below(series, 0, visit);
    return visit_below(series, series->self, visit) && orphans;
}

/* mpirun reports deaths by itself, but a member that has left only when somebody misses it. */
static void await(struct series *series, int member)
{
    if (!series->engine->faults.is_tolerated)
        return;
    struct pml_peer *peer =
        pml_peer_with_id(series->engine, pml_roster_member(&series->roster, member));
    pml_peer_connect(peer);
    if (!pml_life_is_live(peer->life) && !peer->faults.suspected_at)
        pml_suspect(peer);
}

/* Values */

static bool has_failures(const struct series *series, const struct value *value)
{
    for (int word = 0; word < series->words; word++)
        if (value->bits[word])
            return true;
    return false;
}

static void send_value(struct series *series, int member, const struct value *value, bool is_urgent)
{
    pml_memo_send(series->engine, pml_roster_member(&series->roster, member), value,
                  has_failures(series, value) ? value_size(series) : sizeof *value, is_urgent);
}

static void merge(struct series *series, const struct value *value, bool has_bits)
{
    struct value *sum = series->current;
    sum->flags[0] &= value->flags[0];
    sum->flags[1] &= value->flags[1];
    for (int word = 0; word < series->words; word++) {
        sum->bits[word] |= has_bits ? value->bits[word] : 0;
        sum->bits[series->words + word] &= has_bits ? value->bits[series->words + word] : 0;
    }
}

static void open_agreement(struct series *series, uint32_t context, uint32_t number)
{
    const size_t bitmap = (size_t)series->words * sizeof(uint64_t);
    *series->current =
        (struct value){{PML_MEMO_CONTRIBUTION, context}, number, false, {UINT32_MAX, UINT32_MAX}};
    memset(series->current->bits, 0, bitmap);
    memset(series->current->bits + series->words, 0xff, bitmap);
    memset(series->heard, 0, bitmap);
    series->has_entered = false;
    series->contributed_to = NOBODY;
}

/* A series' life */

static struct series *find(struct pml_engine *engine, uint32_t context)
{
    opal_list_for_each (link, &engine->faults.agreements) {
        struct series *series = opal_container_of(link, struct series, link);
        if (series->current->head.context == context)
            return series;
    }
    return NULL;
}

bool pml_is_still_agreeing(struct pml_engine *engine, uint32_t context)
{
    return find(engine, context);
}

static void lose(struct series *series, struct opal_name id)
{
    const int member = pml_roster_find(&series->roster, id);
    if (member >= 0)
        pml_set_bit(series->gone, member);
}

static struct series *create(struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    struct series *series = pml_faults_must(calloc(1, sizeof *series));
    series->engine = engine;
    series->team = team;
    series->roster = pml_roster_of(team);
    series->self = series->roster.group_start + team->rank;
    series->words = (series->roster.size + 63) / 64;
    series->gone = pml_faults_must(calloc(3 * (size_t)series->words, sizeof(uint64_t)));
    series->heard = series->gone + series->words;
    series->asked = series->heard + series->words;
    series->current = pml_faults_must(malloc(value_size(series)));
    series->decision = pml_faults_must(malloc(value_size(series)));
    for (int side = 0; side < 2 && series->roster.sides[side]; side++)
        pml_hold_worlds(team->worker, pml_group_retain(series->roster.sides[side]));
    for (size_t i = 0; i < engine->faults.loss_count; i++)
        lose(series, engine->faults.losses[i].id);
    open_agreement(series, team->context, 0);
    opal_list_init(&series->queue);
    opal_list_append(&engine->faults.agreements, &series->link);
    return series;
}

static void free_series(struct series *series)
{
    opal_list_remove(&series->link);
    pml_group_release(series->roster.sides[0]);
    pml_group_release(series->roster.sides[1]);
    free(series->gone);
    free(series->current);
    free(series->decision);
    free(series);
}

static void destroy(struct series *series)
{
    for (int side = 0; side < 2 && series->roster.sides[side]; side++)
        pml_release_worlds(&series->engine->worker, series->roster.sides[side]);
    free_series(series);
}

/* One agreement */

static struct pml_agreement *first_in_queue(const struct series *series)
{
    return opal_container_of(series->queue.next, struct pml_agreement, link);
}

static bool has_contributed(struct series *series, int child)
{
    if (pml_bit(series->heard, child))
        return true;
    await(series, child);
    const bool is_adopted = (child - 1) / RADIX != series->self;
    if (series->current->is_closing && is_adopted && !pml_bit(series->asked, child)) {
        pml_set_bit(series->asked, child);
        send_value(series, child, series->current, true);
    }
    return false;
}

static void enter(struct series *series)
{
    series->has_entered = true;
    series->current->is_closing = !series->team;
    if (!series->team)
        return;
    struct pml_agreement *agreement = first_in_queue(series);
    struct value *own = pml_faults_must(calloc(1, value_size(series)));
    own->flags[0] = own->flags[1] = UINT32_MAX;
    own->flags[series->roster.group_start > 0] =
        agreement->begin(agreement, series->current->number);
    pml_team_list_failed(series->team, own->bits, own->bits + series->words);
    merge(series, own, true);
    free(own);
}

static void report(struct series *series)
{
    const struct value *value = series->decision;
    const struct pml_roster *roster = &series->roster;
    struct pml_decision decision = {.own_flags = value->flags[roster->group_start > 0],
                                    .remote_flags = value->flags[roster->targets_start > 0],
                                    .failed = value->bits,
                                    .group_start = roster->group_start,
                                    .targets_start = roster->targets_start};
    for (int word = 0; word < series->words; word++) {
        decision.has_unacknowledged |=
            (value->bits[word] & ~value->bits[series->words + word]) != 0;
        for (uint64_t bits = value->bits[word]; bits; bits &= bits - 1)
            pml_team_lose(series->team, word * 64 + __builtin_ctzll(bits), PML_DEAD);
    }
    struct pml_agreement *agreement = first_in_queue(series);
    opal_list_remove(&agreement->link);
    if (agreement->decided(agreement, &decision))
        pml_work_end(&series->engine->worker);
    else
        opal_list_prepend(&series->queue, &agreement->link);
}

/* `current` has become the decision. Children that have yet to contribute get it when they do. */
static void decide(struct series *series, int informant)
{
    struct value *decision = series->current;
    series->current = series->decision;
    series->decision = decision;
    decision->head.kind = PML_MEMO_DECISION;
    series->has_decision = true;
    series->informed_parent = informant;
    for (int word = 0; word < series->words; word++)
        for (uint64_t bits = series->heard[word] & ~series->gone[word]; bits; bits &= bits - 1)
            send_value(series, word * 64 + __builtin_ctzll(bits), decision, false);
    open_agreement(series, decision->head.context, decision->number + 1);
    if (!decision->is_closing)
        report(series);
}

/* False if there is nothing more to do until something happens. */
static bool take_step(struct series *series)
{
    const int parent = parent_of(series);
    if (series->has_decision && parent != NOBODY && parent != series->informed_parent) {
        series->informed_parent = parent;
        send_value(series, parent, series->decision, true);
    }
    if (series->has_decision && series->decision->is_closing)
        return false;
    if (!series->has_entered && (!series->team || !opal_list_is_empty(&series->queue)))
        enter(series);
    if (!series->has_entered || !visit_children(series, has_contributed))
        return false;
    if (parent != NOBODY)
        await(series, parent);
    if (parent != NOBODY && parent == series->contributed_to)
        return false;

    for (int word = 0; word < series->words; word++)
        series->current->bits[word] |= series->gone[word];
    if (parent == NOBODY) {
        decide(series, NOBODY);
        return true;
    }
    /* After a failure the parent may have decided and gone back to computing. */
    const bool is_urgent =
        series->contributed_to != NOBODY || has_failures(series, series->current);
    series->contributed_to = parent;
    send_value(series, parent, series->current, is_urgent);
    return false;
}

/* It may free the series. */
static void advance(struct series *series)
{
    if (series->is_advancing)
        return;
    series->is_advancing = true;
    while (take_step(series))
        continue;
    series->is_advancing = false;
    if (series->has_decision && series->decision->is_closing)
        destroy(series);
}

static bool is_sound(const struct series *series, const struct value *value, size_t length)
{
    const int used = series->roster.size % 64;
    return length == sizeof *value || (length == value_size(series) &&
                                       (used == 0 || value->bits[series->words - 1] >> used == 0));
}

bool pml_agreement_on_memo(struct pml_engine *engine, struct pml_team *team, struct opal_name from,
                           const void *bytes, size_t length)
{
    const struct value *value = bytes;
    if (length < sizeof *value)
        return false;
    const bool is_decision = value->head.kind == PML_MEMO_DECISION;
    struct series *series = find(engine, value->head.context);
    if (!series && !team && !is_decision && value->is_closing) {
        struct value answer = *value;
        answer.head.kind = PML_MEMO_DECISION;
        pml_memo_send(engine, from, &answer, sizeof answer, false);
    }
    if (!series && !team)
        return true;
    series = series ? series : create(team);
    const int sender = pml_roster_find(&series->roster, from);
    if (sender < 0 || !is_sound(series, value, length))
        return false;
    if (pml_bit(series->gone, sender))
        return true;

    if (!is_decision && series->has_decision && value->number == series->decision->number) {
        send_value(series, sender, series->decision, false);
    } else if (!is_decision && value->number == series->current->number) {
        pml_set_bit(series->heard, sender);
        merge(series, value, length > sizeof *value);
    } else if (is_decision && value->number == series->current->number && series->has_entered) {
        memcpy(memset(series->current, 0, value_size(series)), value, length);
        series->current->is_closing = !series->team;
        series->is_advancing = true;
        decide(series, sender);
        series->is_advancing = false;
    }
    advance(series);
    return true;
}

void pml_agree(struct pml_team *team, struct pml_agreement *agreement)
{
    struct series *series = find(pml_engine_of(team->worker), team->context);
    series = series ? series : create(team);
    pml_work_begin(team->worker);
    opal_list_append(&series->queue, &agreement->link);
    advance(series);
}

void pml_agreements_lose(struct pml_engine *engine, struct opal_name id)
{
    opal_list_for_each (link, &engine->faults.agreements)
        lose(opal_container_of(link, struct series, link), id);
}

/* A decision can end or begin other series, so this goes by a list of its own. */
void pml_agreements_advance(struct pml_engine *engine)
{
    size_t count = 0;
    opal_list_for_each (link, &engine->faults.agreements)
        count++;
    uint32_t *contexts = pml_faults_must(calloc(count + 1, sizeof *contexts)), *next = contexts;
    opal_list_for_each (link, &engine->faults.agreements)
        *next++ = opal_container_of(link, struct series, link)->current->head.context;
    for (size_t i = 0; i < count; i++) {
        struct series *series = find(engine, contexts[i]);
        if (series)
            advance(series);
    }
    free(contexts);
}

/* Where nobody can die, nobody will ask again, and it closes without a word. */
void pml_agreements_close(struct pml_team *team)
{
    struct pml_engine *engine = pml_engine_of(team->worker);
    struct series *series = find(engine, team->context);
    if (!series)
        return;
    series->team = NULL;
    if (!engine->faults.is_tolerated || atomic_load(&engine->owner.is_closing)) {
        series->has_decision = true;
        series->decision->is_closing = true;
        series->informed_parent = parent_of(series);
    }
    advance(series);
}

void pml_agreements_destroy(struct pml_engine *engine)
{
    opal_list_for_each (link, &engine->faults.agreements)
        free_series(opal_container_of(link, struct series, link));
}
