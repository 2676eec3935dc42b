/* Input: a datagram, and then one event a byte for the machine that takes it. */
#include "mca/btl/openib/udcm_protocol.h"
#include "test/fuzz/fuzz.h"

static void step(struct udcm_machine *machine, unsigned event, unsigned *done)
{
    const unsigned once = UDCM_DO_CREATE | UDCM_DO_START | UDCM_DO_UP | UDCM_DO_FAIL;
    if (event == UDCM_ON_YIELD && machine->state == UDCM_OFFERED)
        *done &= ~(unsigned)UDCM_DO_CREATE;
    const unsigned actions = udcm_step(machine, event);
    REQUIRE(!(actions & *done & once));
    REQUIRE(!(*done & UDCM_DO_FAIL) || !(actions & ~udcm_send(UDCM_REJECT)));
    *done |= actions;
    REQUIRE(!(actions & udcm_send(UDCM_CONNECT)) || (*done & UDCM_DO_CREATE));
    REQUIRE(!(actions & (udcm_send(UDCM_COMPLETE) | UDCM_DO_UP)) || (*done & UDCM_DO_START));
    REQUIRE(!(actions & UDCM_DO_START) || event == UDCM_CONNECT);
    REQUIRE(!(actions & UDCM_DO_FAIL) || event != UDCM_ON_TIMER ||
            !(*done & udcm_send(UDCM_ACK_COMPLETE)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    static const struct opal_key key = {{1}};
    struct udcm_datagram datagram;
    const size_t used = opal_min(length, sizeof datagram);
    if (!udcm_parse(bytes, used, (struct opal_name){1, 1, 0}, &datagram))
        return 0;
    REQUIRE(!udcm_is_sealed(&datagram, &key));
    udcm_seal(&datagram, &key);
    REQUIRE(udcm_is_sealed(&datagram, &key));
    REQUIRE(datagram.route.count > 0 && datagram.route.count <= OPENIB_RAILS_MAX);

    struct udcm_machine machine = {.resend_limit = 3};
    unsigned done = 0;
    step(&machine, datagram.kind, &done);
    for (size_t i = used; i < length; i++)
        step(&machine, bytes[i] % (UDCM_ON_ERROR + 1), &done);
    return 0;
}
