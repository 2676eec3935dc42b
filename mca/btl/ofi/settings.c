#include "mca/btl/ofi/settings.h"

#include "mca/btl/ofi/wire.h"

struct ofi_settings ofi_settings = {.interfaces.setting = "btl_ofi"};

static weft_status check_ports(const char *text, struct opal_reason *reason)
{
    struct opal_ports ports;
    return opal_ports_parse(text, &ports, reason);
}

const struct mca_param ofi_params[] = {
    {"btl_ofi_provider_include", MCA_STRING, 1, &ofi_settings.provider_include, "",
     .help = "Providers to try in turn, such as efa or tcp; otherwise those of FI_PROVIDER, or "
             "else cxi, efa, opx and psm2",
     .aliases = "mtl_ofi_provider_include,opal_common_ofi_provider_include"},
    {"btl_ofi_provider_exclude", MCA_STRING, 1, &ofi_settings.provider_exclude, "",
     .help = "Providers that are not used unless they are named",
     .aliases = "mtl_ofi_provider_exclude,opal_common_ofi_provider_exclude"},
    {"btl_ofi_device_include", MCA_STRING, 2, &ofi_settings.device_include, "",
     .help = "Devices to choose from, such as cxi0,cxi1; a rank takes the nearest"},
    {"btl_ofi_if_include", MCA_STRING, 2, &ofi_settings.interfaces.include, "",
     .help = "The only interfaces or networks for control connections and software providers",
     .check = opal_interfaces_check},
    {"btl_ofi_if_exclude", MCA_STRING, 2, &ofi_settings.interfaces.exclude, "",
     .help = "Interfaces or networks to leave alone", .check = opal_interfaces_check},
    {"btl_ofi_control_ports", MCA_STRING, 2, &ofi_settings.ports, "",
     .help = "TCP ports for control connections, such as 5000-5100; each rank of a host needs one",
     .check = check_ports},
    {"btl_ofi_link_timeout", MCA_SECONDS, 3, &ofi_settings.link_timeout, "30",
     .help = "Seconds in which a link fails whose host or fabric is silent; 0 means never"},
    {"btl_ofi_eager_limit", MCA_SIZE, 4, &ofi_settings.eager_limit, "64k",
     .help = "Longer messages wait for their receive", .max = BTL_EAGER_MAX},
    {"btl_ofi_read_threshold", MCA_SIZE, 5, &ofi_settings.read_threshold, "32k",
     .help = "Shortest waiting message to fetch by RMA read"},
    {"btl_ofi_max_send_size", MCA_SIZE, 5, &ofi_settings.message_size, "16k",
     .help = "Longest message that is given to the provider, headers included; at least 512, "
             "and 0 means the default",
     .max = OFI_MESSAGE_MAX},
    {"btl_ofi_receive_buffer_size", MCA_SIZE, 5, &ofi_settings.receive_buffer_size, "256k",
     .help = "Bytes in each of the four multi-receive buffers; 0 posts plain receives",
     .max = 1 << 30},
    {"btl_ofi_leave_pinned", MCA_INT, 3, &ofi_settings.leave_pinned, "-1",
     .help = "0 turns the registration cache off; otherwise it is on wherever it is safe",
     .min = -1, .max = 1, .aliases = "mpi_leave_pinned"},
    {0}};
