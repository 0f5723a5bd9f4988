/*-------------------------------------------------------------------------
 *
 * prefixes.c
 *	  Works out the bounds that a pattern's prefix puts on a scan of an index.
 *
 * Wrong bounds would lose rows, and the right ones depend on the encoding, the
 * collation and the index.  So they always come from the planner's own support
 * function (PLANCACHE-22).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/prefixes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "private.h"

/*
 * The index conditions that stock makes of a pattern, with a null in place of
 * the column.  The request has only what like_support.c reads of one.
 */
List *
PrefixConditions(const PrefixRule *rule, Datum pattern)
{
	Const	   *column = makeNullConst(rule->column_type, -1, InvalidOid);
	Const	   *constant = makeConst(rule->pattern_type, -1,
									 rule->pattern_collation, -1, pattern,
									 false, false);
	SupportRequestIndexCondition request = {
		.type = T_SupportRequestIndexCondition,
		.node = (Node *) make_opclause(rule->operator, BOOLOID, false,
									   (Expr *) column, (Expr *) constant,
									   InvalidOid, rule->collation),
		.opfamily = rule->opfamily,
		.indexcollation = rule->index_collation,
		.lossy = true,
	};
	Datum		conditions = OidFunctionCall1(rule->support,
											  PointerGetDatum(&request));

	/* so the plan still tests the pattern itself */
	Assert(request.lossy);
	return (List *) DatumGetPointer(conditions);
}

/*
 * Turn a pattern into the bound that a rule stands for, unless it stands for
 * none.  Returns false if the pattern gives other conditions than the rule's.
 *
 * The rules for one clause and index come in a row, and the first leaves the
 * conditions in *conditions for the rest.
 */
bool
ApplyPrefixRule(const PrefixRule *rule, Datum *value, List **conditions)
{
	if (rule->nth == 0)
		*conditions = PrefixConditions(rule, *value);
	if (list_length(*conditions) > MAX_PREFIX_CONDITIONS)
		return false;
	for (int i = 0; i < MAX_PREFIX_CONDITIONS; i++)
	{
		OpExpr	   *condition = i < list_length(*conditions) ?
			list_nth_node(OpExpr, *conditions, i) : NULL;

		if (rule->operators[i] != (condition ? condition->opno : InvalidOid))
			return false;
		if (condition != NULL && i == rule->nth)
			*value = lsecond_node(Const, condition->args)->constvalue;
	}
	return true;
}
