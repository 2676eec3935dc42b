/* Keeps the origin of each handle that the program is given, and lists those left at the end. */
#include <stdlib.h>

#include "ompi/core/request.h"
#include "ompi/observe/check.h"
#include "ompi/observe/observing.h"
#include "ompi/observe/origin.h"
#include "opal/job/findings.h"
#include "opal/lock.h"

enum { ORIGINS_MAX = 20 };

struct record {
    void *handle;
    enum ompi_kind kind;
    struct ompi_origin origin;
};

/* Some calls make handles without the engine's lock. */
static struct opal_mutex lock = OPAL_MUTEX_INIT;
static struct ompi_records requests = {.record_size = sizeof(struct record)},
                           others = {.record_size = sizeof(struct record)};

/* Sends that are done at once share one request, which would hide that nobody waits for them. */
static void give_own_request(MPI_Request *variable)
{
    const struct ompi_request *shared =
        ompi_table_find(&ompi_request_handles, OMPI_REQUEST, OMPI_REQUEST_DONE);
    struct ompi_request *own = ompi_request_create(sizeof *own, shared->ops, NULL);
    if (!own)
        return;
    own->engine.is_done = true;
    *variable = own->handle;
}

void ompi_note_handle(const char *call, enum ompi_kind kind, void *variable)
{
    if (kind == OMPI_REQUEST && *(MPI_Request *)variable == OMPI_REQUEST_DONE)
        give_own_request(variable);
    void *handle;
    memcpy(&handle, variable, sizeof handle);
    if (ompi_handle_is_predefined(handle) || (kind == OMPI_REQUEST && handle == OMPI_REQUEST_DONE))
        return;
    const struct ompi_origin origin = ompi_origin_here(call);
    opal_lock(&lock);
    struct record *record = ompi_record_of(kind == OMPI_REQUEST ? &requests : &others, handle);
    if (record)
        *record = (struct record){handle, kind, origin};
    opal_unlock(&lock);
}

static bool is_left(const struct record *record)
{
    if (!record->handle)
        return false;
    if (record->kind == OMPI_REQUEST)
        return ompi_table_find(&ompi_request_handles, OMPI_REQUEST, record->handle);
    if (record->kind != OMPI_DATATYPE)
        return ompi_object_find(record->kind, record->handle);
    const struct ompi_datatype *type = ompi_datatype_find(record->handle);
    return type && type->user_references > 0;
}

/* The leaks, by the call that made them. */
struct leaks {
    size_t count, unlisted;
    struct opal_place places[ORIGINS_MAX];
    struct {
        const struct record *first;
        size_t count;
    } at[ORIGINS_MAX];
};

static void add_leak(struct leaks *leaks, const struct record *record)
{
    const struct opal_place place = ompi_origin_place(&record->origin);
    size_t i = 0;
    while (i < leaks->count &&
           (leaks->places[i].offset != place.offset || leaks->places[i].file != place.file ||
            leaks->at[i].first->origin.call != record->origin.call))
        i++;
    if (i == ORIGINS_MAX) {
        leaks->unlisted++;
        return;
    }
    if (i == leaks->count) {
        leaks->places[leaks->count++] = place;
        leaks->at[i].first = record;
    }
    leaks->at[i].count++;
}

static void add_leaks(struct leaks *leaks, struct ompi_records *records)
{
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = ompi_record_of(records, ompi_handle_from_int((int)i));
        if (is_left(record))
            add_leak(leaks, record);
    }
}

static void print_leaks(FILE *out, const struct leaks *leaks)
{
    static const char *const nouns[] = {
        [OMPI_COMM] = "communicator", [OMPI_DATATYPE] = "datatype", [OMPI_FILE] = "open file",
        [OMPI_GROUP] = "group",       [OMPI_INFO] = "info object",  [OMPI_MESSAGE] = "message",
        [OMPI_OP] = "operation",      [OMPI_REQUEST] = "request",   [OMPI_WIN] = "window"};
    char *names[ORIGINS_MAX];
    opal_name_places(leaks->places, leaks->count, names);
    fputs("\nleaked these\n", out);
    for (size_t i = 0; i < leaks->count; i++) {
        const struct record *first = leaks->at[i].first;
        fprintf(out, "%zu %s%s of %s, from %s\n", leaks->at[i].count, nouns[first->kind],
                leaks->at[i].count > 1 ? "s" : "", first->origin.call,
                names[i] ? names[i] : "the program");
        free(names[i]);
    }
    if (leaks->unlisted > 0)
        fprintf(out, "and %zu more\n", leaks->unlisted);
}

void ompi_report_leaks(void)
{
    struct leaks leaks = {0};
    char *text = NULL;
    size_t length;
    opal_lock(&lock);
    add_leaks(&leaks, &requests);
    add_leaks(&leaks, &others);
    FILE *out = leaks.count > 0 ? open_memstream(&text, &length) : NULL;
    if (out)
        print_leaks(out, &leaks);
    if (out && fclose(out) == 0 && !opal_job_tell(OPAL_FINDING_REMARK, text, length))
        opal_log("%.*s", (int)length - 2, text + 1);
    free(text);
    ompi_records_clear(&requests);
    ompi_records_clear(&others);
    opal_unlock(&lock);
}
