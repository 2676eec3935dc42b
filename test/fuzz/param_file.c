/* Input: a parameter or tune file. Each value is then read as every type. */
#include "mca/base/foreign.h"
#include "mca/base/help.h"
#include "mca/base/settings.h"
#include "mca/base/value.h"
#include "test/fuzz/fuzz.h"

/* What weft_info shows of a value must read back as the same. */
static void read_as(enum mca_param_type type, const char *text)
{
    static const char *const choices[] = {"auto", "none", "cma", NULL};
    max_align_t value;
    const struct mca_param param = {"name", type, .value = &value, .choices = choices};
    struct opal_reason reason = {""};
    if (mca_value_parse(&param, text, &reason) != WEFT_OK) {
        REQUIRE(reason.text[0] != '\0');
        return;
    }
    char first[MCA_NUMBER_TEXT_MAX], second[MCA_NUMBER_TEXT_MAX];
    const char *shown = mca_value_text(&param, first);
    REQUIRE(mca_value_parse(&param, shown, &reason) == WEFT_OK);
    REQUIRE(!strcmp(shown, mca_value_text(&param, second)));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    const struct mca_text text = {"input", (const char *)bytes, length};
    struct opal_reason reason = {""};
    if (mca_settings_parse(&text, MCA_FROM_FILE, &reason) != WEFT_OK)
        REQUIRE(!strncmp(reason.text, "input:", strlen("input:")));
    for (const struct mca_setting *setting = mca_settings(); setting; setting = setting->next) {
        REQUIRE(*setting->name && !strpbrk(setting->name, "= \n") && !strchr(setting->value, '\n'));
        REQUIRE(mca_setting_for(&(struct mca_param){.name = setting->name}));
        if (!mca_foreign_find(setting->name))
            mca_guess_offer(&(struct mca_guess){.typed = setting->name}, "btl_tcp_if_include");
        for (enum mca_param_type type = MCA_BOOL; type <= MCA_ENUM; type++)
            read_as(type, setting->value);
    }
    mca_settings_clear();
    return 0;
}
