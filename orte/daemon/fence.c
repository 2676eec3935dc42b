/* Fences: each daemon waits for its own ranks and for the subtrees that hold members, then passes
 * their data up. mpirun sends all of it down again. */
#include <stdlib.h>
#include <string.h>

#include "opal/list.h"
#include "orte/daemon/exchange.h"
#include "orte/daemon/tree.h"

/* Its members name a fence: the same ranks cannot begin another before it is released. */
struct fence {
    struct opal_list link;
    struct orte_bytes members;
    struct orte_bytes data;
    uint32_t awaited;
    struct orte_waiter waiter; /* empty unless this host has members, and they have arrived */
};

static struct opal_list fences = {&fences, &fences};
static bool has_given_up;

void orte_waiter_answer(struct orte_waiter waiter, pmix_status_t status, const void *data,
                        size_t length)
{
    struct orte_bytes copy = {0};
    if (length > 0)
        orte_put(&copy, data, length);
    waiter.done(status, copy.data, length, waiter.context, free, copy.data);
}

/* The reader is damaged if one of them does not exist, or no longer does. */
static struct orte_reader take_members(struct orte_reader *message)
{
    struct orte_reader members = *message;
    for (uint32_t left = orte_take_count(message, sizeof(struct orte_process)); left > 0; left--) {
        const struct orte_process member = orte_take_process(message);
        const struct orte_job *job = orte_job_find(member.job);
        if (!job || (member.rank >= job->plan.rank_count && member.rank != ORTE_EVERY_RANK))
            message->damaged = true;
    }
    members.left -= message->left;
    return members;
}

/* Returns 1 if that host is under a branch of ours that was not `counted` yet. */
static uint32_t count_branch(bool *counted, uint32_t host)
{
    const uint32_t branch = orte_tree_branch(orte_daemon.host, host);
    if (branch == ORTE_EVERY_HOST || counted[branch])
        return 0;
    counted[branch] = true;
    return 1;
}

/* How many of this host and its children have members in their subtrees. */
static uint32_t count_contributors(struct orte_reader members)
{
    bool *counted = orte_new(orte_daemon.hosts.count, sizeof *counted);
    uint32_t contributors = 0;
    for (uint32_t left = orte_take_number(&members); left > 0; left--) {
        const struct orte_process member = orte_take_process(&members);
        const struct orte_plan *plan = &orte_job_find(member.job)->plan;
        if (member.rank != ORTE_EVERY_RANK) {
            contributors += count_branch(counted, plan->ranks[member.rank].host);
            continue;
        }
        for (uint32_t host = 0; host < plan->host_count; host++)
            if (plan->hosts[host].rank_count > 0)
                contributors += count_branch(counted, host);
    }
    free(counted);
    return contributors;
}

static struct fence *find(struct orte_reader members)
{
    opal_list_for_each (link, &fences) {
        struct fence *fence = opal_container_of(link, struct fence, link);
        if (fence->members.length == members.left &&
            memcmp(fence->members.data, members.at, members.left) == 0)
            return fence;
    }
    return NULL;
}

static void arrive(struct orte_reader *message, struct orte_waiter waiter)
{
    const struct orte_reader members = take_members(message);
    message->damaged |= has_given_up;
    if (message->damaged)
        return;
    struct fence *fence = find(members);
    if (!fence) {
        fence = orte_new(1, sizeof *fence);
        orte_put(&fence->members, members.at, members.left);
        fence->awaited = count_contributors(members);
        opal_list_append(&fences, &fence->link);
    }
    if (waiter.done)
        fence->waiter = waiter;
    orte_put(&fence->data, message->at, message->left);
    if (--fence->awaited > 0)
        return;

    const bool is_root = orte_daemon.host == 0;
    struct orte_bytes result = is_root ? orte_message_to(ORTE_EVERY_HOST) : orte_message();
    orte_put(&result, fence->members.data, fence->members.length);
    orte_put(&result, fence->data.data, fence->data.length);
    orte_bytes_free(&fence->data);
    if (is_root)
        orte_send_down(ORTE_RELEASE, &result);
    else
        orte_send_direct(orte_tree_parent(orte_daemon.host), ORTE_FENCE, &result);
}

void orte_fence_on_local(uint32_t unused, struct orte_reader *message)
{
    (void)unused;
    const struct orte_waiter waiter = orte_take_waiter(message);
    arrive(message, waiter);
    if (message->damaged)
        orte_waiter_answer(waiter, PMIX_ERR_BAD_PARAM, NULL, 0);
}

void orte_fence_whole_job(uint32_t job, struct orte_waiter waiter, const void *data, size_t length)
{
    struct orte_bytes fence = {0};
    orte_put_number(&fence, 1);
    orte_put_process(&fence, (struct orte_process){job, ORTE_EVERY_RANK});
    orte_put(&fence, data, length);
    arrive(&(struct orte_reader){.at = fence.data, .left = fence.length}, waiter);
    orte_bytes_free(&fence);
}

void orte_fence_on_arrival(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_reader copy = *message; /* the job may have been ended meanwhile */
    arrive(&copy, (struct orte_waiter){0});
}

static void release(struct fence *fence, pmix_status_t status, const void *data, size_t length)
{
    if (fence->waiter.done)
        orte_waiter_answer(fence->waiter, status, data, length);
    opal_list_remove(&fence->link);
    orte_bytes_free(&fence->members);
    orte_bytes_free(&fence->data);
    free(fence);
}

void orte_fence_on_release(uint32_t host, struct orte_reader *message)
{
    (void)host;
    struct orte_reader rest = *message; /* a host that was added later does not know the job */
    const struct orte_reader members = take_members(&rest);
    struct fence *fence = rest.damaged ? NULL : find(members);
    if (fence)
        release(fence, PMIX_SUCCESS, rest.at, rest.left);
}

void orte_fence_forget_job(uint32_t job)
{
    opal_list_for_each (link, &fences) {
        struct fence *fence = opal_container_of(link, struct fence, link);
        struct orte_reader members = {.at = fence->members.data, .left = fence->members.length};
        bool has_job = false;
        for (uint32_t left = orte_take_number(&members); left > 0; left--)
            has_job |= orte_take_process(&members).job == job;
        if (has_job)
            release(fence, PMIX_ERR_UNREACH, NULL, 0);
    }
}

void orte_fence_give_up(void)
{
    has_given_up = true;
    opal_list_for_each (link, &fences)
        release(opal_container_of(link, struct fence, link), PMIX_ERR_UNREACH, NULL, 0);
}
