/*-------------------------------------------------------------------------
 *
 * equalities.c
 *	  Tells how the planner's estimate of an equality or a list would change with its value.
 *
 * The planner gives each of a column's most common values its own frequency, and all
 * other values one estimate.  We keep the hashes of the common ones.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/equalities.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "internal.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/arrayaccess.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/* Beyond this, a search of the common values costs more than it can save. */
#define MAX_COMMON_VALUES 1000

typedef struct Equality
{
	Estimate	base;
	bool		negated;
	double		one_row;		/* the planner expects no less */
	double		not_null;
	double		other;			/* for a value that is not a common one */
	double		learned;

	int			ncommon;
	uint32	   *hashes;
	float4	   *frequencies;
	FmgrInfo	hash;
	Oid			collation;

	/* for a list */
	int			length;			/* as it was learned, or 0 for one value */
	int16		typlen;
	bool		typbyval;
	char		typalign;
} Equality;

static double
Frequency(Equality *equality, Datum value)
{
	uint32		hash;

	if (equality->ncommon == 0)
		return equality->other;
	hash = DatumGetUInt32(FunctionCall1Coll(&equality->hash, equality->collation, value));
	for (int i = 0; i < equality->ncommon; i++)
	{
		if (equality->hashes[i] == hash)
			return equality->frequencies[i];
	}
	return equality->other;
}

/* Also returns the length of a list, which is at least 1. */
static double
ShareOf(Equality *equality, Datum value, int *length)
{
	double		sum = 0;

	if (equality->length == 0)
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
			Datum		element = array_iter_next(&iter, &isnull, i, equality->typlen,
												  equality->typbyval, equality->typalign);

			sum += isnull ? 0 : Frequency(equality, element);
		}
		*length = Max(count, 1);
	}
	sum = Min(sum, 1.0);
	return Max(equality->negated ? equality->not_null - sum : sum, equality->one_row);
}

static double
EqualityChange(Estimate *estimate, const NullableDatum *operands)
{
	Equality   *equality = (Equality *) estimate;
	int			length = 0;
	double		change = ChangeFactor(equality->learned,
									  ShareOf(equality, operands[estimate->operands[0]].value, &length));

	return length == 0 ? change : Max(change, ChangeFactor(equality->length, length));
}

/* Returns false if the values cannot be told apart. */
static bool
ReadCommonValues(Equality *equality, const Comparison *comparison, Oid operator, MemoryContext context)
{
	VariableStatData *column = comparison->column;
	AttStatsSlot slot;
	RegProcedure column_hash;
	RegProcedure value_hash;
	bool		usable;
	bool		is_default;
	double		rest = equality->not_null;

	if (!statistic_proc_security_check(column, get_opcode(operator)) ||
		!get_attstatsslot(&slot, column->statsTuple, STATISTIC_KIND_MCV, InvalidOid,
						  ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
		return true;

	usable = slot.nvalues <= MAX_COMMON_VALUES &&
		get_op_hash_functions_ext(operator, column->vartype, &column_hash, &value_hash);
	if (usable)
	{
		FmgrInfo	hash;

		fmgr_info(column_hash, &hash);
		fmgr_info_cxt(value_hash, &equality->hash, context);
		equality->ncommon = slot.nvalues;
		equality->hashes = MemoryContextAlloc(context, slot.nvalues * sizeof(uint32));
		equality->frequencies = MemoryContextAlloc(context, slot.nvalues * sizeof(float4));
		for (int i = 0; i < slot.nvalues; i++)
		{
			equality->hashes[i] = DatumGetUInt32(FunctionCall1Coll(&hash, equality->collation, slot.values[i]));
			equality->frequencies[i] = slot.numbers[i];
			rest -= slot.numbers[i];
		}

		/* the others share what is left, and none is more common than these */
		equality->other = Max(rest, 0) / Max(get_variable_numdistinct(column, &is_default) - slot.nvalues, 1);
		equality->other = Min(equality->other, slot.numbers[slot.nvalues - 1]);
	}
	free_attstatsslot(&slot);
	return usable;
}

/*
 * Make the estimate for a comparison by "=" or "<>", or set it to NULL if every
 * value has the same one.  Returns false if we cannot follow the planner.
 */
bool
MakeEqualityEstimate(const Comparison *comparison, bool negated, MemoryContext context, Estimate **estimate)
{
	VariableStatData *column = comparison->column;
	Oid			operator = negated ? get_negator(comparison->operator) : comparison->operator;
	bool		is_default;
	Equality	equality = {
		.base = {EqualityChange, {comparison->operand, -1}},
		.negated = negated,
		.one_row = 1.0 / Max(column->rel->tuples, 1.0),
		.not_null = 1.0,
		.other = 1.0 / get_variable_numdistinct(column, &is_default),
		.collation = comparison->collation,
	};

	*estimate = NULL;
	if (HeapTupleIsValid(column->statsTuple) && !column->isunique && OidIsValid(operator))
	{
		equality.not_null -= ((Form_pg_statistic) GETSTRUCT(column->statsTuple))->stanullfrac;
		if (!ReadCommonValues(&equality, comparison, operator, context))
			return false;
	}
	if (equality.ncommon == 0 && !comparison->is_array)
		return true;

	if (comparison->is_array)
	{
		equality.length = 1;
		get_typlenbyvalalign(get_base_element_type(comparison->value->consttype),
							 &equality.typlen, &equality.typbyval, &equality.typalign);
	}
	equality.learned = ShareOf(&equality, comparison->value->constvalue, &equality.length);
	*estimate = memcpy(MemoryContextAlloc(context, sizeof(equality)), &equality, sizeof(equality));
	return true;
}
