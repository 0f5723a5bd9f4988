/*-------------------------------------------------------------------------
 *
 * evidence.c
 *	  The estimates for which stock has been seen to choose one plan.
 *
 * A point has one number for each of a class's estimates.  The evidence covers
 * a point if each number lies between ones for which stock chose the plan, and
 * if the point as a whole is near one that was really planned (PLANCACHE-9).
 *
 * We know nothing of the planner's choice but the points where we have seen
 * it.  The intervals stand for the belief that it does not change between two
 * points that agree.  That can be wrong, so the distance limits what it can
 * cost, and a point that disagrees cuts the intervals.  Each estimate must be
 * positive.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/evidence.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "private.h"

/*
 * How far an estimate may be beyond its interval.  Without this, one that
 * drifts, as with the clock, would always be just outside.  A wider one would
 * plan less often, and go further past the point where stock changes its plan.
 * The figure is a judgement.
 */
#define MARGIN			1.03F
#define NO_MARGIN		1.0F

/*
 * How far a point may be from a planned one, by the product of the ratios.
 * Where cost is monotonic, that bounds the loss in estimated cost.  The idea
 * is from Dutt, Narasayya and Chaudhuri, SIGMOD 2017.
 *
 * A greater distance would need fewer plannings to cover a range, and allow a
 * greater loss.
 */
#define MAX_DISTANCE	2.0

/*
 * Once there is no room, a planned point that is this near another widens the
 * intervals, and displaces none.  Otherwise a run of close values would push
 * out the points that cover the rest.
 */
#define MIN_DISTANCE	1.15

/*
 * A distance is a product of ratios, so this is that of a point from itself.
 */
#define NO_DISTANCE		1.0

/*
 * A hit may measure its distance from every point, and each takes memory.  So
 * many, at MIN_DISTANCE apart, cover a range of about ten to one, and far more
 * if they are spread out.
 */
#define MAX_POINTS		16

/*
 * So many refutations are remembered, to keep the intervals from growing over
 * them again.  One that is forgotten can be covered again, and then only the
 * tripwire would find it.  It is a judgement.
 */
#define MAX_REFUTED		4

/* Where one point is from another, in all of its estimates at once. */
#define BELOW					0x01
#define ABOVE					0x02
#define BELOW_BUT_CONTRARIES	0x04	/* in those it is above */
#define ABOVE_BUT_CONTRARIES	0x08
#define ALL_CORNERS				0x0F

struct Evidence
{
	int			dimensions;
	float		margin;
	bool		strict;			/* must one point be below in all, and one
								 * above? */
	int			npoints;
	int			nrefuted;		/* beyond MAX_REFUTED, they wrap round */
	uint8	   *next;			/* the NextEstimate of each estimate */
	bool	   *contrary;		/* also from each estimate */
	float	   *low;
	float	   *high;
	float	   *points;			/* the oldest is first */
	Cost		costs[MAX_POINTS];	/* of the plan, at each of those */
	float	   *refuted;		/* where stock last chose another plan */
};

/* An interval for each estimate. */
typedef struct Box
{
	float		low[MAX_ESTIMATES];
	float		high[MAX_ESTIMATES];
} Box;

static inline Size
PointSize(const Evidence *evidence)
{
	return evidence->dimensions * sizeof(float);
}

static inline float *
NthPoint(const Evidence *evidence, float *points, int n)
{
	return &points[(Size) n * evidence->dimensions];
}

/* A NaN is inside nothing. */
static inline bool
IsInside(const float *point, const float *low, const float *high, float margin,
		 int dimensions)
{
	for (int i = 0; i < dimensions; i++)
	{
		if (!(point[i] * margin >= low[i] && point[i] <= high[i] * margin))
			return false;
	}
	return true;
}

/*
 * The product of a point's ratios to the nth planned one, each at least 1.
 *
 * The rows and costs of a table's partitions are added, and a sum changes by
 * no greater a ratio than some part of it does.  So of each table only the
 * partition with the greatest product counts.
 */
static inline double
Distance(const Evidence *evidence, const float *point, int n)
{
	const float *planned = NthPoint(evidence, evidence->points, n);
	double		distance = 1;
	double		table = 1;
	double		partition = 1;

	for (int i = 0; i < evidence->dimensions; i++)
	{
		partition *= point[i] > planned[i] ?
			point[i] / planned[i] : planned[i] / point[i];
		if (evidence->next[i] == NEXT_SAME_PARTITION)
			continue;

		/* a NaN stays one */
		if (partition > table || isnan(partition))
			table = partition;
		partition = 1;
		if (evidence->next[i] == NEXT_SAME_TABLE)
			continue;
		distance *= table;
		table = 1;
	}
	return distance;
}

static inline bool
IsNearSome(const Evidence *evidence, const float *point, double limit)
{
	/* the newest is the likeliest, if the values drift */
	for (int n = evidence->npoints - 1; n >= 0; n--)
	{
		if (Distance(evidence, point, n) <= limit)
			return true;
	}
	return false;
}

/*
 * The corners around a point in which a planned one lies.  It can be in
 * several, where estimates are equal or none is contrary.
 */
static inline int
CornersOf(const Evidence *evidence, const float *planned, const float *point)
{
	int			corners = ALL_CORNERS;

	for (int i = 0; i < evidence->dimensions && corners != 0; i++)
	{
		if (planned[i] < point[i])
			corners &= BELOW | (evidence->contrary[i] ?
								ABOVE_BUT_CONTRARIES : BELOW_BUT_CONTRARIES);
		else if (planned[i] > point[i])
			corners &= ABOVE | (evidence->contrary[i] ?
								BELOW_BUT_CONTRARIES : ABOVE_BUT_CONTRARIES);
		else if (planned[i] != point[i])
			return 0;			/* a NaN */
	}
	return corners;
}

/*
 * Is one planned point no greater in any estimate, and one no less?  The
 * intervals alone also take in the corners, and a plan that goes by the sum or
 * the product of two estimates changes along a diagonal.  With a contrary
 * estimate that may be the other diagonal, so we ask the same of both.
 */
static bool
IsBetweenPoints(const Evidence *evidence, const float *point)
{
	int			corners = 0;

	for (int n = evidence->npoints - 1; n >= 0 && corners != ALL_CORNERS; n--)
		corners |= CornersOf(evidence, NthPoint(evidence, evidence->points, n),
							 point);
	return corners == ALL_CORNERS;
}

/* The intervals that the evidence would have with one more point. */
static void
Stretch(const Evidence *evidence, const float *point, Box *box)
{
	for (int i = 0; i < evidence->dimensions; i++)
	{
		box->low[i] = evidence->npoints > 0 ?
			Min(evidence->low[i], point[i]) : point[i];
		box->high[i] = evidence->npoints > 0 ?
			Max(evidence->high[i], point[i]) : point[i];
	}
}

/*
 * Make a box the intervals, and keep the planned point unless it adds nothing.
 * The point may be one of the evidence's own.
 */
static void
TakeIn(Evidence *evidence, const float *point, Cost cost, const Box *box)
{
	Assert(evidence->npoints >= 0 && evidence->npoints <= MAX_POINTS);

	memcpy(evidence->low, box->low, PointSize(evidence));
	memcpy(evidence->high, box->high, PointSize(evidence));
	if (IsNearSome(evidence, point,
				   evidence->npoints < MAX_POINTS ? NO_DISTANCE :
				   MIN_DISTANCE) &&
		(!evidence->strict || IsBetweenPoints(evidence, point)))
		return;
	if (evidence->npoints == MAX_POINTS)
	{
		evidence->npoints--;
		memmove(evidence->points, NthPoint(evidence, evidence->points, 1),
				evidence->npoints * PointSize(evidence));
		memmove(evidence->costs, &evidence->costs[1],
				evidence->npoints * sizeof(Cost));
	}
	evidence->costs[evidence->npoints] = cost;
	memmove(NthPoint(evidence, evidence->points, evidence->npoints++), point,
			PointSize(evidence));
}

/*
 * Make the evidence of one point, in the current context.  A delicate plan may
 * do far more work than another of the same estimated cost, so it gets no
 * margin and no corners.
 */
Evidence *
MakeEvidence(const float *point, List *estimates, Cost cost, bool delicate)
{
	int			dimensions = list_length(estimates);
	Evidence   *evidence = palloc0_object(Evidence);
	Box			box;

	Assert(dimensions >= 0 && dimensions <= MAX_ESTIMATES);
	evidence->dimensions = dimensions;
	evidence->margin = delicate ? NO_MARGIN : MARGIN;
	evidence->strict = delicate && dimensions > 1;
	evidence->next = palloc_array(uint8, dimensions);
	evidence->contrary = palloc_array(bool, dimensions);
	foreach_ptr(Estimate, estimate, estimates)
	{
		evidence->next[foreach_current_index(estimate)] = estimate->next;
		evidence->contrary[foreach_current_index(estimate)] = estimate->contrary;
	}

	/*
	 * Room for the two ends and all the points, so that nothing is allocated
	 * after the class's size has been counted.
	 */
	evidence->low = palloc((2 + MAX_POINTS + MAX_REFUTED) * PointSize(evidence));
	evidence->high = NthPoint(evidence, evidence->low, 1);
	evidence->points = NthPoint(evidence, evidence->high, 1);
	evidence->refuted = NthPoint(evidence, evidence->points, MAX_POINTS);
	Stretch(evidence, point, &box);
	TakeIn(evidence, point, cost, &box);
	return evidence;
}

/* May the plan serve this point? */
bool
EvidenceCovers(const Evidence *evidence, const float *point)
{
	return IsInside(point, evidence->low, evidence->high, evidence->margin,
					evidence->dimensions) &&
		IsNearSome(evidence, point, MAX_DISTANCE) &&
		(!evidence->strict || IsBetweenPoints(evidence, point));
}

/* Has this very point been planned, so that its cost is known? */
bool
EvidenceHasPoint(const Evidence *evidence, const float *point)
{
	return IsNearSome(evidence, point, NO_DISTANCE);
}

/*
 * The least that stock would take the plan to cost, at a point that is
 * covered.
 *
 * We take cost to change by no greater a ratio than the estimates do.
 */
Cost
LeastCost(const Evidence *evidence, const float *point)
{
	int			nearest = 0;

	Assert(evidence->npoints > 0);
	for (int n = 1; n < evidence->npoints; n++)
	{
		if (Distance(evidence, point, n) < Distance(evidence, point, nearest))
			nearest = n;
	}
	return evidence->costs[nearest] / Distance(evidence, point, nearest);
}

/*
 * Does a box leave all these points out?  If one is within the margin, that
 * goes.
 */
static bool
Excludes(Evidence *evidence, const Box *box, float *points, int npoints)
{
	for (int n = 0; n < npoints; n++)
	{
		const float *point = NthPoint(evidence, points, n);

		if (IsInside(point, box->low, box->high, NO_MARGIN,
					 evidence->dimensions))
			return false;
		if (IsInside(point, box->low, box->high, evidence->margin,
					 evidence->dimensions))
			evidence->margin = NO_MARGIN;
	}
	return true;
}

/*
 * Stock has chosen the plan at this point too.  Returns false if the evidence
 * cannot reach it without passing one where stock chose another, such as a
 * rival's.
 */
bool
AddEvidence(Evidence *evidence, const float *point, Cost cost, List *rivals)
{
	Box			box;

	Stretch(evidence, point, &box);
	if (!Excludes(evidence, &box, evidence->refuted,
				  Min(evidence->nrefuted, MAX_REFUTED)))
		return false;
	foreach_ptr(Evidence, rival, rivals)
	{
		Assert(rival != evidence && rival->dimensions == evidence->dimensions);
		if (!Excludes(evidence, &box, rival->points, rival->npoints))
			return false;
	}
	TakeIn(evidence, point, cost, &box);
	return true;
}

/*
 * Stock has chosen another plan at this point, so it must not be covered.
 * Returns false if that leaves no evidence at all.
 */
bool
RefuteEvidence(Evidence *evidence, const float *point)
{
	int			npoints = evidence->npoints;

	memcpy(NthPoint(evidence, evidence->refuted,
					evidence->nrefuted++ % MAX_REFUTED),
		   point, PointSize(evidence));

	/* keep its place in the ring, and never overflow */
	if (evidence->nrefuted == 2 * MAX_REFUTED)
		evidence->nrefuted = MAX_REFUTED;
	if (!IsInside(point, evidence->low, evidence->high, evidence->margin,
				  evidence->dimensions))
		return true;

	/* giving up the margin may be enough, and keeps all the points */
	AbreastCount(&PlanCacheCounters, PLANS_CUTS);
	evidence->margin = NO_MARGIN;
	if (!IsInside(point, evidence->low, evidence->high, NO_MARGIN,
				  evidence->dimensions))
		return true;

	/* begin again, with those of the points that are on one side of it */
	evidence->npoints = 0;
	for (int n = 0; n < npoints; n++)
	{
		const float *planned = NthPoint(evidence, evidence->points, n);
		Box			box;

		Stretch(evidence, planned, &box);
		if (!IsInside(point, box.low, box.high, NO_MARGIN,
					  evidence->dimensions))
			TakeIn(evidence, planned, evidence->costs[n], &box);
	}
	return evidence->npoints > 0;
}

#ifdef USE_ASSERT_CHECKING
/* Check every invariant of a valid class's evidence.  This changes nothing. */
void
AssertEvidenceIsSound(const Evidence *evidence, int dimensions)
{
	Assert(evidence->dimensions == dimensions && dimensions <= MAX_ESTIMATES);
	Assert(evidence->margin == MARGIN || evidence->margin == NO_MARGIN);
	Assert(!evidence->strict || evidence->margin == NO_MARGIN);
	Assert(evidence->npoints > 0 && evidence->npoints <= MAX_POINTS);
	Assert(evidence->nrefuted >= 0 && evidence->nrefuted < 2 * MAX_REFUTED);

	/* no planned point is outside the intervals; a NaN is not, either */
	for (int n = 0; n < evidence->npoints; n++)
	{
		const float *point = NthPoint(evidence, evidence->points, n);

		for (int i = 0; i < dimensions; i++)
			Assert(!(point[i] < evidence->low[i] ||
					 point[i] > evidence->high[i]));
	}

	/* no point is covered where stock last chose otherwise (PLANCACHE-9) */
	for (int n = 0; n < Min(evidence->nrefuted, MAX_REFUTED); n++)
		Assert(!IsInside(NthPoint(evidence, evidence->refuted, n),
						 evidence->low, evidence->high, evidence->margin,
						 dimensions));
}
#endif
