/* The parameters of btl/ofi. Constant while a module is open. */
#ifndef MCA_BTL_OFI_SETTINGS_H
#define MCA_BTL_OFI_SETTINGS_H

#include "mca/base/mca.h"
#include "opal/net/interfaces.h"

enum { OFI_DEFAULT_MESSAGE_SIZE = 16 * 1024 };

struct ofi_settings {
    const char *provider_include, *provider_exclude, *device_include, *ports;
    struct opal_interface_filter interfaces;
    size_t eager_limit, read_threshold, message_size, receive_buffer_size;
    int leave_pinned;
    double link_timeout;
};

extern struct ofi_settings ofi_settings;
extern const struct mca_param ofi_params[];

#endif
