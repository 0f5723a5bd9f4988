/*-------------------------------------------------------------------------
 *
 * patterns.c
 *	  Gives a trial the index conditions that stock makes from a pattern.
 *
 * The planner turns a constant pattern's fixed prefix into bounds, and makes
 * none for a parameter.  We make them from the hint, with an operand in place
 * of each bound.  A hit asks the same support function for its own pattern's,
 * and is served only if those have the same operators (PLANCACHE-22).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/patterns.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "private.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Is this LIKE, ILIKE, "^@", or a match with a regular expression? */
bool
IsPatternMatch(Node *clause)
{
	if (!IsA(clause, OpExpr))
		return false;
	switch (get_func_support(get_opcode(((OpExpr *) clause)->opno)))
	{
		case F_TEXTICLIKE_SUPPORT:
		case F_TEXTICREGEXEQ_SUPPORT:
		case F_TEXTLIKE_SUPPORT:
		case F_TEXTREGEXEQ_SUPPORT:
		case F_TEXT_STARTS_WITH_SUPPORT:
			return true;
		default:
			return false;
	}
}

/*
 * A support function has made no conditions for a column of an index.  Return
 * those that it would have made of a constant.
 */
List *
TrialIndexConditions(Trial *trial, SupportRequestIndexCondition *request)
{
	OpExpr	   *clause = (OpExpr *) request->node;
	Node	   *pattern;
	Const	   *hint;
	PrefixRule	rule = {0};
	List	   *conditions;

	/* the values of any other such clause are pinned when it is estimated */
	if (!IsPatternMatch(request->node) || request->indexarg != 0 ||
		BareParam(pattern = lsecond(clause->args)) == NULL)
		return NIL;

	hint = castNode(Const, ReplaceParams(pattern, ParamValue, trial->hints));
	rule.support = get_func_support(request->funcid);
	rule.operator = clause->opno;
	rule.collation = clause->inputcollid;
	rule.column_type = exprType(linitial(clause->args));
	rule.pattern_type = hint->consttype;
	rule.pattern_collation = hint->constcollid;
	rule.opfamily = request->opfamily;
	rule.index_collation = request->indexcollation;

	conditions = PrefixConditions(&rule, hint->constvalue);
	if (list_length(conditions) > MAX_PREFIX_CONDITIONS)
	{
		PinTrialInputs(trial, pattern);
		return NIL;
	}
	foreach_node(OpExpr, condition, conditions)
		rule.operators[foreach_current_index(condition)] = condition->opno;

	/* a pattern that does give conditions may deserve another plan */
	if (conditions == NIL)
		(void) AddPrefixOperand(trial, pattern, &rule, hint);

	foreach_node(OpExpr, condition, conditions)
	{
		Param	   *bound;

		rule.nth = foreach_current_index(condition);
		bound = AddPrefixOperand(trial, pattern, &rule,
								 lsecond_node(Const, condition->args));
		if (bound == NULL)
			return NIL;
		condition->args = list_make2(linitial(clause->args), bound);
	}
	return conditions;
}
