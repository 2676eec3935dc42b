/* Passes mpirun's news (opal/job/news.h) on to this host's ranks. For the daemon's loop. */
#ifndef ORTE_DAEMON_NEWS_H
#define ORTE_DAEMON_NEWS_H

#include "orte/daemon/daemon.h"

orte_handler orte_news_on_news;

/* Posted by the PMIx server with a process, a waiter and the byte of OPAL_PMIX_NEWS. */
orte_handler orte_news_on_local;

/* The rank has exited. */
void orte_news_forget(struct orte_process process);

#endif
