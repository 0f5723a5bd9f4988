/*-------------------------------------------------------------------------
 *
 * self_check.c
 *	  In builds with assertions, does stock's work for each hit as well, and
 *	  compares.
 *
 * A check changes nothing that it observes.  It comes after the hit has
 * decided all that it does, it works on copies, and it gives back the locks
 * that it takes.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/self_check.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef USE_ASSERT_CHECKING

#include "abreast/self_check.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "serve.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

/* Stock's way to the same result, and what that is done from. */
typedef struct Check
{
	const char *text;
	Node	   *(*run) (struct Check *check);
	Entry	   *entry;
	Shape	   *shape;
	Choice	   *choice;
	Node	   *result;			/* NULL if nothing can be said */
} Check;

/*
 * Do stock's work.  It must report nothing, since the hit did not
 * (PLANCACHE-4).  Nothing can be said if the catalogs change meanwhile.
 */
static bool
Run(void *arg)
{
	Check	   *check = arg;
	post_parse_analyze_hook_type hook = post_parse_analyze_hook;
	MemoryContext context = CurrentMemoryContext;
	uint64		changes = CatalogChanges;
	uint64		messages = MessageCount;

	post_parse_analyze_hook = NULL;
	PG_TRY();
	{
		check->result = check->run(check);
	}
	PG_CATCH();
	{
		int			category = ERRCODE_TO_CATEGORY(geterrcode());
		ErrorData  *error;

		post_parse_analyze_hook = hook;
		MemoryContextSwitchTo(context);
		if (changes == CatalogChanges &&
			(category == ERRCODE_DATA_EXCEPTION ||
			 category == ERRCODE_FEATURE_NOT_SUPPORTED ||
			 category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION))
		{
			error = CopyErrorData();
			elog(PANIC,
				 "the plan cache served a statement that fails with \"%s\": %s",
				 error->message, check->text);
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
	post_parse_analyze_hook = hook;

	if (changes == CatalogChanges && messages != MessageCount &&
		log_min_messages >= WARNING && !log_lock_waits)
		elog(PANIC,
			 "the plan cache served a statement that reports a message: %s",
			 check->text);
	return changes == CatalogChanges;
}

static Node *
RunStock(Check *check)
{
	/* a lock would take those in, and hide that the hit had not */
	if (!abreast_plan_cache_check || AbreastInvalidationsArePending())
		return NULL;
	return RunGuarded(Run, check, false) ? check->result : NULL;
}

static Node *
Analyse(Check *check)
{
	RawStmt    *raw = linitial_node(RawStmt, pg_parse_query(check->text));
	int			ntypes = check->entry->ndeclared;
	Oid		   *types = NULL;

	if (ntypes < 0)
		return (Node *) pg_analyze_and_rewrite_fixedparams(raw, check->text,
														   NULL, 0, NULL);
	if (ntypes > 0)
		types = memcpy(palloc_array(Oid, ntypes), check->entry->declared_types,
					   ntypes * sizeof(Oid));
	return (Node *) pg_analyze_and_rewrite_varparams(raw, check->text, &types,
													 &ntypes, NULL);
}

/*
 * The entry's query, with these literals, must be the one that stock makes
 * (PLANCACHE-1).
 */
void
CheckAnalysis(Entry *entry, ParamListInfo values, const TextMatch *match)
{
	Check		check = {match->text, Analyse, entry};
	List	   *queries = entry->dependencies.valid ?
		(List *) RunStock(&check) : NIL;
	Query	   *stock;
	Query	   *ours;

	if (queries == NIL)
		return;
	stock = linitial_node(Query, queries);
	ours = InstantiateQuery(&entry->shape, values, match);
	if (list_length(queries) != 1 || !equal(stock, ours) ||
		stock->queryId != ours->queryId ||
		stock->stmt_location != ours->stmt_location ||
		stock->stmt_len != ours->stmt_len)
		elog(PANIC, "the plan cache has another query than analysis makes: %s",
			 match->text);
}

static Node *
MakePlan(Check *check)
{
	return (Node *) standard_planner(InstantiateQuery(check->shape,
													  check->choice->values,
													  check->choice->match),
									 check->text, check->shape->cursor_options,
									 check->choice->values);
}

static bool
CollectConstants(Node *node, List **constants)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const))
		*constants = lappend(*constants, node);
	return expression_tree_walker(node, CollectConstants, constants);
}

static void
CollectPlanConstants(Plan *plan, void *constants)
{
	foreach_ptr(NodePointer, field, PlanExpressions(plan))
		CollectConstants(*field, constants);
}

/* Whatever the plans are, ours must miss no partition (PLANCACHE-19). */
static void
CheckPartitions(Shape *shape, PlannedStmt *stock, PlannedStmt *ours)
{
	foreach_oid(table, stock->relationOids)
	{
		if (!list_member_oid(ours->relationOids, table) &&
			get_rel_relispartition(table) && PlanScans(stock, table))
			elog(PANIC,
				 "the plan cache lacks a partition that the planner scans: %s",
				 shape->text);
	}
}

/*
 * Stock may choose another plan for these values.  If it chooses the same
 * nodes, ours must come to each of the constants that it has folded
 * (PLANCACHE-7).
 */
void
CheckChoice(Shape *shape, Choice *choice)
{
	Check		check = {shape->text, MakePlan, NULL, shape, choice};
	PlannedStmt *stock = choice->class && choice->class->dependencies.valid ?
		(PlannedStmt *) RunStock(&check) : NULL;
	List	   *stock_constants = NIL;
	List	   *our_constants = NIL;

	if (stock == NULL)
		return;
	CheckPartitions(shape, stock,
					linitial_node(PlannedStmt, choice->class->plan->stmt_list));
	if (JudgePlan(stock) != REASON_NONE ||
		!PlansAgree(stock,
					linitial_node(PlannedStmt, choice->class->plan->stmt_list),
					NULL, NULL))
	{
		AbreastCount(&PlanCacheCounters, PLANS_OTHER_THAN_STOCK);
		return;
	}

	VisitPlans(stock, CollectPlanConstants, &stock_constants);
	VisitPlans(linitial_node(PlannedStmt, PlanWithConstants(choice)),
			   CollectPlanConstants, &our_constants);

	foreach_node(Const, constant, stock_constants)
	{
		bool		found = false;

		foreach_node(Const, known, our_constants)
			found |= known->constlen == constant->constlen &&
			known->constbyval == constant->constbyval &&
			HasValue(known, constant->constvalue, constant->constisnull);
		if (!found)
			elog(PANIC,
				 "the plan cache lacks a constant that the planner makes: %s",
				 shape->text);
	}
}

#endif							/* USE_ASSERT_CHECKING */
