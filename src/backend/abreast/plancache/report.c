/*-------------------------------------------------------------------------
 *
 * report.c
 *	  Lists the statements that this session remembers, for its view.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/report.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "serve.h"

/* A StatementReport for each statement that this session remembers. */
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
		StatementReport *report = palloc0(sizeof(StatementReport) + length + 1);
		Reason		reason;
		dlist_iter	classes;

		/* the caches can give way in any allocation */
		reports = lappend(reports, report);
		if (freed != ShapesFreed)
			return AbreastPlanCacheSessionStatements();

		report->kind = shape->kind;
		report->text = memcpy(report + 1, shape->text,
							  pg_mbcliplen(shape->text, length, length));
		report->bytes = shape->bytes;
		report->usage.database = MyDatabaseId;
		report->usage.query_id = shape->query->queryId;
		memcpy(report->usage.calls, shape->calls, sizeof(shape->calls));
		reason = shape->obstacle != REASON_NONE ?
			shape->obstacle : shape->reason;
		if (reason != REASON_NONE)
			report->usage.reason = PlanCacheDeclines.counter_names[reason];

		dlist_foreach(classes, &shape->classes)
		{
			PlanClass  *class = dlist_container(PlanClass, link, classes.cur);

			report->bytes += class->item.bytes;
			report->nclasses[class->level]++;
		}
	}
	return reports;
}
