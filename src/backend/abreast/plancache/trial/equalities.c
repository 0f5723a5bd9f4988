/*-------------------------------------------------------------------------
 *
 * equalities.c
 *	  The fast path for the estimate of an equality, or of a list of them.
 *
 * The planner gives each of a column's most common values its own frequency,
 * and all other values one estimate.  We keep the hashes of the common ones,
 * which saves reading them all from the statistics for each hit.
 *
 * A value that has a common one's hash gets that one's frequency.  That is
 * rare, and can cost a fit plan, but never a right answer.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/equalities.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "private.h"
#include "utils/array.h"
#include "utils/arrayaccess.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/*
 * The hashes are searched one by one, and take eight bytes each in the class.
 * This allows for ten times the default statistics target.  A column with more
 * is left to estimator.c.
 */
#define MAX_COMMON_VALUES 1000

typedef struct Equality
{
	Estimate	base;
	bool		negated;
	int			param;			/* the number of the value, or of the list */
	double		tuples;
	double		not_null;
	double		other;			/* for a value that is not a common one */

	int			ncommon;
	uint32	   *hashes;
	float4	   *frequencies;
	FmgrInfo   *hash;
	Oid			collation;

	/* for a list */
	bool		is_list;
	int16		typlen;
	bool		typbyval;
	char		typalign;
} Equality;

/* The share of the rows that have this value. */
static double
Frequency(const Equality *equality, Datum value)
{
	uint32		hash;

	if (equality->ncommon == 0)
		return equality->other;
	hash = DatumGetUInt32(FunctionCall1Coll(equality->hash,
											equality->collation, value));
	for (int i = 0; i < equality->ncommon; i++)
	{
		if (equality->hashes[i] == hash)
			return equality->frequencies[i];
	}
	return equality->other;
}

static double
MeasureEquality(const Estimate *estimate, ParamListInfo params)
{
	const Equality *equality = (const Equality *) estimate;
	Datum		value = params->params[equality->param - 1].value;
	double		sum = 0;

	Assert(!params->params[equality->param - 1].isnull);
	if (!equality->is_list)
		sum = Frequency(equality, value);
	else
	{
		AnyArrayType *array = DatumGetAnyArrayP(value);
		int			count = ArrayGetNItems(AARR_NDIM(array), AARR_DIMS(array));
		array_iter	iter;

		array_iter_setup(&iter, array);
		for (int i = 0; i < count; i++)
		{
			bool		isnull;
			Datum		element =
				array_iter_next(&iter, &isnull, i, equality->typlen,
								equality->typbyval, equality->typalign);

			/* no row passes NOT IN with a null */
			sum += isnull ? equality->negated : Frequency(equality, element);
		}
	}

	/* a list can name a value twice */
	sum = Min(sum, equality->not_null);
	return SelectivityOdds(equality->negated ? equality->not_null - sum : sum,
						   equality->tuples);
}

/* Returns false if the values cannot be told apart. */
static bool
ReadCommonValues(Equality *equality, VariableStatData *column, Oid operator,
				 MemoryContext context)
{
	AttStatsSlot slot;
	RegProcedure column_hash;
	RegProcedure value_hash;
	bool		usable;
	bool		is_default;
	double		rest = equality->not_null;

	/* the planner too goes without them, if the user may not see them */
	if (!statistic_proc_security_check(column, get_opcode(operator)) ||
		!get_attstatsslot(&slot, column->statsTuple, STATISTIC_KIND_MCV,
						  InvalidOid,
						  ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
		return true;

	/* that of a row or an array would remember its type's columns */
	usable = slot.nvalues <= MAX_COMMON_VALUES &&
		get_op_hash_functions_ext(operator, column->vartype, &column_hash,
								  &value_hash) &&
		!type_is_rowtype(column->vartype) &&
		!OidIsValid(get_base_element_type(column->vartype));
	if (usable)
	{
		FmgrInfo	hash;

		fmgr_info(column_hash, &hash);
		equality->hash = MemoryContextAlloc(context, sizeof(FmgrInfo));
		fmgr_info_cxt(value_hash, equality->hash, context);
		equality->ncommon = slot.nvalues;
		equality->hashes = MemoryContextAlloc(context,
											  slot.nvalues * sizeof(uint32));
		equality->frequencies =
			MemoryContextAlloc(context, slot.nvalues * sizeof(float4));
		for (int i = 0; i < slot.nvalues; i++)
		{
			equality->hashes[i] =
				DatumGetUInt32(FunctionCall1Coll(&hash, equality->collation,
												 slot.values[i]));
			equality->frequencies[i] = slot.numbers[i];
			rest -= slot.numbers[i];
		}

		/* the others share what is left, and none is more common than these */
		equality->other = Max(rest, 0) /
			Max(get_variable_numdistinct(column, &is_default) - slot.nvalues,
				1);
		equality->other = Min(equality->other, slot.numbers[slot.nvalues - 1]);
	}
	free_attstatsslot(&slot);
	return usable;
}

/*
 * Make, in a context, the estimate for a comparison by "=" or "<>", or set it
 * to NULL if every value has the same one.  Returns false if it is left to the
 * estimator.
 */
bool
MakeEqualityEstimate(const Note *note, MemoryContext context,
					 Estimate **estimate)
{
	Node	   *clause = linitial(note->clauses);
	bool		is_list = IsA(clause, ScalarArrayOpExpr);
	Oid			operator = is_list ?
		((ScalarArrayOpExpr *) clause)->opno : ((OpExpr *) clause)->opno;
	Param	   *value = BareParam(lsecond(ComparedArguments(clause)));
	Equality	equality = {
		.base.measure = MeasureEquality,
		.is_list = is_list,
		.not_null = 1.0,
	};
	VariableStatData column;
	MemoryContext oldcontext;
	bool		usable = true;
	bool		is_default;

	Assert(note->kind == NOTE_EQUALITY && list_length(note->clauses) == 1);
	*estimate = NULL;

	if (value == NULL)
	{
		value = BareParam(linitial(ComparedArguments(clause)));
		operator = get_commutator(operator);
	}
	equality.negated = OidIsValid(operator) &&
		get_oprrest(operator) == F_NEQSEL;
	if (equality.negated)
		operator = get_negator(operator);
	if (value == NULL || !OidIsValid(operator))
		return false;

	examine_variable(note->root, note->column, note->varRelid, &column);
	equality.base.relation = planner_rt_fetch(note->rel->relid,
											  note->root)->relid;
	equality.param = value->paramid;
	equality.tuples = note->rel->tuples;
	equality.other = 1.0 / get_variable_numdistinct(&column, &is_default);
	equality.collation = exprInputCollation(clause);

	/*
	 * for a unique column the planner takes one row, whatever the statistics
	 * say
	 */
	if (HeapTupleIsValid(column.statsTuple) && !column.isunique)
	{
		equality.not_null -=
			((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stanullfrac;
		usable = ReadCommonValues(&equality, &column, operator, context);
	}
	ReleaseVariableStats(column);

	/* with no common values, only a list's estimate can vary */
	if (!usable || (equality.ncommon == 0 && !is_list))
		return usable;

	if (is_list)
		get_typlenbyvalalign(get_base_element_type(value->paramtype),
							 &equality.typlen, &equality.typbyval,
							 &equality.typalign);
	oldcontext = MemoryContextSwitchTo(context);
	equality.base.clauses = copyObject(note->clauses);
	*estimate = memcpy(palloc_object(Equality), &equality, sizeof(equality));
	MemoryContextSwitchTo(oldcontext);
	return true;
}
