/* btl/ofi: a module's opening and closing. */
#include <stdlib.h>

#include "mca/btl/ofi/control.h"
#include "mca/btl/ofi/endpoint.h"
#include "mca/btl/ofi/fabric.h"
#include "mca/btl/ofi/memory.h"
#include "mca/btl/ofi/progress.h"
#include "mca/btl/ofi/send.h"
#include "mca/btl/ofi/settings.h"
#include "mca/btl/ofi/transfer.h"
#include "opal/service.h"

_Static_assert(OFI_MESSAGE_MIN - sizeof(struct ofi_header) - sizeof(struct btl_envelope) >=
                   BTL_FRAME_MIN,
               "the engine's frames must fit");

static weft_status start_listening(void *module, struct opal_reason *reason)
{
    const weft_status status = ofi_background_open(module, reason);
    return status == WEFT_OK ? ofi_control_listen(module, reason) : status;
}

static void free_module(void *argument)
{
    struct ofi_module *module = argument;
    opal_tcp_connector_close(&module->tcp);
    ofi_background_close(module);
    ofi_fabric_close(module);
    ofi_provider_free(&module->provider);
    free((void *)module->table);
    free(module);
}

static weft_status open_module(struct btl_owner *owner, struct btl_module **opened,
                               struct opal_reason *reason)
{
    struct ofi_provider provider = {0};
    weft_status status = ofi_provider_choose(owner, &provider, reason);
    struct ofi_module *module = status == WEFT_OK ? malloc(sizeof *module) : NULL;
    if (!module) {
        ofi_provider_free(&provider);
        return status == WEFT_OK ? opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory") : status;
    }
    *module = (struct ofi_module){.base = {.owner = owner, .wait_fd = -1},
                                  .passes = 1,
                                  .provider = provider,
                                  .events_fd = -1,
                                  .timer_fd = -1,
                                  .timer_end = UINT64_MAX};
    struct opal_list *const lists[] = {&module->due,       &module->watched, &module->ports,
                                       &module->blocks,    &module->regions, &module->free_slots,
                                       &module->idle_names};
    for (size_t i = 0; i < opal_count_of(lists); i++)
        opal_list_init(lists[i]);

    struct ofi_signals signals;
    ofi_signals_save(&signals);
    status = ofi_fabric_open(module, reason);
    ofi_signals_restore(&signals);
    if (status == WEFT_OK)
        status = opal_service_try(start_listening, module, reason);
    if (status != WEFT_OK) {
        opal_service_call(free_module, module);
        return status;
    }
    opal_trace(mca_verbosity("btl"), 5, "btl/ofi: using %s",
               ofi_provider_text(&module->provider).text);
    *opened = &module->base;
    return WEFT_OK;
}

static void close_module(struct btl_module *module)
{
    free_module(ofi_module_of(module));
}

static struct btl_totals sent;

/* Only software providers poll with a system call, but none polls as cheaply as shared memory. */
static const struct btl_ops ops = {.properties = BTL_POLL_IS_SYSTEM_CALL,
                                   .sent = &sent,
                                   .open = open_module,
                                   .close = close_module,
                                   .reaches = ofi_reaches,
                                   .create = ofi_create,
                                   .connect = ofi_connect,
                                   .attach = ofi_attach,
                                   .reserve = ofi_reserve,
                                   .commit = ofi_commit,
                                   .transfer = ofi_transfer,
                                   .expose = ofi_expose,
                                   .withdraw = ofi_withdraw,
                                   .flush = ofi_flush,
                                   .nudge = ofi_nudge,
                                   .progress = ofi_progress,
                                   .arm = ofi_arm,
                                   .disconnect = ofi_disconnect,
                                   .destroy = ofi_destroy};

static const struct mca_counter counters[] = {
    {"pml_ofi_messages_sent", &sent.messages, "Messages sent over btl/ofi."},
    {"pml_ofi_bytes_sent", &sent.bytes, "Bytes sent over btl/ofi."},
    {0}};

/* It comes before openib, as it opens only where it is the better of the two or has been named. */
MCA_DECLARE_REACH(MCA_REACH_NETWORK);
MCA_COMPONENT(btl, ofi, .priority = 40, .params = ofi_params, .counters = counters, .ops = &ops,
              .diagnose = ofi_diagnose);
