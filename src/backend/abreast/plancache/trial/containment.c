/*-------------------------------------------------------------------------
 *
 * containment.c
 *	  The fast path for the estimate of "@>" on jsonb.
 *
 * The estimator calls the operator on each value in the column's statistics,
 * which costs as much as a whole planning, and learns nothing else of the
 * document.  So all documents that none of those values contains have one
 * estimate, which we ask it for once.
 *
 * Most such documents are easy to tell.  A value that contains a document has
 * each key that jsonb_path_ops extracts from it, or such an index would lose
 * rows.  We keep a bit for each key of the statistics' values.  Any document
 * whose keys all have their bits is left to the estimator.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/trial/containment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "private.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

/*
 * With so many bits for each key, about one absent key in as many is taken to
 * be present.  The most is enough for a thousand keys, and beyond that the
 * fast path fades out.
 */
#define BITS_PER_KEY	64
#define MAX_BITS		65536

/* So many documents are tried, to find one that no value contains. */
#define MAX_PROBES		64

typedef struct Containment
{
	Estimate	base;
	const Estimate *general;
	int			param;			/* the number of the document */
	double		absent;			/* the estimate for one that nothing contains */
	uint32		nbits;			/* a power of two */
	bits8	   *bits;
} Containment;

static Datum *
ExtractKeys(Datum document, int32 *nkeys)
{
	return (Datum *) DatumGetPointer(DirectFunctionCall2(gin_extract_jsonb_path,
														 document,
														 PointerGetDatum(nkeys)));
}

static inline uint32
BitOf(const Containment *containment, uint32 key)
{
	return murmurhash32(key) & (containment->nbits - 1);
}

static bool
IsSurelyAbsent(const Containment *containment, Datum document)
{
	int32		nkeys;
	Datum	   *keys = ExtractKeys(document, &nkeys);

	for (int i = 0; i < nkeys; i++)
	{
		uint32		bit = BitOf(containment, DatumGetUInt32(keys[i]));

		if ((containment->bits[bit / BITS_PER_BYTE] &
			 (1 << (bit % BITS_PER_BYTE))) == 0)
			return true;
	}
	return false;
}

static double
MeasureContainment(const Estimate *estimate, ParamListInfo params)
{
	const Containment *containment = (const Containment *) estimate;
	const Estimate *general = containment->general;

	if (IsSurelyAbsent(containment,
					   params->params[containment->param - 1].value))
		return containment->absent;
	return general->measure(general, params);
}

/* Add the keys of the values in one kind of statistics. */
static List *
AddKeys(List *all, HeapTuple statistics, int kind)
{
	AttStatsSlot slot;

	if (!get_attstatsslot(&slot, statistics, kind, InvalidOid,
						  ATTSTATSSLOT_VALUES))
		return all;
	for (int n = 0; n < slot.nvalues && list_length(all) <= MAX_BITS; n++)
	{
		int32		nkeys;
		Datum	   *keys = ExtractKeys(slot.values[n], &nkeys);

		for (int i = 0; i < nkeys; i++)
			all = lappend_int(all, (int) DatumGetUInt32(keys[i]));
	}
	free_attstatsslot(&slot);
	return all;
}

/* Returns NIL if the estimator would not try the values, or for too many. */
static List *
KeysInStatistics(const Note *note)
{
	VariableStatData column;
	List	   *keys = NIL;

	examine_variable(note->root, note->column, note->varRelid, &column);
	if (HeapTupleIsValid(column.statsTuple) &&
		statistic_proc_security_check(&column, F_JSONB_CONTAINS))
	{
		keys = AddKeys(keys, column.statsTuple, STATISTIC_KIND_MCV);
		keys = AddKeys(keys, column.statsTuple, STATISTIC_KIND_HISTOGRAM);
	}
	ReleaseVariableStats(column);
	return list_length(keys) <= MAX_BITS ? keys : NIL;
}

/* Ask the estimator about a document that nothing contains, if we find one. */
static bool
EstimateAbsent(Containment *containment, ParamListInfo params)
{
	Datum	   *value = &params->params[containment->param - 1].value;
	Datum		hint = *value;

	for (int i = 0; i < MAX_PROBES; i++)
	{
		Datum		probe =
			DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("%d", i)));

		if (IsSurelyAbsent(containment, probe))
		{
			*value = probe;
			containment->absent =
				containment->general->measure(containment->general, params);
			*value = hint;
			return true;
		}
	}
	return false;
}

/*
 * Put the fast path, in a context, in front of the estimate of a note.  If it
 * does not apply, that estimate is returned.
 */
Estimate *
ShortenContainment(const Note *note, Estimate *general, ParamListInfo params,
				   MemoryContext context)
{
	OpExpr	   *clause = linitial(note->clauses);
	Containment containment = {*general, general};
	List	   *keys;

	if (!IsA(clause, OpExpr) || get_opcode(clause->opno) != F_JSONB_CONTAINS ||
		get_oprrest(clause->opno) != F_MATCHINGSEL ||
		BareParam(lsecond(clause->args)) == NULL ||
		(keys = KeysInStatistics(note)) == NIL)
		return general;

	containment.base.measure = MeasureContainment;
	containment.param = BareParam(lsecond(clause->args))->paramid;
	containment.nbits = pg_prevpower2_32(Min(BITS_PER_KEY * list_length(keys),
											 MAX_BITS));
	containment.bits = MemoryContextAllocZero(context,
											  containment.nbits / BITS_PER_BYTE);
	foreach_int(key, keys)
	{
		uint32		bit = BitOf(&containment, (uint32) key);

		containment.bits[bit / BITS_PER_BYTE] |= 1 << (bit % BITS_PER_BYTE);
	}
	if (!EstimateAbsent(&containment, params))
		return general;
	return memcpy(MemoryContextAlloc(context, sizeof(Containment)),
				  &containment, sizeof(Containment));
}
