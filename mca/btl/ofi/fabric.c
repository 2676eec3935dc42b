#include "mca/btl/ofi/fabric.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <search.h>
#include <stdlib.h>

#include "mca/btl/ofi/memory.h"
#include "mca/btl/ofi/receive.h"
#include "mca/btl/ofi/settings.h"
#include "opal/system.h"

static weft_status refused(const struct ofi_module *module, const char *what, int error,
                           struct opal_reason *reason)
{
    return opal_fail(reason, error == -FI_ENOMEM ? WEFT_ERR_NO_MEMORY : WEFT_ERR_SYSTEM,
                     "the provider %s cannot %s on %s: %s. Check the limits on locked memory and "
                     "open files (ulimit -a); FI_LOG_LEVEL=warn says more",
                     ofi_provider_name(&module->provider), what, opal_hostname(),
                     ofi_library.strerror(-error));
}

static int open_ep(struct ofi_module *module, struct ofi_port *port)
{
    struct fi_info *info = ofi_library.dupinfo(module->provider.info);
    if (!info)
        return -FI_ENOMEM;
    if (port->source.length)
        memcpy(info->src_addr, &port->source.storage,
               opal_min(info->src_addrlen, port->source.length));
    int error = fi_endpoint(module->domain, info, &port->ep, NULL);
    ofi_library.freeinfo(info);
    if (error) {
        port->ep = NULL;
        return error;
    }
    error = fi_ep_bind(port->ep, &module->av->fid, 0);
    if (!error)
        error = fi_ep_bind(port->ep, &module->cq->fid, FI_TRANSMIT | FI_RECV);
    if (!error && module->provider.has_multi_receive)
        error = fi_setopt(&port->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
                          &module->message_size, sizeof module->message_size);
    if (!error)
        error = fi_enable(port->ep);
    port->name_length = sizeof port->name;
    return error ? error : fi_getname(&port->ep->fid, port->name, &port->name_length);
}

static weft_status open_port(struct ofi_module *module, const struct opal_sockaddr *source,
                             struct ofi_port **opened, struct opal_reason *reason)
{
    struct ofi_port *port = calloc(1, sizeof *port);
    if (!port)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "out of memory");
    port->source = *source;
    opal_list_init(&port->spare);
    opal_list_init(&port->doubtful);
    /* For the provider's threads. The program may be running, so its handlers are left alone. */
    const sigset_t mask = opal_block_signals();
    int error = open_ep(module, port);
    opal_restore_signals(&mask);
    if (error) {
        if (port->ep)
            fi_close(&port->ep->fid);
        free(port);
        return refused(module, "open an endpoint", error, reason);
    }
    opal_list_append(&module->ports, &port->link);
    *opened = port;
    error = ofi_post_receives(module, port);
    return error ? refused(module, "take receive buffers", error, reason) : WEFT_OK;
}

weft_status ofi_port_for(struct ofi_module *module, int control_fd, struct ofi_port **port,
                         struct opal_reason *reason)
{
    struct opal_sockaddr source = {0};
    if (module->is_halted)
        return opal_fail(reason, WEFT_ERR_SYSTEM, "the endpoint was closed after a failure");
    if (module->provider.follows_control) {
        source.length = sizeof source.storage;
        getsockname(control_fd, (struct sockaddr *)&source.storage, &source.length);
        ((struct sockaddr_in *)&source.storage)->sin_port = 0; /* IPv6 has it in the same place */
    }
    opal_list_for_each (link, &module->ports) {
        *port = opal_container_of(link, struct ofi_port, link);
        if (memcmp(&(*port)->source.storage, &source.storage, source.length) == 0)
            return WEFT_OK;
    }
    return open_port(module, &source, port, reason);
}

void ofi_close_ports(struct ofi_module *module)
{
    /* An endpoint to which registrations are bound refuses to close before them. */
    if (module->provider.info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        ofi_memory_deregister(module);
    opal_list_for_each (link, &module->ports) {
        struct ofi_port *port = opal_container_of(link, struct ofi_port, link);
        if (port->ep)
            fi_close(&port->ep->fid);
        port->ep = NULL;
    }
    module->is_halted = true;
    module->polled = module->handled = 0;
}

/* One queue for both directions, so that a pass calls the provider once. */
static int open_queue(struct ofi_module *module)
{
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(module->domain, &attributes, &module->cq, NULL) == 0) {
        int fd;
        if (fi_control(&module->cq->fid, FI_GETWAIT, &fd) == 0)
            module->base.wait_fd = fd;
        return 0;
    }
    attributes.wait_obj = FI_WAIT_NONE;
    const int error = fi_cq_open(module->domain, &attributes, &module->cq, NULL);
    if (error)
        module->cq = NULL;
    return error;
}

static weft_status open_domain(struct ofi_module *module, struct opal_reason *reason)
{
    struct fi_info *info = module->provider.info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    int error = ofi_library.fabric(info->fabric_attr, &fabric, NULL);
    if (error)
        return refused(module, "open its fabric", error, reason);
    module->fabric = fabric;
    error = fi_domain(fabric, info, &domain, NULL);
    if (error)
        return refused(module, "open its device", error, reason);
    module->domain = domain;
    struct fi_av_attr attributes = {.type = info->domain_attr->av_type,
                                    .count = module->base.owner->job_size};
    error = fi_av_open(domain, &attributes, &av, NULL);
    if (error)
        return refused(module, "make an address vector", error, reason);
    module->av = av;
    error = open_queue(module);
    return error ? refused(module, "make a completion queue", error, reason) : WEFT_OK;
}

static bool has_atomics(const struct ofi_module *module)
{
    struct fi_atomic_attr attributes;
    return fi_query_atomic(module->domain, FI_UINT64, FI_SUM, &attributes, FI_FETCH_ATOMIC) == 0 &&
           fi_query_atomic(module->domain, FI_UINT64, FI_CSWAP, &attributes, FI_COMPARE_ATOMIC) ==
               0;
}

static uint64_t network_of(const struct ofi_provider *provider)
{
    char text[256];
    const char *name = ofi_provider_name(provider);
    const struct fi_info *info = provider->info;
    snprintf(text, sizeof text, "%d %s %u %u %s", OFI_WIRE_VERSION, name, info->ep_attr->protocol,
             info->addr_format, ofi_library_job_key(name));
    return opal_digest(text, strlen(text));
}

weft_status ofi_fabric_open(struct ofi_module *module, struct opal_reason *reason)
{
    struct fi_info *info = module->provider.info;
    info->tx_attr->op_flags = 0; /* only writes and atomics wait for their delivery */
    module->network = network_of(&module->provider);
    const size_t asked =
        ofi_settings.message_size ? ofi_settings.message_size : OFI_DEFAULT_MESSAGE_SIZE;
    module->message_size = opal_min(opal_max(asked, OFI_MESSAGE_MIN), info->ep_attr->max_msg_size);
    module->inject_size = opal_min(info->tx_attr->inject_size, module->message_size);
    module->buffer_size = module->provider.has_multi_receive
                              ? opal_max(ofi_settings.receive_buffer_size, 2 * module->message_size)
                              : module->message_size;

    weft_status status = open_domain(module, reason);
    if (status != WEFT_OK)
        return status;
    if ((module->provider.capabilities & BTL_CAN_ATOMIC) && !has_atomics(module))
        module->provider.capabilities &= ~BTL_CAN_ATOMIC;
    if (ofi_memory_open(module) != WEFT_OK)
        return opal_fail(reason, WEFT_ERR_NO_MEMORY, "no memory for the registration cache");
    if (!module->provider.follows_control)
        status = ofi_port_for(module, -1, &(struct ofi_port *){NULL}, reason);
    return status;
}

void ofi_fabric_close(struct ofi_module *module)
{
    ofi_close_ports(module);
    ofi_memory_free(module);
    opal_list_for_each (link, &module->ports)
        free(opal_container_of(link, struct ofi_port, link));
    tdestroy(module->names, free);
    if (module->cq)
        fi_close(&module->cq->fid);
    if (module->av)
        fi_close(&module->av->fid);
    if (module->domain)
        fi_close(&module->domain->fid);
    if (module->fabric)
        fi_close(&module->fabric->fid);
}
