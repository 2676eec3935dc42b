/* Noticing a host that has stopped answering. The kernel keeps probing it, and the engine looks at
 * the outcome now and then, so a program that computes is not disturbed. */
#include "mca/btl/tcp/tcp.h"
#include "opal/clock.h"

enum { CHECKS_PER_TIMEOUT = 10 };

void tcp_plan_check(struct tcp_endpoint *endpoint)
{
    struct tcp_module *module = tcp_module_of(endpoint->base.module);
    const uint64_t interval = (uint64_t)(endpoint->timeout / CHECKS_PER_TIMEOUT * 1e9);
    if (interval > 0)
        module->next_check = opal_min(module->next_check, opal_now_ns() + interval);
}

/* It takes two checks in a row, unless the silence began long before this one. */
static bool is_dead(struct tcp_endpoint *endpoint)
{
    const bool seemed_silent = endpoint->seemed_silent;
    endpoint->seemed_silent = opal_socket_is_silent(endpoint->fd, endpoint->timeout);
    return endpoint->seemed_silent &&
           (seemed_silent || opal_socket_is_silent(endpoint->fd, 1.5 * endpoint->timeout));
}

void tcp_check_liveness(struct tcp_module *module)
{
    if (opal_likely(opal_now_ns() < module->next_check))
        return;
    module->next_check = UINT64_MAX;
    opal_list_for_each (link, &module->open) {
        struct tcp_endpoint *endpoint = opal_container_of(link, struct tcp_endpoint, open);
        if (endpoint->timeout <= 0)
            continue;
        tcp_plan_check(endpoint);
        if (!is_dead(endpoint))
            continue;
        /* The failure is announced once what had arrived is delivered. */
        endpoint->is_silent = true;
        shutdown(endpoint->fd, SHUT_RDWR);
    }
}
