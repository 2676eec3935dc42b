/* Accumulates that are atomic against each other, whatever their length.
 *
 * One that fits in an aligned word is an atomic of the CPU's. Any other locks the target's guard,
 * and then uses plain loads and stores. To keep the two kinds apart, the first announces its visit
 * in a word of its own and then looks at the lock, and the second locks and then waits for the
 * visits to end; those steps are sequentially consistent. So atomics never wait for each other, and
 * write to no common cache line but their data's. */
#include "mca/osc/shared.h"
#include "mca/pml/fault/fault.h"

#include <sched.h>

enum { SPINS_BEFORE_YIELD = 200 };

/* Whoever is awaited never waits itself, so there is no need to progress. False to give up. */
static bool rest(const struct osc_guards *guards, unsigned spins)
{
    if (spins < SPINS_BEFORE_YIELD) {
        opal_cpu_relax();
        return true;
    }
    sched_yield();
    return !guards->team || !pml_team_check_for_deaths(guards->team);
}

static bool lock(const struct osc_guards *guards, struct osc_guard *guard)
{
    while (atomic_exchange_explicit(&guard->is_locked, true, memory_order_seq_cst))
        for (unsigned spins = 0; atomic_load_explicit(&guard->is_locked, memory_order_relaxed);
             spins++)
            if (!rest(guards, spins))
                return false;
    return true;
}

bool osc_guard_lock(const struct osc_guards *guards, int member)
{
    if (!lock(guards, &guards->all[member]))
        return false;
    if (!atomic_load_explicit(&guards->all[member].has_had_visitors, memory_order_seq_cst))
        return true;
    for (int origin = 0; origin < guards->count; origin++) {
        const _Atomic uint32_t *visits = &guards->all[origin].visits;
        for (unsigned spins = 0;
             atomic_load_explicit(visits, memory_order_seq_cst) == (uint32_t)member + 1; spins++) {
            if (!rest(guards, spins)) {
                osc_guard_unlock(guards, member);
                return false;
            }
        }
    }
    return true;
}

/* Programs pass one variable as both the operand and the result, so the result is written last. */
#define DEFINE_APPLY(name, type)                                                                  \
    static void name(const struct osc_access *access)                                             \
    {                                                                                             \
        _Atomic type *word = access->target.base;                                                 \
        type operand = 0, old, next;                                                              \
        if (access->op != OPAL_NO_OP)                                                             \
            memcpy(&operand, access->operand.base, sizeof operand);                               \
        if (access->action == OSC_COMPARE_SWAP) {                                                 \
            memcpy(&old, access->expected, sizeof old);                                           \
            atomic_compare_exchange_strong_explicit(word, &old, operand, memory_order_acq_rel,    \
                                                    memory_order_acquire);                        \
        } else if (osc_access_adds_integer(access)) {                                             \
            old = atomic_fetch_add_explicit(word, operand, memory_order_acq_rel);                 \
        } else if (access->op == OPAL_REPLACE) {                                                  \
            old = atomic_exchange_explicit(word, operand, memory_order_acq_rel);                  \
        } else {                                                                                  \
            old = atomic_load_explicit(word, memory_order_acquire);                               \
            while (access->op != OPAL_NO_OP) {                                                    \
                opal_op_reduce_packed(access->op, access->primitive, &operand, &old, &next,       \
                                      sizeof next);                                               \
                if (atomic_compare_exchange_weak_explicit(word, &old, next, memory_order_acq_rel, \
                                                          memory_order_acquire))                  \
                    break;                                                                        \
            }                                                                                     \
        }                                                                                         \
        if (osc_access_reads(access))                                                             \
            memcpy(access->result.base, &old, sizeof old);                                        \
    }

DEFINE_APPLY(apply_to_8_bits, uint8_t)
DEFINE_APPLY(apply_to_16_bits, uint16_t)
DEFINE_APPLY(apply_to_32_bits, uint32_t)
DEFINE_APPLY(apply_to_64_bits, uint64_t)

static void apply_to_word(const struct osc_access *access)
{
    const size_t bytes = access->target.bytes;
    if (bytes == sizeof(uint64_t))
        apply_to_64_bits(access);
    else if (bytes == sizeof(uint32_t))
        apply_to_32_bits(access);
    else if (bytes == sizeof(uint16_t))
        apply_to_16_bits(access);
    else
        apply_to_8_bits(access);
}

static bool fits_in_word(const struct osc_access *access)
{
    const size_t bytes = access->target.bytes;
    return bytes <= sizeof(uint64_t) &&
           ((bytes | (uintptr_t)access->target.base) & (bytes - 1)) == 0 &&
           osc_access_is_contiguous(access);
}

/* False if the guard is locked. */
static bool visit(const struct osc_guards *guards, int member, const struct osc_access *access)
{
    struct osc_guard *guard = &guards->all[member];
    _Atomic uint32_t *visits = &guards->all[guards->own].visits;
    if (opal_unlikely(!atomic_load_explicit(&guard->has_had_visitors, memory_order_seq_cst)))
        atomic_store_explicit(&guard->has_had_visitors, true, memory_order_seq_cst);
    atomic_exchange_explicit(visits, (uint32_t)member + 1, memory_order_seq_cst);
    const bool is_open = !atomic_load_explicit(&guard->is_locked, memory_order_seq_cst);
    if (opal_likely(is_open))
        apply_to_word(access);
    atomic_store_explicit(visits, 0, memory_order_release);
    return is_open;
}

void osc_accumulate(const struct osc_guards *guards, int member, const struct osc_access *access)
{
    if (guards->count == 1) { /* the worker's lock is enough */
        osc_apply(access);
    } else if ((!fits_in_word(access) || !visit(guards, member, access)) &&
               osc_guard_lock(guards, member)) {
        osc_apply(access);
        osc_guard_unlock(guards, member);
    }
}
