#include "opal/pmi/store.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/clock.h"
#include "opal/pmi/link.h"
#include "opal/pmi/text.h"

/* A piece's value is one of these marks, and then its bytes. */
enum { MORE = 'm', LAST = 'l' };
enum { VALUE_MAX = 600, KEY_MAX = 64, BASE64 = sodium_base64_VARIANT_URLSAFE_NO_PADDING };

static const uint64_t pause_ns = 50000000, notice_ns = 20000000000;

static char store[OPAL_WORLD_NAME_MAX + 1];
static size_t piece_max; /* in bytes */

weft_status opal_pmi_store_open(const char **name)
{
    char *reply;
    uint32_t value_size = 0;
    weft_status status = opal_pmi_ask(&reply, "cmd=get_maxes");
    if (status != WEFT_OK)
        return status;
    opal_pmi_number(reply, "vallen_max", &value_size);
    free(reply);
    if (value_size < KEY_MAX)
        return WEFT_ERR_PROTOCOL;
    piece_max = (opal_min(value_size, VALUE_MAX) - 2) / 4 * 3;

    status = opal_pmi_ask(&reply, "cmd=get_my_kvsname");
    if (status != WEFT_OK)
        return status;
    size_t length = 0;
    const char *found = opal_pmi_field(reply, "kvsname", &length);
    snprintf(store, sizeof store, "%.*s", (int)length, found ? found : "");
    free(reply);
    *name = store;
    return length > 0 && length < sizeof store ? WEFT_OK : WEFT_ERR_PROTOCOL;
}

weft_status opal_pmi_put_word(const char *key, const char *word)
{
    return opal_pmi_ask(NULL, "cmd=put kvsname=%s key=%s value=%s", store, key, word);
}

weft_status opal_pmi_get_word(const char *key, char **word)
{
    char *reply;
    const weft_status status = opal_pmi_ask(&reply, "cmd=get kvsname=%s key=%s", store, key);
    if (status != WEFT_OK)
        return status;
    size_t length = 0;
    const char *value = opal_pmi_field(reply, "value", &length);
    if (value)
        memmove(reply, value, length);
    reply[length] = '\0';
    *word = reply;
    return WEFT_OK;
}

/* By a digest, since our keys may be long and have any character. */
static void name_piece(char name[KEY_MAX], uint64_t key_digest, uint32_t rank, size_t piece)
{
    snprintf(name, KEY_MAX, "weft-%016llx-%u-%zu", (unsigned long long)key_digest, rank, piece);
}

weft_status opal_pmi_put(uint32_t rank, const char *key, const void *data, size_t length)
{
    const size_t count = length == 0 ? 1 : (length + piece_max - 1) / piece_max;
    weft_status status = WEFT_OK;
    /* The first piece goes last, so that whoever finds it finds them all. */
    for (size_t piece = count; status == WEFT_OK && piece-- > 0;) {
        char name[KEY_MAX], value[VALUE_MAX] = {piece + 1 < count ? MORE : LAST};
        const size_t start = piece * piece_max;
        if (length > 0)
            sodium_bin2base64(value + 1, sizeof value - 1, (const uint8_t *)data + start,
                              opal_min(piece_max, length - start), BASE64);
        name_piece(name, opal_digest(key, strlen(key)), rank, piece);
        status = opal_pmi_put_word(name, value);
    }
    return status;
}

struct fetch {
    struct opal_pmi_request request;
    uint64_t key_digest;
    uint32_t rank;
    uint64_t start_ns;
    const atomic_bool *gives_up;
    opal_job_fetched *fetched;
    void *context;
    uint8_t *data;
    size_t length, pieces;
};

static void ask_for_piece(struct fetch *fetch)
{
    char name[KEY_MAX];
    name_piece(name, fetch->key_digest, fetch->rank, fetch->pieces);
    snprintf(fetch->request.line, sizeof fetch->request.line, "cmd=get kvsname=%s key=%s", store,
             name);
    opal_pmi_submit(&fetch->request);
}

static weft_status add_piece(struct fetch *fetch, const char *reply, bool *is_whole)
{
    size_t length = 0, decoded;
    const char *value = opal_pmi_field(reply, "value", &length);
    if (length == 0 || (*value != MORE && *value != LAST))
        return WEFT_ERR_PROTOCOL;
    uint8_t *larger = realloc(fetch->data, fetch->length + piece_max);
    if (!larger)
        return WEFT_ERR_NO_MEMORY;
    fetch->data = larger;
    if (sodium_base642bin(larger + fetch->length, piece_max, value + 1, length - 1, NULL, &decoded,
                          NULL, BASE64) != 0)
        return WEFT_ERR_PROTOCOL;
    fetch->length += decoded;
    fetch->pieces++;
    *is_whole = *value == LAST;
    return WEFT_OK;
}

static weft_status pause_or_give_up(struct fetch *fetch)
{
    if (opal_now_ns() > fetch->start_ns + notice_ns)
        opal_log_once("pmi-await",
                      "still waiting for the address of rank %u. A launcher that speaks PMI hands "
                      "out addresses only once every rank has started MPI.",
                      fetch->rank);
    fetch->request.not_before_ns = opal_now_ns() + pause_ns;
    return atomic_load(fetch->gives_up) ? WEFT_ERR_CANCELED : WEFT_OK;
}

static void on_piece(struct opal_pmi_request *request, weft_status status, const char *reply)
{
    struct fetch *fetch = opal_container_of(request, struct fetch, request);
    bool is_whole = false;
    if (status == WEFT_OK)
        status = add_piece(fetch, reply, &is_whole);
    else if (status == WEFT_ERR_NOT_FOUND && fetch->gives_up)
        status = pause_or_give_up(fetch);
    if (status == WEFT_OK && !is_whole) {
        ask_for_piece(fetch);
        return;
    }
    fetch->fetched(fetch->context, status, is_whole ? fetch->data : NULL,
                   is_whole ? fetch->length : 0);
    free(fetch->data);
    free(fetch);
}

void opal_pmi_get(uint32_t rank, const char *key, const atomic_bool *gives_up,
                  opal_job_fetched *fetched, void *context)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch) {
        fetched(context, WEFT_ERR_NO_MEMORY, NULL, 0);
        return;
    }
    *fetch = (struct fetch){.request.answered = on_piece,
                            .key_digest = opal_digest(key, strlen(key)),
                            .rank = rank,
                            .start_ns = opal_now_ns(),
                            .gives_up = gives_up,
                            .fetched = fetched,
                            .context = context};
    ask_for_piece(fetch);
}
