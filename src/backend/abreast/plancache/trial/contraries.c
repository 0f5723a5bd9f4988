/*-------------------------------------------------------------------------
 *
 * contraries.c
 *	  Finds the estimates that may work against the others.
 *
 * Most estimates favour a plan that stops early as they rise, and the evidence
 * for such a plan counts on that.  But the more rows match under a NOT or on
 * the inner side of an anti-join, the fewer pass.  And a subquery's LIMIT is
 * also the number of rows that it gives the query above (PLANCACHE-9).
 *
 * We need not know which way such an estimate works.  To mark one for nothing
 * costs only some more plannings.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/contraries.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

/* Is a table on the inner side of an anti-join?  NULL stands for any. */
static bool
IsAntiJoined(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel != NULL && rel->top_parent != NULL)
		rel = rel->top_parent;
	foreach_node(SpecialJoinInfo, join, root->join_info_list)
	{
		if (join->jointype == JOIN_ANTI &&
			(rel == NULL || bms_overlap(rel->relids, join->syn_righthand)))
			return true;
	}
	return false;
}

static bool
IsContrary(const Note *note, PlannerInfo *root)
{
	if (note->kind != NOTE_LIMIT && IsAntiJoined(root, note->rel))
		return true;
	while ((root = root->parent_root) != NULL)
	{
		if (IsAntiJoined(root, NULL) ||
			(note->kind == NOTE_LIMIT && root->parse->limitCount != NULL))
			return true;
	}
	return false;
}

/* Mark those among the notes, from the nth on, that a query has just led to. */
void
MarkContraries(Trial *trial, int n, PlannerInfo *root, bool negated)
{
	ListCell   *cell;

	for_each_from(cell, trial->notes, n)
	{
		Note	   *note = lfirst(cell);

		note->contrary = negated || IsContrary(note, root);
	}
}
