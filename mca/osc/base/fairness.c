/* Who goes first: a writer that waits for a lock's readers to leave, or a reader that comes later.
 *
 * If such readers always passed, a stream of them would starve the writer. If they never did, a
 * reader that holds the lock could wait for one of them, and so for ever. Nobody can tell the two
 * cases apart, so writer and readers take turns. The turns grow, until the writer's is long enough
 * for the lock to drain; readers that must pass lose at most half of the time. */
#include "mca/osc/osc.h"

bool osc_reader_may_pass(uint64_t writer_wait_ns)
{
    uint64_t turn = OSC_TURN_MIN_NS;
    for (; writer_wait_ns >= 2 * turn && turn < OSC_TURN_MAX_NS; turn *= 2)
        writer_wait_ns -= 2 * turn;
    return writer_wait_ns % (2 * turn) >= turn;
}
