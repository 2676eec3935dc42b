/* From a parameter's text to its value. Pure, and the same in every locale. */
#ifndef MCA_BASE_VALUE_H
#define MCA_BASE_VALUE_H

#include "mca/base/mca.h"

/* Stores into `*param->value`, and only on success. A string is not copied. */
OPAL_API weft_status mca_value_parse(const struct mca_param *param, const char *text,
                                     struct opal_reason *reason);

/* The present value in its plain form, which may be put in `buffer`. */
enum { MCA_NUMBER_TEXT_MAX = 32 };
OPAL_API const char *mca_value_text(const struct mca_param *param,
                                    char buffer[MCA_NUMBER_TEXT_MAX]);

/* Whether `text` is empty or fits the extended shell pattern `harmless`. If that is NULL, whether
 * it is empty, false, 0 or none. */
OPAL_API bool mca_value_asks_nothing(const char *text, const char *harmless);

#endif
