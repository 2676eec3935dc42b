/* The engine's side of the BTL framework: what it needs beyond btl.h. A component uses it only to
 * try itself out for weft_info. */
#ifndef MCA_BTL_BASE_BASE_H
#define MCA_BTL_BASE_BASE_H

#include "mca/btl/btl.h"

/* The caller has set all but the bell, the notices and the inside of `procs`, whose `proc_size`
 * and `build` are its own. */
OPAL_API weft_status btl_owner_init(struct btl_owner *owner);
OPAL_API void btl_owner_destroy(struct btl_owner *owner);

OPAL_API weft_status btl_module_open(struct btl_owner *owner, const struct mca_component *component,
                                     struct btl_module **module, struct opal_reason *reason);

/* Destroys the module's remaining endpoints, none of which is attached, and closes it. */
OPAL_API void btl_module_close(struct btl_module *module);

/* What has been announced about an endpoint so far. `reason` lasts as long as the endpoint;
 * it is NULL if the peer went on to a later BTL, or memory ran out. */
struct btl_notice {
    struct btl_endpoint *endpoint;
    bool is_up;
    weft_status failure; /* WEFT_OK if there is none */
    const char *reason;
};

/* Takes the oldest notice; false if there is none. */
OPAL_API bool btl_take_notice(struct btl_owner *owner, struct btl_notice *notice);

/* Tells the engine that something waits for it under `notices_lock`. Any thread. */
OPAL_API void btl_alert_engine(struct btl_owner *owner);

/* Destroys a proc with its endpoints, none of which is attached. */
OPAL_API void btl_proc_destroy(struct btl_owner *owner, struct opal_proc *proc);

/* The same, unless the peer has called again on a later BTL since its endpoint failed. */
OPAL_API void btl_proc_destroy_if_failed(struct btl_owner *owner, struct opal_proc *proc);

/* Turns the peer away from now on. If none of its endpoints was ever attached, they are destroyed.
 */
OPAL_API void btl_proc_ban(struct opal_proc *proc, bool is_unattached);

/* Destroys the attempts that failed before this one. */
OPAL_API void btl_destroy_previous(struct btl_endpoint *endpoint);

#endif
