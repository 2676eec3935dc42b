#include "mca/btl/ofi/library.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "opal/system.h"

#define SONAME "libfabric.so.1"

/* Earlier, efa completed writes before they were in the target's memory. */
enum { OLDEST_VERSION = FI_VERSION(1, 12), DEFAULT_UNIVERSE_SIZE = 256 };

struct ofi_library ofi_library;

static const struct {
    const char *provider, *variable;
} job_keys[] = {{"opx", "FI_OPX_UUID"}, {"psm2", "FI_PSM2_UUID"}, {"psm3", "FI_PSM3_UUID"}};

void ofi_signals_save(struct ofi_signals *signals)
{
    memset(signals, 0, sizeof *signals);
    signals->mask = opal_block_signals();
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, NULL, &signals->actions[signal]);
}

void ofi_signals_restore(const struct ofi_signals *signals)
{
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction now;
        if (sigaction(signal, NULL, &now) == 0 &&
            now.sa_handler != signals->actions[signal].sa_handler)
            sigaction(signal, &signals->actions[signal], NULL);
    }
    opal_restore_signals(&signals->mask);
}

/* The user's own settings stand. */
static void set_defaults(const struct btl_owner *owner)
{
    static const char *const defaults[][2] = {
        /* The PSM libraries would catch signals as they load. */
        {"IPATH_NO_BACKTRACE", "1"},
        {"HFI_NO_BACKTRACE", "1"},
        /* We cache registrations ourselves, and two watchers of one memory corrupt data. */
        {"FI_MR_CACHE_MONITOR", "disabled"},
        /* Otherwise rxm, as it closes, can post a receive to a connection that it has freed. */
        {"FI_OFI_RXM_USE_SRX", "1"}};
    for (size_t i = 0; i < opal_count_of(defaults); i++)
        setenv(defaults[i][0], defaults[i][1], false);
    /* Before Linux 5.13, efa aborts a program that forks without these. Later they only do harm:
     * the child lacks every registered page. */
    struct utsname system;
    if (uname(&system) == 0 && strverscmp(system.release, "5.13") < 0) {
        setenv("FI_EFA_FORK_SAFE", "1", false);
        setenv("RDMAV_FORK_SAFE", "1", false);
    }
    if (!owner || owner->job_size == 1)
        return;

    char text[40];
    const uint64_t world = owner->self.world;
    snprintf(text, sizeof text, "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-8000-000077656674",
             world >> 32, world >> 16 & 0xffff, world & 0xffff);
    for (size_t i = 0; i < opal_count_of(job_keys); i++)
        setenv(job_keys[i].variable, text, false);
    snprintf(text, sizeof text, "%zu", opal_max(owner->job_size, DEFAULT_UNIVERSE_SIZE));
    setenv("FI_UNIVERSE_SIZE", text, false);
}

const char *ofi_library_job_key(const char *provider)
{
    for (size_t i = 0; i < opal_count_of(job_keys); i++) {
        const char *key = getenv(job_keys[i].variable);
        if (key && strcmp(provider, job_keys[i].provider) == 0)
            return key;
    }
    return "";
}

static weft_status load(struct opal_reason *reason)
{
    void *handle = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                         "%s; install libfabric1 (Debian) or libfabric (Fedora)", dlerror());
    struct ofi_library found = {.version = dlsym(handle, "fi_version"),
                                .getinfo = dlsym(handle, "fi_getinfo"),
                                .dupinfo = dlsym(handle, "fi_dupinfo"),
                                .freeinfo = dlsym(handle, "fi_freeinfo"),
                                .fabric = dlsym(handle, "fi_fabric"),
                                .strerror = dlsym(handle, "fi_strerror")};
    if (!found.version || found.version() < OLDEST_VERSION)
        return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                         "the " SONAME " that was found is not libfabric %d.%d or later; see "
                         "LD_LIBRARY_PATH",
                         FI_MAJOR(OLDEST_VERSION), FI_MINOR(OLDEST_VERSION));
    found.api_version =
        (uint32_t)opal_min(found.version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
    ofi_library = found;
    return WEFT_OK;
}

weft_status ofi_library_load(const struct btl_owner *owner, struct opal_reason *reason)
{
    static struct opal_mutex lock = OPAL_MUTEX_INIT;
    weft_status status = WEFT_OK;
    opal_lock(&lock);
    if (!ofi_library.api_version) {
        set_defaults(owner);
        status = load(reason);
    }
    opal_unlock(&lock);
    return status;
}
