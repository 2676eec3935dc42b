#include "ompi/dynamic/port.h"

#include <stdlib.h>
#include <unistd.h>

#include "mca/pml/joined.h"
#include "ompi/core/info.h"
#include "ompi/dynamic/dynamic.h"
#include "opal/net/tcp_connector.h"
#include "opal/service.h"

struct caller {
    struct opal_list link;
    int fd;
};

/* Either end: an open port, or a call to one. */
struct port {
    struct opal_list link;
    unsigned references;
    struct ompi_port_secret secret;
    struct opal_contact contact; /* of the port that is called */
    struct opal_tcp_connector tcp;

    /* These are news; see ompi_news_begin. */
    struct opal_list callers;
    bool is_closed;
    struct opal_reason failure;
};

static struct opal_list ports = {&ports, &ports};

static struct opal_key key_of(const struct port *port)
{
    struct opal_key key = {{0}};
    memcpy(key.bytes, port->secret.bytes, sizeof port->secret.bytes);
    return key;
}

static struct opal_name listener_of(const struct port *port)
{
    return (struct opal_name){.world = opal_digest(&port->secret, sizeof port->secret)};
}

/* A port is on the networks of btl/tcp, which need not be loaded. */
static const char *setting(const char *name, const char *fallback)
{
    const char *text = mca_param_text(name);
    return text ? text : fallback;
}

static struct opal_ports allowed_ports(void)
{
    const size_t first = strtoul(setting("btl_tcp_port_min_v4", "1024"), NULL, 0);
    const size_t count = strtoul(setting("btl_tcp_port_range_v4", "64511"), NULL, 0);
    const bool is_set =
        mca_param_is_set("btl_tcp_port_min_v4") || mca_param_is_set("btl_tcp_port_range_v4");
    const size_t last = opal_min(first + count - 1, UINT16_MAX);
    return (struct opal_ports){is_set && first > 0 && first <= last,
                               {{(unsigned)first, (unsigned)last}}};
}

/* The service thread's part */

static void on_established(void *context, struct opal_name peer, uint32_t flags, int fd)
{
    (void)flags;
    struct port *port = context;
    struct caller *caller = malloc(sizeof *caller);
    opal_connector_forget(port->tcp.connector, peer);
    if (!caller) {
        close(fd);
        return;
    }
    caller->fd = fd;
    opal_socket_no_delay(fd);
    opal_socket_keep_alive(fd, 60);
    ompi_news_begin();
    opal_list_append(&port->callers, &caller->link);
    ompi_news_end();
}

static void on_failed(void *context, struct opal_name peer, weft_status status, const char *reason)
{
    (void)peer;
    struct port *port = context;
    ompi_news_begin();
    opal_fail(&port->failure, status, "%s", reason);
    port->is_closed = true;
    ompi_news_end();
}

static weft_status prepare(struct port *port, struct opal_connector_config *config,
                           struct opal_reason *reason)
{
    const struct opal_interface_filter filter = {
        "btl_tcp", setting("btl_tcp_if_include", ""), setting("btl_tcp_if_exclude", ""),
        (int)strtol(setting("btl_tcp_disable_family", "0"), NULL, 0)};
    *config = (struct opal_connector_config){.base = opal_service_base(),
                                             .self = listener_of(port),
                                             .key = key_of(port),
                                             .timeout = pml_connect_timeout(),
                                             .context = port,
                                             .established = on_established,
                                             .failed = on_failed};
    const weft_status status = opal_interfaces_read(&port->tcp.interfaces, reason);
    return status == WEFT_OK ? opal_interfaces_choose(&port->tcp.interfaces, &filter, reason)
                             : status;
}

static weft_status start_listening(void *argument, struct opal_reason *reason)
{
    struct port *port = argument;
    struct opal_connector_config config;
    const struct opal_ports allowed = allowed_ports();
    const weft_status status = prepare(port, &config, reason);
    return status == WEFT_OK ? opal_tcp_connector_open(&port->tcp, &config, &allowed, reason)
                             : status;
}

static weft_status start_dialling(void *argument, struct opal_reason *reason)
{
    struct port *port = argument;
    struct opal_connector_config config;
    weft_status status = prepare(port, &config, reason);
    if (status != WEFT_OK)
        return status;
    opal_random(&config.self.world, sizeof config.self.world);
    status = opal_connector_create(&config, &port->tcp.connector);
    if (status == WEFT_OK)
        status =
            opal_tcp_connector_dial(&port->tcp, listener_of(port), &config.key, 0, &port->contact);
    return status == WEFT_OK ? status
                             : opal_fail(reason, status, "none of its addresses can be called");
}

static void stop(void *argument)
{
    struct port *port = argument;
    opal_tcp_connector_close(&port->tcp);
    ompi_news_begin();
    port->is_closed = true;
    for (struct opal_list *link; (link = opal_list_pop(&port->callers));) {
        struct caller *caller = opal_container_of(link, struct caller, link);
        close(caller->fd);
        free(caller);
    }
    ompi_news_end();
}

/* The program's part */

struct taking {
    struct port *port;
    const struct ompi_answer *answer;
    int fd;
};

static bool take_caller(void *argument)
{
    struct taking *taking = argument;
    struct opal_list *link = taking->fd < 0 ? opal_list_pop(&taking->port->callers) : NULL;
    if (link) {
        struct caller *caller = opal_container_of(link, struct caller, link);
        taking->fd = caller->fd;
        free(caller);
    }
    return taking->fd >= 0 || taking->port->is_closed ||
           (taking->answer && taking->answer->has_come);
}

static void release(struct port *port)
{
    if (--port->references == 0)
        free(port);
}

static void close_port(struct port *port)
{
    opal_list_remove(&port->link);
    opal_service_call(stop, port);
    release(port);
}

int ompi_port_open(char name[OMPI_PORT_NAME_SIZE])
{
    struct port *port = calloc(1, sizeof *port);
    if (!port)
        return ompi_no_memory();
    port->references = 1;
    opal_list_init(&port->callers);
    opal_list_append(&ports, &port->link);
    opal_random(&port->secret, sizeof port->secret);
    struct opal_reason reason;
    if (opal_service_try(start_listening, port, &reason) != WEFT_OK) {
        close_port(port);
        return ompi_fail(MPI_ERR_PORT, "cannot open a port: %s", reason.text);
    }
    ompi_port_name_format(port->tcp.contact, &port->secret, name);
    return MPI_SUCCESS;
}

/* No message shows a name, which may be a secret with one wrong letter. */
static int parse(const char *name, struct port *port)
{
    OMPI_REQUIRE(name, MPI_ERR_PORT, "port_name is NULL");
    OMPI_REQUIRE(ompi_port_name_parse(name, &port->contact, &port->secret), MPI_ERR_PORT,
                 "port_name is mistyped or cut short, or does not come from Weft's MPI_Open_port");
    return MPI_SUCCESS;
}

static int find(const char *name, struct port **found)
{
    struct port named;
    OMPI_TRY(parse(name, &named));
    opal_list_for_each (link, &ports) {
        *found = opal_container_of(link, struct port, link);
        if (memcmp(&(*found)->secret, &named.secret, sizeof named.secret) == 0)
            return MPI_SUCCESS;
    }
    return ompi_fail(MPI_ERR_PORT, "the port has been closed, or another process opened it");
}

int ompi_port_take(const char *name, uint64_t deadline, const struct ompi_answer *answer, int *fd)
{
    struct taking taking = {.answer = answer, .fd = -1};
    OMPI_TRY(find(name, &taking.port));
    taking.port->references++;
    ompi_await(take_caller, &taking, deadline);
    const bool is_closed = taking.port->is_closed;
    release(taking.port);
    *fd = taking.fd;
    OMPI_REQUIRE(*fd >= 0 || answer, MPI_ERR_PORT, "%s",
                 is_closed ? "the port was closed meanwhile"
                           : "nobody connected within the timeout");
    return MPI_SUCCESS;
}

int ompi_port_dial(const char *name, uint64_t deadline, int *fd)
{
    struct port call = {.failure = {"it did not answer within the timeout"}};
    struct taking taking = {.port = &call, .fd = -1};
    OMPI_TRY(parse(name, &call));
    opal_list_init(&call.callers);
    struct opal_reason reason;
    const bool has_started = opal_service_try(start_dialling, &call, &reason) == WEFT_OK;
    if (has_started)
        ompi_await(take_caller, &taking, deadline);
    opal_service_call(stop, &call);
    *fd = taking.fd;
    OMPI_REQUIRE(*fd >= 0, MPI_ERR_PORT,
                 "the port is closed, its program has ended, or its host cannot be reached (%s)",
                 has_started ? call.failure.text : reason.text);
    return MPI_SUCCESS;
}

void ompi_ports_close(void)
{
    opal_list_for_each (link, &ports)
        close_port(opal_container_of(link, struct port, link));
}

int ompi_open_port(MPI_Info info, char *port_name)
{
    const struct ompi_info *hints;
    OMPI_REQUIRE_INITIALIZED();
    OMPI_TRY(ompi_info_resolve(info, &hints));
    OMPI_REQUIRE_POINTER(port_name);
    return ompi_with_reason(ompi_port_open(port_name));
}

int ompi_close_port(const char *port_name)
{
    struct port *port;
    OMPI_REQUIRE_INITIALIZED();
    const int error = find(port_name, &port);
    if (!error)
        close_port(port);
    return ompi_with_reason(error);
}
