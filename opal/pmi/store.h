/* The ranks' data in a PMI launcher's store. It takes short texts, so data goes in as pieces of
 * base64. Other ranks see them only after a barrier. Any thread but the link's. */
#ifndef OPAL_PMI_STORE_H
#define OPAL_PMI_STORE_H

#include "opal/job/launcher.h"

/* Asks for the store's name and limits. The name, which is the world's, is static. */
weft_status opal_pmi_store_open(const char **name);

weft_status opal_pmi_put(uint32_t rank, const char *key, const void *data, size_t length);

/* Calls back as opal_job_fetch does, or with `gives_up` as opal_job_await does. */
void opal_pmi_get(uint32_t rank, const char *key, const atomic_bool *gives_up,
                  opal_job_fetched *fetched, void *context);

/* Values that are one word, and stand in the store as they are. Both wait. The caller frees
 * `*word`.
 */
weft_status opal_pmi_put_word(const char *key, const char *word);
weft_status opal_pmi_get_word(const char *key, char **word);

#endif
