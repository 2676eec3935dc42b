/* Finds components by their file names, and opens each only when it is needed. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "mca/base/globals.h"
#include "mca/base/private.h"
#include "mca/base/value.h"
#include "opal/installation.h"
#include "opal/lock.h"

/* The linker gathers what MCA_LINKED declares between these two. */
extern const struct mca_component *const linked_start[] __asm__("__start_mca_linked")
    __attribute__((weak));
extern const struct mca_component *const linked_stop[] __asm__("__stop_mca_linked")
    __attribute__((weak));

struct entry {
    struct mca_component_info info;
    bool is_ours; /* it came with Weft */
    struct entry *next;
    char text[]; /* the path, then the name */
};

static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct entry *entries;
/* Memory ran out during the listing. That is fatal: ranks with different components would hang. */
static bool is_incomplete;

static size_t linked_count(void)
{
    return ((uintptr_t)linked_stop - (uintptr_t)linked_start) / sizeof(void *);
}

weft_status mca_register_linked(void)
{
    weft_status status = WEFT_OK;
    for (size_t i = 0; i < linked_count(); i++)
        if (mca_register(linked_start[i]->params, linked_start[i]) != WEFT_OK)
            status = WEFT_ERR_INVALID;
    return status;
}

/* The framework in "mca_<framework>_<name>.so", or NULL. */
static const char *framework_of(const char *file)
{
    const size_t length = strlen(file);
    if (strncmp(file, "mca_", 4) != 0 || strcmp(file + length - 3, ".so") != 0)
        return NULL;
    for (const char *const *framework = mca_frameworks; *framework; framework++) {
        const size_t end = 4 + strlen(*framework);
        if (length > end + 4 && !memcmp(file + 4, *framework, end - 4) && file[end] == '_')
            return *framework;
    }
    return NULL;
}

/* NULL if memory ran out. */
static struct entry *make_entry(const char *directory, const char *file)
{
    const size_t path_size = strlen(directory) + strlen(file) + 2;
    struct entry *entry = calloc(1, sizeof *entry + path_size + strlen(file));
    if (!entry)
        return NULL;
    const char *framework = framework_of(file);
    const char *name = file + strlen("mca__") + strlen(framework);
    snprintf(entry->text, path_size, "%s/%s", directory, file);
    snprintf(entry->text + path_size, strlen(name) - strlen(".so") + 1, "%s", name);
    entry->info = (struct mca_component_info){
        .framework = framework, .name = entry->text + path_size, .path = entry->text};
    entry->is_ours = directory == mca_component_directory();
    return entry;
}

static int is_component_file(const struct dirent *file)
{
    return framework_of(file->d_name) != NULL;
}

/* Appends the directory's components, in an order that does not depend on the locale. Returns
 * false, with errno, if it cannot be read. */
static bool scan(const char *directory)
{
    struct dirent **files = NULL;
    const int count = scandir(directory, &files, is_component_file, versionsort);
    if (count < 0 && errno != ENOMEM)
        return false;
    bool is_whole = count >= 0;
    struct entry **end = &entries;
    for (int i = 0; i < count; i++) {
        while (*end)
            end = &(*end)->next;
        *end = make_entry(directory, files[i]->d_name);
        is_whole &= *end != NULL;
        free(files[i]);
    }
    free((void *)files);
    if (!is_whole)
        opal_log("out of memory while listing the components in %s", directory);
    is_incomplete |= !is_whole;
    return true;
}

static void scan_own_directory(void)
{
    if (!scan(mca_component_directory()))
        opal_log_once("mca_directory", "cannot read the components in %s: %s",
                      mca_component_directory(), strerror(errno));
}

static bool shows_load_errors(void)
{
    return !mca_value_asks_nothing(mca_globals.show_load_errors, NULL);
}

static void discover(void)
{
    mca_init();
    for (const char *at = mca_globals.component_path; *at; at += *at == ':') {
        char directory[PATH_MAX];
        const size_t length = strcspn(at, ":");
        snprintf(directory, sizeof directory, "%.*s", (int)length, at);
        if (length > 0 && !scan(directory) && shows_load_errors())
            opal_log_once(directory, "skipping %s in mca_base_component_path: %s", directory,
                          strerror(errno));
        at += length;
    }
    scan_own_directory();
}

static struct entry *entry_at(size_t index)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, discover);
    struct entry *entry = entries;
    for (; entry && index > 0; index--)
        entry = entry->next;
    return entry;
}

weft_status mca_list_components(void)
{
    entry_at(0);
    return is_incomplete ? WEFT_ERR_NO_MEMORY : WEFT_OK;
}

const char *mca_component_directory(void)
{
    return opal_installation()->componentdir;
}

bool mca_component_at(size_t index, struct mca_component_info *info)
{
    if (index < linked_count()) {
        const struct mca_component *linked = linked_start[index];
        *info = (struct mca_component_info){
            .framework = linked->framework, .name = linked->name, .component = linked};
        return true;
    }
    const struct entry *entry = entry_at(index - linked_count());
    if (!entry)
        return false;
    opal_lock(&lock);
    *info = entry->info;
    opal_unlock(&lock);
    return true;
}

static weft_status find_component(void *library, struct mca_component_info *info,
                                  struct opal_reason *reason)
{
    char symbol[NAME_MAX + 16];
    snprintf(symbol, sizeof symbol, "mca_%s_%s_component", info->framework, info->name);
    const struct mca_component *component = dlsym(library, symbol);
    if (!component || component->magic != MCA_MAGIC)
        return opal_fail(reason, WEFT_ERR_INVALID, "it is not a Weft component called %s/%s",
                         info->framework, info->name);
    if (component->interface_version != MCA_INTERFACE_VERSION)
        return opal_fail(reason, WEFT_ERR_UNSUPPORTED,
                         "it has interface version %u and this Weft has %d; rebuild it",
                         component->interface_version, MCA_INTERFACE_VERSION);
    if (!component->ops)
        return opal_fail(reason, WEFT_ERR_INVALID, "its MCA_COMPONENT has no .ops");
    info->component = component;
    return WEFT_OK;
}

/* WEFT_ERR_NOT_FOUND means that a library which it needs is missing. */
static weft_status open_component(struct mca_component_info *info, struct opal_reason *reason)
{
    weft_status status = mca_inspect_file(info->path, &(enum mca_reach){0}, reason);
    if (status != WEFT_OK)
        return status;
    void *library = dlopen(info->path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *error = dlerror();
        const bool is_its_own = !strncmp(error, info->path, strlen(info->path));
        return opal_fail(reason, is_its_own ? WEFT_ERR_INVALID : WEFT_ERR_NOT_FOUND, "%s",
                         is_its_own ? error + strlen(info->path) + strlen(": ") : error);
    }
    status = find_component(library, info, reason);
    if (status != WEFT_OK)
        dlclose(library);
    return status;
}

static void try_entry(struct entry *entry)
{
    struct mca_component_info *info = &entry->info;
    struct opal_reason reason = {""};
    const weft_status status = open_component(info, &reason);
    const int verbosity = mca_verbosity(info->framework);
    if (info->component) {
        opal_trace(verbosity, 10, "loaded %s, priority %d", info->path, info->component->priority);
        return;
    }
    const char *copy = strdup(reason.text);
    info->failure = copy ? copy : weft_status_text(status);
    info->lacks_library = status == WEFT_ERR_NOT_FOUND;
    /* A host without rdma-core is in good order. */
    const bool is_routine = entry->is_ours && info->lacks_library;
    if (verbosity > 0 || (shows_load_errors() && !is_routine))
        opal_log_once(info->path, "skipping %s: %s", info->path, info->failure);
}

/* The same name hides this one if it is part of libweft, or loaded from an earlier directory. */
static bool is_hidden(const struct entry *entry)
{
    for (size_t i = 0; i < linked_count(); i++)
        if (!strcmp(linked_start[i]->framework, entry->info.framework) &&
            !strcmp(linked_start[i]->name, entry->info.name))
            return true;
    for (const struct entry *other = entries; other != entry; other = other->next)
        if (other->info.component && other->info.framework == entry->info.framework &&
            !strcmp(other->info.name, entry->info.name))
            return true;
    return false;
}

weft_status mca_load(size_t index, struct mca_component_info *info)
{
    if (index >= linked_count()) {
        struct entry *entry = entry_at(index - linked_count());
        if (is_incomplete)
            return WEFT_ERR_NO_MEMORY;
        opal_lock(&lock);
        if (entry && !entry->info.component && !entry->info.failure && !is_hidden(entry))
            try_entry(entry);
        opal_unlock(&lock);
    }
    if (!mca_component_at(index, info))
        return WEFT_ERR_NOT_FOUND;
    return info->component ? mca_register(info->component->params, info->component) : WEFT_OK;
}

weft_status mca_load_all(void)
{
    weft_status status = mca_init();
    struct mca_component_info info;
    for (size_t i = 0; mca_component_at(i, &info); i++)
        if (mca_load(i, &info) != WEFT_OK)
            status = WEFT_ERR_INVALID;
    return status;
}
