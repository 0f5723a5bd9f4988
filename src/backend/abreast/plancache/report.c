/*-------------------------------------------------------------------------
 *
 * report.c
 *	  Lists this session's statements for its view, and puts the causes of
 *	  both views into words.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/report.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/executor_reuse.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "serve.h"
#include "utils/memutils.h"

/* What was last used up to this tick is an earlier session's. */
static uint64 clock_at_start;

/*
 * The process has another session.  The entries stay, but the view is to show
 * only what that session does with them (PLANCACHE-29).  Those that the last
 * one did not use have been through this already.
 */
void
StartNextSessionsReport(void)
{
	dlist_iter	items;

	dlist_foreach(items, &AbreastCacheItems)
	{
		CacheItem  *item = dlist_container(CacheItem, link, items.cur);
		Entry	   *entry = EntryOfItem(item);
		Shape	   *shape;
		dlist_iter	classes;

		if (item->last_used <= clock_at_start)
			break;
		if (entry == NULL)
			continue;

		shape = &entry->shape;
		shape->inherited = true;
		MemoryContextSetIdentifier(shape->context, NULL);
		shape->earlier_calls = Min(shape->earlier_calls +
								   shape->calls[LEVEL_ANALYSIS], PG_UINT8_MAX);
		memset(shape->calls, 0, sizeof(shape->calls));
		dlist_foreach(classes, &shape->classes)
		{
			PlanClass  *class = dlist_container(PlanClass, link, classes.cur);
			Cause		refusal;

			class->earlier_runs = AbreastKeptExecutorRuns(class->plan, &refusal);
		}
	}
	clock_at_start = AbreastCacheClock;
}

/* Add a report to a list.  It has room for a text of this length. */
static StatementReport *
AddReport(List **reports, Size length)
{
	StatementReport *report = palloc0(sizeof(StatementReport) + length + 1);

	report->usage.database = MyDatabaseId;
	report->usage.planned = report->usage.refused = NO_CAUSE;
	*reports = lappend(*reports, report);
	return report;
}

static void
ReportText(StatementReport *report, const char *text, Size length)
{
	report->text = memcpy(report + 1, text, pg_mbcliplen(text, length, length));
}

/* This allocates nothing. */
static void
ReportShape(StatementReport *report, Shape *shape)
{
	StatementUsage *usage = &report->usage;
	Reason		reason = shape->obstacle != REASON_NONE ?
		shape->obstacle : shape->reason;
	dlist_iter	iter;

	report->has_shape = true;
	report->kind = shape->kind;
	report->bytes = shape->bytes;
	usage->query_id = shape->query->queryId;
	memcpy(usage->calls, shape->calls, sizeof(shape->calls));

	/* a trial that has succeeded leaves no reason, though values may miss */
	if (shape->cause.kind != CAUSE_UNKNOWN &&
		(reason == shape->cause.reason || reason == REASON_NONE))
		usage->planned = shape->cause;
	else if (reason != REASON_NONE)
		usage->planned.reason = reason;

	dlist_foreach(iter, &shape->classes)
	{
		PlanClass  *class = dlist_container(PlanClass, link, iter.cur);
		int64		runs;

		report->bytes += class->item.bytes;
		report->nclasses[class->level]++;
		runs = AbreastKeptExecutorRuns(class->plan, &usage->refused);
		usage->kept += runs - Min(runs, class->earlier_runs);
		if (NeedsConstants(class))
			usage->refused = AbreastKeptExecutorNotCached("copied plan");
	}
}

/*
 * The generic plan of an unnamed statement, or of an expression of PL/pgSQL's,
 * is asked for just once.
 */
static bool
ReusesGenericPlan(CachedPlanSource *source)
{
	return source->num_generic_plans > 1 && source->query_list != NIL &&
		linitial_node(Query, source->query_list)->commandType != CMD_UTILITY &&
		source != AbreastPlanCacheUnnamedSource;
}

static void
ReportPrepared(List **reports, CachedPlanSource *source)
{
	Prepared   *prepared = FindPrepared(source, false);
	bool		has_shape = prepared != NULL && prepared->shape.query != NULL;
	StatementReport *report;
	Size		length;

	if (!has_shape && !ReusesGenericPlan(source))
		return;
	length = strnlen(source->query_string, MAX_TEXT_LENGTH);
	report = AddReport(reports, length);
	ReportText(report, source->query_string, length);
	report->kind = "prepared";
	if (has_shape)
		ReportShape(report, &prepared->shape);
	else
		report->usage.query_id =
			linitial_node(Query, source->query_list)->queryId;

	report->usage.generic = source->num_generic_plans;
	if (source->gplan != NULL)
		report->usage.kept += AbreastKeptExecutorRuns(source->gplan,
													  &report->usage.refused);
}

/* A StatementReport for each statement that has a shape or a generic plan. */
List *
AbreastPlanCacheSessionStatements(void)
{
	List	   *reports = NIL;
	uint64		freed = ShapesFreed;
	dlist_iter	iter;

	dlist_foreach(iter, &AllShapes)
	{
		Shape	   *shape = dlist_container(Shape, link, iter.cur);
		Size		length = strnlen(shape->text, MAX_TEXT_LENGTH);
		StatementReport *report;
		Entry	   *entry;

		if (!shape->has_template)
			continue;
		entry = (Entry *) ((char *) shape - offsetof(Entry, shape));
		if (entry->item.last_used <= clock_at_start)
			continue;

		/* the caches can give way in any allocation */
		report = AddReport(&reports, length);
		if (freed != ShapesFreed)
			return AbreastPlanCacheSessionStatements();
		if (shape->inherited)
		{
			CopyTextWithoutHoles(entry, (char *) (report + 1));
			report->text = (char *) (report + 1);
		}
		else
			ReportText(report, shape->text, length);
		ReportShape(report, shape);
	}

	/* but no prepared statement does */
	dlist_foreach(iter, AbreastSavedPlanSources)
		ReportPrepared(&reports,
					   dlist_container(CachedPlanSource, node, iter.cur));
	return reports;
}

UsageWords
AbreastPlanCacheDescribeUsage(const StatementUsage *usage)
{
	UsageWords	words = {NULL};
	Cause		refused = usage->refused;

	if (usage->planned.reason != NO_REASON)
	{
		words.reason = PlanCacheDeclines.counter_names[usage->planned.reason];
		words.cause = AbreastDescribeCause(usage->planned, usage->database);
	}

	/* nothing is noted for a plan that has not come far enough to be judged */
	if (refused.reason == NO_REASON && usage->kept == 0)
	{
		bool		is_reused = usage->generic + usage->calls[LEVEL_BOUNDED] +
			usage->calls[LEVEL_ESTIMATES] > 0;

		refused = AbreastKeptExecutorNotCached(is_reused ? "too few executions" :
											   "planned each time");
	}
	if (refused.reason != NO_REASON)
	{
		words.executor_reason = AbreastKeptExecutorReason(refused);
		words.executor_cause = AbreastDescribeCause(refused, usage->database);
	}
	return words;
}
