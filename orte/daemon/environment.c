#include "orte/daemon/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/installation.h"
#include "orte/daemon/child.h"
#include "orte/daemon/daemon.h"
#include "orte/daemon/guardian.h"
#include "orte/daemon/inspect.h"
#include "orte/daemon/replace.h"
#include "orte/daemon/server.h"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_job_identity(const char *entry)
{
    static const char *const starts[] = {"PMIX_NAMESPACE=",
                                         "PMIX_RANK=",
                                         "PMIX_ID=",
                                         "PMIX_HOSTNAME=",
                                         "PMIX_VERSION=",
                                         "PMIX_SERVER_",
                                         "PMIX_SYSTEM_TMPDIR=",
                                         "PMIX_GDS_MODULE=",
                                         "PMIX_DSTORE_",
                                         "PMIX_PTL_MODULE=",
                                         "PMIX_SECURITY_MODE=",
                                         "PMIX_BFROP_BUFFER_TYPE=",
                                         "PMI_",
                                         "OMPI_COMM_WORLD_",
                                         "OMPI_MCA_ess",
                                         "OMPI_MCA_orte_hnp_uri=",
                                         "OMPI_MCA_orte_local_daemon_uri="};
    for (size_t i = 0; i < opal_count_of(starts); i++)
        if (starts_with(entry, starts[i]))
            return true;
    return false;
}

void orte_drop_inherited_job(void)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++)
        if (!is_job_identity(*entry))
            *kept++ = *entry;
    *kept = NULL;
}

static size_t index_of(const struct orte_words *env, const char *entry)
{
    const size_t length = strcspn(entry, "=");
    size_t i = 0;
    while (i < env->count &&
           (strncmp(env->words[i], entry, length) != 0 || env->words[i][length] != '='))
        i++;
    return i;
}

const char *orte_env_get(const struct orte_words *env, const char *name)
{
    const size_t i = index_of(env, name);
    return i < env->count ? env->words[i] + strlen(name) + 1 : NULL;
}

void orte_env_set(struct orte_words *env, char *entry)
{
    const size_t i = index_of(env, entry);
    if (i < env->count) {
        free(env->words[i]);
        memmove(&env->words[i], &env->words[i + 1], (env->count-- - i) * sizeof *env->words);
    }
    if (strchr(entry, '='))
        orte_words_add(env, entry);
    else
        free(entry);
}

static void set_all(struct orte_words *env, char *const *entries)
{
    for (; *entries; entries++)
        orte_env_set(env, orte_must(strdup(*entries)));
}

static bool lists(const char *directories, const char *directory)
{
    const size_t length = strlen(directory);
    for (const char *at = directories; at; at = strchr(at, ':')) {
        at += *at == ':';
        if (strncmp(at, directory, length) == 0 && (at[length] == ':' || at[length] == '\0'))
            return true;
    }
    return false;
}

static void add_library_folder(struct orte_words *env, const char *folder)
{
    const char *others = orte_env_get(env, "LD_LIBRARY_PATH");
    if (!others || !*others)
        orte_env_set(env, orte_format("LD_LIBRARY_PATH=%s", folder));
    else if (!lists(others, folder))
        orte_env_set(env, orte_format("LD_LIBRARY_PATH=%s:%s", others, folder));
}

/* A login over ssh knows nothing of where Weft is installed. */
static void add_remote_variables(struct orte_words *env, const struct orte_plan *plan)
{
    const char *path = orte_env_get(env, "PATH");
    /* Moving a /usr/bin to the front would hide the user's own programs. */
    char *bin = orte_format("%s/" WEFT_BINDIR_IN_PREFIX, plan->prefix);
    if (!lists(path, bin))
        orte_env_set(env, orte_format("PATH=%s:%s", bin, path ? path : "/usr/bin:/bin"));
    free(bin);
    char *libdir = orte_format("%s/" WEFT_LIBDIR_IN_PREFIX, plan->prefix);
    add_library_folder(env, libdir);
    free(libdir);
    for (char *const *entry = plan->forwarded; *entry; entry++)
        if (!is_job_identity(*entry))
            orte_env_set(env, orte_must(strdup(*entry)));
}

static void add_job_variables(struct orte_program *program, const struct orte_plan *plan,
                              const struct orte_app *app)
{
    struct orte_words *env = &program->env;
    orte_env_set(env, orte_format("OMPI_COMM_WORLD_SIZE=%u", plan->rank_count));
    orte_env_set(env, orte_format("OMPI_COMM_WORLD_LOCAL_SIZE=%u",
                                  plan->hosts[orte_daemon.host].rank_count));
    orte_env_set(env, orte_format("OMPI_UNIVERSE_SIZE=%u", plan->universe_size));
    orte_env_set(env, orte_format("OMPI_NUM_APP_CTX=%u", plan->app_count));
    orte_env_set(env, orte_format("OMPI_COMMAND=%s", basename(app->argv[0])));
    orte_env_set(env, orte_format("OMPI_MCA_initial_wdir=%s", program->directory));
    orte_env_set(env, orte_format("PWD=%s", program->directory));
    /* Without this, a program built with Open MPI 4 runs as so many jobs of one. */
    orte_env_set(env, orte_format("OMPI_MCA_schizo=^orte"));
    orte_env_set(env, orte_format("%s", orte_guardian_mark()));

    /* Cut short, as one long string would make exec fail where the separate words do not. */
    enum { ARGV_MAX = 32 * 1024 };
    struct orte_bytes arguments = {0};
    orte_print(&arguments, "OMPI_ARGV=");
    for (size_t i = 1; app->argv[i] && arguments.length < ARGV_MAX; i++)
        orte_print(&arguments, "%s%.*s", i > 1 ? " " : "", ARGV_MAX, app->argv[i]);
    orte_env_set(env, arguments.data);
}

static char *find(const struct orte_program *program, const struct orte_app *app)
{
    const char *const searches[] = {app->path, orte_env_get(&program->env, "PATH"), "."};
    char *path = NULL;
    for (size_t i = 0; !path && i < opal_count_of(searches); i++)
        path = orte_find_program(app->argv[0], searches[i], program->directory);
    return path;
}

int orte_program_prepare(struct orte_program *program, const struct orte_plan *plan,
                         const struct orte_app *app, struct opal_reason *reason)
{
    const char *host = orte_host_name(orte_daemon.host);
    program->directory = app->wdir;
    if (access(app->wdir, X_OK) != 0) {
        if (app->wdir_given) {
            opal_fail(reason, WEFT_ERR_NOT_FOUND, "cannot work in %s on %s: %s. Check --wdir.",
                      app->wdir, host, strerror(errno));
            return ORTE_EXIT_FAILURE;
        }
        const char *home = getenv("HOME");
        program->directory = home && access(home, X_OK) == 0 ? home : "/";
    }

    for (char **entry = environ; *entry; entry++)
        orte_words_add(&program->env, orte_must(strdup(*entry)));
    if (orte_daemon.host > 0)
        add_remote_variables(&program->env, plan);
    set_all(&program->env, plan->settings);
    set_all(&program->env, app->env);
    /* A program's run path may still name the place that Weft has left. */
    if (opal_installation()->is_moved)
        add_library_folder(&program->env, opal_installation()->libdir);
    add_job_variables(program, plan, app);

    program->path = find(program, app);
    if (program->path) {
        orte_replace_libraries(program, plan);
        return 0;
    }
    if (strchr(app->argv[0], '/'))
        opal_fail(reason, WEFT_ERR_NOT_FOUND,
                  "cannot find the program %s on %s, working in %s. It must exist on every host.",
                  app->argv[0], host, program->directory);
    else
        opal_fail(reason, WEFT_ERR_NOT_FOUND,
                  "cannot find the program %s on %s: no executable of that name is in PATH or in "
                  "%s. Give its path%s.",
                  app->argv[0], host, program->directory,
                  orte_daemon.host > 0 ? ", or add -x PATH" : "");
    return ORTE_EXIT_NOT_FOUND;
}

struct orte_words orte_program_env(const struct orte_program *program, struct orte_process process,
                                   uint32_t local_rank)
{
    struct orte_words env = {0};
    for (size_t i = 0; i < program->env.count; i++)
        orte_words_add(&env, orte_must(strdup(program->env.words[i])));
    orte_env_set(&env, orte_format("OMPI_COMM_WORLD_RANK=%u", process.rank));
    orte_env_set(&env, orte_format("OMPI_COMM_WORLD_LOCAL_RANK=%u", local_rank));
    orte_env_set(&env, orte_format("OMPI_COMM_WORLD_NODE_RANK=%u", local_rank));
    orte_inspect_add_variable(&env, process);
    orte_server_add_variables(&env, process);
    return env;
}
