/* What keeps the origins of one part apart. A test plays the adapter by changing its word. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "mca/osc/shared.h"

/* Time for a thread to do what it should not. A slow machine can only hide a fault. */
enum { PAUSE_US = 20000 };

static struct osc_guard all_guards[2];
static _Atomic int64_t cells[2];

static void *add_ones(void *count)
{
    const size_t bytes = *(size_t *)count * sizeof *cells;
    osc_accumulate(&(struct osc_guards){all_guards, 2, 1, NULL}, 0,
                   &(struct osc_access){.action = OSC_ACCUMULATE,
                                        .target = opal_buffer_of_bytes((void *)cells, bytes),
                                        .operand = opal_buffer_of_bytes((int64_t[]){1, 1}, bytes),
                                        .op = OPAL_SUM,
                                        .primitive = OPAL_INT64});
    return NULL;
}

static void an_atomic_waits_for_a_long_accumulate(void **state)
{
    (void)state;
    const struct osc_guards guards = {all_guards, 2, 0, NULL};
    pthread_t thread;
    cells[0] = 0;
    osc_guard_lock(&guards, 0);
    assert_int_equal(pthread_create(&thread, NULL, add_ones, &(size_t){1}), 0);
    usleep(PAUSE_US);
    assert_int_equal(cells[0], 0);
    osc_guard_unlock(&guards, 0);
    pthread_join(thread, NULL);
    assert_int_equal(cells[0], 1);
}

static void a_long_accumulate_waits_for_an_atomic_but_another_does_not(void **state)
{
    (void)state;
    pthread_t thread;
    cells[0] = 0;
    all_guards[0].visits = 1; /* as if member 0 had been stopped in the middle of one */
    add_ones(&(size_t){1});
    assert_int_equal(pthread_create(&thread, NULL, add_ones, &(size_t){2}), 0);
    usleep(PAUSE_US);
    assert_int_equal(cells[0], 1);
    all_guards[0].visits = 0;
    pthread_join(thread, NULL);
    assert_int_equal(cells[0], 2);
}

static bool adapter_locks(struct osc_rwlock *lock, enum osc_lock kind)
{
    const uint64_t before = atomic_fetch_add(&lock->by_adapter, osc_adapter_share(kind));
    if (osc_adapters_admit(before, kind) && osc_cpus_admit(lock->state, kind))
        return true;
    lock->by_adapter -= osc_adapter_share(kind);
    return false;
}

static void only_readers_share_a_lock_whoever_takes_it(void **state)
{
    (void)state;
    struct osc_rwlock lock = {0};
    for (enum osc_lock first = OSC_LOCK_SHARED; first <= OSC_LOCK_EXCLUSIVE; first++) {
        for (enum osc_lock second = OSC_LOCK_SHARED; second <= OSC_LOCK_EXCLUSIVE; second++) {
            const bool share = first == OSC_LOCK_SHARED && second == OSC_LOCK_SHARED;
            struct osc_lock_request cpu = osc_lock_ask(&lock, first);
            assert_true(osc_lock_try(&cpu));
            assert_int_equal(adapter_locks(&lock, second), share);
            lock.by_adapter = 0;
            osc_unlock(&lock, first);

            assert_true(adapter_locks(&lock, first));
            assert_int_equal(adapter_locks(&lock, second), share);
            cpu = osc_lock_ask(&lock, second);
            assert_int_equal(osc_lock_try(&cpu), share);
            lock.by_adapter = 0;
            assert_true(osc_lock_try(&cpu));
            osc_unlock(&lock, second);
        }
    }
}

static void a_writer_behind_an_adapter_stops_others_but_lets_readers_pass(void **state)
{
    (void)state;
    struct osc_rwlock lock = {0};
    assert_true(adapter_locks(&lock, OSC_LOCK_SHARED));
    struct osc_lock_request writer = osc_lock_ask(&lock, OSC_LOCK_EXCLUSIVE);
    assert_false(osc_lock_try(&writer));
    assert_false(adapter_locks(&lock, OSC_LOCK_SHARED));
    struct osc_lock_request reader = osc_lock_ask(&lock, OSC_LOCK_SHARED);
    while (!osc_lock_try(&reader))
        usleep(100);
    lock.by_adapter = 0;
    assert_false(osc_lock_try(&writer));
    osc_unlock(&lock, OSC_LOCK_SHARED);
    assert_true(osc_lock_try(&writer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_atomic_waits_for_a_long_accumulate),
        cmocka_unit_test(a_long_accumulate_waits_for_an_atomic_but_another_does_not),
        cmocka_unit_test(only_readers_share_a_lock_whoever_takes_it),
        cmocka_unit_test(a_writer_behind_an_adapter_stops_others_but_lets_readers_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
