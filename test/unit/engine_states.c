/* The engine's parts that are free of I/O: its two state machines, matching, ids and sm's ring. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "mca/btl/sm/cells.h"
#include "mca/pml/ids.h"
#include "mca/pml/lifecycle.h"
#include "mca/pml/match.h"
#include "mca/pml/multi.h"

#include <cmocka.h>

static unsigned below(unsigned bound)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(seed >> 33) % bound;
}

static bool ends(enum pml_life life, const enum pml_life_event events[4])
{
    for (int i = 0; i < 4; i++)
        life = pml_life_step(life, events[i]).next;
    return life == PML_CLOSED;
}

static void walk_endpoint(enum pml_life life, unsigned done, bool is_closed, int depth)
{
    assert_true(ends(life, (const enum pml_life_event[]){PML_ON_FAILURE, PML_ON_DISCONNECTED,
                                                         PML_ON_FLUSH_CLOSE, PML_ON_FAILURE}));
    assert_true(ends(life, (const enum pml_life_event[]){PML_ON_FLUSH_CLOSE, PML_ON_FLUSHED,
                                                         PML_ON_PEER_CLOSE, PML_ON_DISCONNECTED}));
    for (enum pml_life_event event = 0; depth > 0 && event < PML_LIFE_EVENTS; event++) {
        const struct pml_life_step step = pml_life_step(life, event);
        const bool closes = event == PML_ON_FLUSH_CLOSE || event == PML_ON_FORCE_CLOSE;
        const unsigned actions = step.actions;
        const unsigned all = done | actions;
        assert_int_equal(actions & done, 0);
        if (event == PML_ON_FORCE_CLOSE && pml_life_is_closing(life))
            assert_int_equal(step.next, PML_DISCARDING);
        else if (closes)
            assert_int_equal(actions == 0 && step.next == life, is_closed);
        assert_int_equal(!(all & PML_DO_PURGE), pml_life_is_live(step.next));
        assert_int_equal(!(all & PML_DO_PURGE), !(all & PML_DO_DISCARD));
        if (actions & (PML_DO_REPORT_FAILURE | PML_DO_REPORT_PEER_CLOSE))
            assert_false(is_closed);
        if (actions & PML_DO_FINISH)
            assert_true(event == PML_ON_DISCONNECTED && (done & PML_DO_DISCARD));
        if (actions & PML_DO_DESTROY)
            assert_true((all & PML_DO_FINISH) && (is_closed || closes));
        walk_endpoint(step.next, all, is_closed || closes, depth - 1);
    }
}

/* Each action happens once, in its order, and from anywhere there is a way to the end. */
static void an_endpoint_takes_every_order_of_events(void **state)
{
    (void)state;
    walk_endpoint(PML_OPEN, 0, false, 6);
}

static void walk_multi(struct pml_multi multi, size_t open, bool is_retired)
{
    assert_int_equal(multi.life == PML_MULTI_RELEASED, is_retired && open == 0);
    if (open > 0) {
        struct pml_multi after = multi;
        pml_multi_step(&after, PML_MULTI_FINISH, 0);
        walk_multi(after, open - 1, is_retired);
    }
    for (size_t length = 0; !is_retired && length <= 4; length++) {
        struct pml_multi after = multi;
        const size_t left = multi.size - multi.used;
        const struct pml_slice slice =
            pml_multi_step(&after, length ? PML_MULTI_CUT : PML_MULTI_LAST_CUT, length);
        assert_true(slice.offset == multi.used && slice.length == opal_min(length, left));
        walk_multi(after, open + 1, length == 0 || length >= left || left - length < multi.minimum);
    }
}

static void a_buffer_is_released_when_retired_and_idle(void **state)
{
    (void)state;
    for (size_t minimum = 0; minimum <= 7; minimum++)
        walk_multi((struct pml_multi){.size = 6, .minimum = minimum}, 0, false);
}

static void matching_agrees_with_a_plain_list(void **state)
{
    enum { COUNT = 4000 };
    static struct pml_request receives[COUNT];
    static bool is_posted[COUNT];
    (void)state;
    struct pml_matcher matcher;
    assert_int_equal(pml_matcher_init(&matcher), WEFT_OK);
    for (size_t i = 0; i < COUNT; i++) {
        receives[i] = (struct pml_request){.context = below(40) * 64,
                                           .word = below(30),
                                           .mask = below(20) ? PML_EXACT : below(32),
                                           .sequence = i};
        pml_match_post(pml_queue_get(&matcher, receives[i].context), &receives[i]);
        is_posted[i] = true;
    }
    for (size_t round = 0; round < 2 * COUNT; round++) {
        const uint32_t context = below(40) * 64;
        struct pml_queue *queue = pml_queue_find(&matcher, context);
        const uint64_t word = below(30);
        size_t i = 0;
        while (i < COUNT && !(is_posted[i] && receives[i].context == context &&
                              ((receives[i].word ^ word) & receives[i].mask) == 0))
            i++;
        assert_ptr_equal(pml_match_receive(queue, word), i < COUNT ? &receives[i] : NULL);
        if (i < COUNT) {
            pml_match_unpost(queue, &receives[i]);
            is_posted[i] = false;
        }
    }
    pml_matcher_destroy(&matcher);
}

static void a_released_id_finds_nothing(void **state)
{
    (void)state;
    struct pml_ids ids = {0};
    int objects[100];
    for (size_t i = 0; i < 100; i++) {
        const uint64_t old = pml_id_assign(&ids, &objects[0]);
        pml_id_release(&ids, old);
        const uint64_t id = pml_id_assign(&ids, &objects[i]);
        assert_ptr_equal(pml_id_find(&ids, id), &objects[i]);
        assert_null(pml_id_find(&ids, old));
        assert_null(pml_id_find(&ids, id + 1));
    }
    assert_null(pml_id_find(&ids, 0));
    pml_ids_destroy(&ids);
}

/* The bodies look like valid slots of either lap, and the 32-bit counters wrap on the way. */
static void pass_frames(uint64_t count, uint64_t widen_after)
{
    const struct sm_geometry size = {8, 1024, 2048, 0};
    struct sm_ring *ring = aligned_alloc(OPAL_FALSE_SHARING, sm_ring_bytes(size));
    memset(ring, 0, sm_ring_bytes(size));
    struct sm_cursor out = sm_cursor_of(ring, size);
    out.slots = out.slot_mark = UINT32_MAX - 4095;
    out.bytes = out.byte_mark = UINT32_MAX - 65535;
    ring->consumed = (uint64_t)out.bytes << 32 | out.slots;
    struct sm_cursor in = out;

    for (uint64_t written = 0, read = 0; read < count;) {
        const size_t length = below(sm_body_max(size) + 1);
        struct btl_envelope envelope;
        if (below(2) && sm_has_room(&out, length)) {
            memset(sm_body(&out, length), written % 2 ? 0xff : 0x01, length);
            sm_publish(&out, (struct btl_envelope){btl_head(1, length), 7, written}, length);
            if (written++ == widen_after)
                sm_widen(&out);
        } else if (sm_peek(&in, &envelope)) {
            assert_true(envelope.word == read && envelope.context == 7 && read < written);
            const char *body = sm_body(&in, btl_length(envelope));
            for (size_t i = 0; i < btl_length(envelope); i++)
                assert_int_equal((uint8_t)body[i], read % 2 ? 0xff : 0x01);
            sm_consume(&in, btl_length(envelope));
            if (read++ == widen_after)
                sm_widen(&in);
        } else {
            assert_true(read == written && sm_has_room(&out, sm_body_max(size)));
        }
    }
    free(ring);
}

static void the_ring_wraps_without_a_false_frame(void **state)
{
    (void)state;
    pass_frames(100000, UINT64_MAX);
}

static void the_ring_widens_with_frames_unread(void **state)
{
    (void)state;
    for (uint64_t frame = 0; frame < 600; frame++)
        pass_frames(frame + 100, frame);
}

static void a_frame_can_name_only_a_cell_that_exists(void **unused)
{
    (void)unused;
    static char rings[2][1 << 16];
    const struct sm_cursor in = sm_cursor_of(rings[0], (struct sm_geometry){8, 1024, 0, 2}),
                           out = sm_cursor_of(rings[1], (struct sm_geometry){8, 1024, 0, 1});
    struct sm_cells cells = {0};
    assert_ptr_equal(sm_cell_named(&cells, &in, &out, 3, 100).bytes, sm_cell_at(&in, 1));
    assert_ptr_equal(sm_cell_named(&cells, &in, &out, 2, 100).bytes, sm_cell_at(&out, 0));
    assert_null(sm_cell_named(&cells, &in, &out, 4, 100).bytes);
    assert_null(sm_cell_named(&cells, &in, &out, 5, 100).bytes);
    assert_null(sm_cell_named(&cells, &in, &out, 1, SM_CELL_BYTES + 1).bytes);
    cells.count = opal_count_of(cells.held);
    assert_null(sm_cell_named(&cells, &in, &out, 1, 100).bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_endpoint_takes_every_order_of_events),
        cmocka_unit_test(a_buffer_is_released_when_retired_and_idle),
        cmocka_unit_test(matching_agrees_with_a_plain_list),
        cmocka_unit_test(a_released_id_finds_nothing),
        cmocka_unit_test(the_ring_wraps_without_a_false_frame),
        cmocka_unit_test(a_frame_can_name_only_a_cell_that_exists),
        cmocka_unit_test(the_ring_widens_with_frames_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
