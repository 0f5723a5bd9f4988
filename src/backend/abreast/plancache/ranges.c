/*-------------------------------------------------------------------------
 *
 * ranges.c
 *	  Tells how the planner's estimate of a range would change with its bounds.
 *
 * We keep the column's histogram and common values as numbers, so this serves the
 * numeric and the time types.  A lower and an upper bound make one estimate.
 *
 * For a bound in the histogram's first or last bucket, the planner reads the column's
 * true end from an index.  That can move at any time, so no class has a bound that
 * leaves only such a tail.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/ranges.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "internal.h"
#include "optimizer/paths.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#define MAX_POINTS	1001

/* The column's true end can double an estimate of less than so many buckets. */
#define TAIL_BUCKETS 2
#define SMALL_BUCKET 2

typedef enum Scale
{
	SCALE_NONE,
	SCALE_NUMBER,
	SCALE_TIME,
} Scale;

/* How a column's values are spread. */
typedef struct Distribution
{
	double		one_row;
	double		nulls;
	double		rest;			/* the share of rows that the histogram covers */
	int			npoints;
	double	   *points;
	int			ncommon;
	double	   *common;			/* each value, and then its frequency */
} Distribution;

/* One side of a range, as the planner met it. */
typedef struct Bound
{
	RelOptInfo *rel;
	Node	   *column;
	int			side;			/* 0 for a lower bound, and 1 for an upper */
	bool		inclusive;
	bool		is_conjunct;	/* is it ANDed with the table's other
								 * conditions? */
	int			operand;
	Const	   *value;
	double		selectivity;	/* by the planner's reckoning */
	double		tail;			/* the share that is too small to follow, or 0 */
	Distribution *distribution; /* NULL for a constant, or if we cannot read
								 * it */
} Bound;

typedef struct Range
{
	Estimate	base;
	Distribution distribution;
	Oid			types[2];
	bool		inclusive[2];
	double		ends[2];		/* as learned; infinite if there is none */
	double		learned;
	double		tail;
} Range;

static Scale
ScaleOf(Oid type)
{
	if (type == INT2OID || type == INT4OID || type == INT8OID ||
		type == FLOAT4OID || type == FLOAT8OID || type == NUMERICOID)
		return SCALE_NUMBER;
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID ? SCALE_TIME : SCALE_NONE;
}

static double
AsNumber(Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
		case DATEOID:
			return date2timestamp_no_overflow(DatumGetDateADT(value));
		default:
			return (double) DatumGetInt64(value);
	}
}

/* Returns NULL if the statistics are of a kind that we do not read. */
static Distribution *
ReadDistribution(const Comparison *comparison)
{
	VariableStatData *column = comparison->column;
	Distribution *result = palloc0_object(Distribution);
	Scale		scale = ScaleOf(comparison->value->consttype);
	Oid			type = getBaseType(column->vartype);
	AttStatsSlot slot;

	if (scale == SCALE_NONE || scale != ScaleOf(type) || type != getBaseType(column->atttype))
		return NULL;
	result->one_row = 1.0 / Max(column->rel->tuples, 1.0);
	result->nulls = ((Form_pg_statistic) GETSTRUCT(column->statsTuple))->stanullfrac;
	result->rest = 1.0 - result->nulls;

	if (get_attstatsslot(&slot, column->statsTuple, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
	{
		result->ncommon = slot.nvalues;
		result->common = palloc_array(double, 2 * slot.nvalues);
		for (int i = 0; i < slot.nvalues; i++)
		{
			result->common[2 * i] = AsNumber(type, slot.values[i]);
			result->common[2 * i + 1] = slot.numbers[i];
			result->rest -= slot.numbers[i];
		}
		free_attstatsslot(&slot);
	}
	if (get_attstatsslot(&slot, column->statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid, ATTSTATSSLOT_VALUES))
	{
		result->npoints = slot.nvalues;
		result->points = palloc_array(double, slot.nvalues);
		for (int i = 0; i < slot.nvalues; i++)
			result->points[i] = AsNumber(type, slot.values[i]);
		free_attstatsslot(&slot);
	}
	return result->npoints <= MAX_POINTS && result->ncommon <= MAX_POINTS ? result : NULL;
}

/* The share of the histogram that lies below a number. */
static double
ShareBelow(const Distribution *distribution, double number)
{
	const double *points = distribution->points;
	int			low = 0;
	int			high = distribution->npoints - 1;

	if (number <= points[low] || number >= points[high])
		return number <= points[low] ? 0 : 1;
	while (high - low > 1)
	{
		int			middle = (low + high) / 2;

		if (points[middle] <= number)
			low = middle;
		else
			high = middle;
	}
	return (low + (number - points[low]) / (points[high] - points[low])) / (distribution->npoints - 1);
}

static double
RangeShare(const Range *range, const double *ends)
{
	const Distribution *distribution = &range->distribution;
	double		share = 0;

	if (distribution->npoints >= 2)
		share = distribution->rest * (ShareBelow(distribution, ends[1]) - ShareBelow(distribution, ends[0]));
	else if (isinf(ends[0]) || isinf(ends[1]))
		share = distribution->rest / 2;
	share = Max(share, 0);

	for (int i = 0; i < distribution->ncommon; i++)
	{
		double		value = distribution->common[2 * i];

		if ((value > ends[0] || (value == ends[0] && range->inclusive[0])) &&
			(value < ends[1] || (value == ends[1] && range->inclusive[1])))
			share += distribution->common[2 * i + 1];
	}
	return Max(share, distribution->one_row);
}

static double
RangeChange(Estimate *estimate, const NullableDatum *operands)
{
	Range	   *range = (Range *) estimate;
	double		ends[2];
	double		share;

	for (int side = 0; side < 2; side++)
	{
		int			operand = estimate->operands[side];

		ends[side] = operand < 0 ? range->ends[side] : AsNumber(range->types[side], operands[operand].value);
	}

	/*
	 * The planner has a default for an inverted range, and this catches a NaN
	 * too.
	 */
	if (!(ends[0] <= ends[1]))
		return get_float8_infinity();

	share = RangeShare(range, ends);
	for (int side = 0; side < 2 && share < range->tail; side++)
	{
		double		alone[2] = {-get_float8_infinity(), get_float8_infinity()};

		alone[side] = ends[side];
		if (RangeShare(range, alone) < range->tail)
			return get_float8_infinity();
	}
	return ChangeFactor(share, range->learned);
}

static double
TailShare(VariableStatData *column)
{
	AttStatsSlot slot;
	double		share = 0;

	foreach_node(IndexOptInfo, index, column->rel->indexlist)
	{
		if (index->sortopfamily != NULL && index->indpred == NIL && match_index_to_operand(column->var, 0, index) &&
			get_attstatsslot(&slot, column->statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid, ATTSTATSSLOT_VALUES))
		{
			double		buckets = fmax(slot.nvalues - 1, 1);

			/* in a small table a whole bucket is only a row or two */
			if (column->rel->tuples > SMALL_BUCKET * buckets)
				share = TAIL_BUCKETS / buckets;
			free_attstatsslot(&slot);
			break;
		}
	}
	return share;
}

/* Note a comparison by "<", "<=", ">" or ">=" of a column that has statistics. */
List *
AddBound(List *bounds, const Comparison *comparison, Node *clause, double selectivity)
{
	Bound	   *bound = palloc0_object(Bound);
	Oid			estimator = get_oprrest(comparison->operator);

	bound->rel = comparison->column->rel;
	bound->column = comparison->column->var;
	bound->side = estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL;
	bound->inclusive = estimator == F_SCALARLESEL || estimator == F_SCALARGESEL;
	bound->operand = comparison->operand;
	bound->value = comparison->value;
	bound->selectivity = selectivity;
	bound->tail = TailShare(comparison->column);
	foreach_node(RestrictInfo, restriction, bound->rel->baserestrictinfo)
		bound->is_conjunct |= (Node *) restriction->clause == clause;
	if (bound->operand >= 0)
		bound->distribution = ReadDistribution(comparison);
	return lappend(bounds, bound);
}

static double *
CopyNumbers(MemoryContext context, const double *numbers, int count)
{
	return count > 0 ? memcpy(MemoryContextAlloc(context, count * sizeof(double)), numbers, count * sizeof(double)) : NULL;
}

/* "sides" has a bound with an operand, and perhaps one on the other side. */
static Range *
MakeRange(Bound **sides, Distribution *distribution, MemoryContext context)
{
	Range		range = {
		.base = {RangeChange, {-1, -1}},
		.distribution = *distribution,
		.ends = {-get_float8_infinity(), get_float8_infinity()},
		.inclusive = {true, true},
	};

	for (int side = 0; side < 2; side++)
	{
		if (sides[side] == NULL)
			continue;
		range.base.operands[side] = sides[side]->operand;
		range.types[side] = sides[side]->value->consttype;
		range.inclusive[side] = sides[side]->inclusive;
		range.tail = sides[side]->tail;
		if (ScaleOf(range.types[side]) == SCALE_NONE ||
			isnan(range.ends[side] = AsNumber(range.types[side], sides[side]->value->constvalue)))
			return NULL;
	}
	range.learned = RangeShare(&range, range.ends);
	range.distribution.points = CopyNumbers(context, distribution->points, distribution->npoints);
	range.distribution.common = CopyNumbers(context, distribution->common, 2 * distribution->ncommon);
	return memcpy(MemoryContextAlloc(context, sizeof(range)), &range, sizeof(range));
}

/*
 * Add the estimates for the bounds, and list the operands that can have none.
 * Returns false if these very values can have no class.
 */
bool
AddRangeEstimates(List *bounds, MemoryContext context, List **estimates, List **unclassed)
{
	bool		followed = true;

	foreach_ptr(Bound, bound, bounds)
	{
		Bound	   *sides[2] = {NULL, NULL};
		bool		plain = bound->distribution != NULL;
		Range	   *estimate = NULL;

		followed &= bound->selectivity >= bound->tail;
		if (bound->operand < 0)
			continue;
		sides[bound->side] = bound;
		foreach_ptr(Bound, other, bounds)
		{
			if (other == bound || other->rel != bound->rel || !equal(other->column, bound->column))
				continue;
			plain &= sides[other->side] == NULL && bound->is_conjunct && other->is_conjunct;
			sides[other->side] = other;
		}

		/* if both sides have operands, the lower one speaks for both */
		if (plain)
			estimate = MakeRange(sides, bound->distribution, context);
		if (estimate == NULL)
			*unclassed = lappend_int(*unclassed, bound->operand);
		else if (bound->side == 0 || sides[0] == NULL || sides[0]->distribution == NULL)
			*estimates = lappend(*estimates, estimate);
		followed &= estimate == NULL || estimate->ends[0] <= estimate->ends[1];
	}
	return followed;
}
