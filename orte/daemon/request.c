#include "orte/daemon/request.h"

#include <stdlib.h>

#include "opal/list.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/tree.h"

struct request {
    struct opal_list link;
    uint32_t number;
    struct orte_waiter waiter;
};

static struct opal_list requests = {&requests, &requests};

void orte_request_on_local(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    static uint32_t last_number;
    const struct orte_process process = orte_take_process(message);
    struct request *request = orte_new(1, sizeof *request);
    *request = (struct request){.number = ++last_number, .waiter = orte_take_waiter(message)};
    opal_list_append(&requests, &request->link);
    struct orte_bytes onward = orte_message();
    orte_put_number(&onward, request->number);
    orte_put_process(&onward, process);
    orte_put(&onward, message->at, message->left);
    orte_send_up(ORTE_REQUEST, &onward);
}

void orte_request_on_reply(uint32_t host, struct orte_reader *message)
{
    (void)host;
    const uint32_t number = orte_take_number(message);
    opal_list_for_each (link, &requests) {
        struct request *request = opal_container_of(link, struct request, link);
        if (message->damaged || request->number != number)
            continue;
        orte_waiter_answer(request->waiter, PMIX_SUCCESS, message->at, message->left);
        opal_list_remove(link);
        free(request);
    }
}
