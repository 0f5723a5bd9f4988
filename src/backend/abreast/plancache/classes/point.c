/*-------------------------------------------------------------------------
 *
 * point.c
 *	  Makes a class's estimates for the values of one execution.
 *
 * Each estimate brings its own function, so this room need not know what the
 * planner's numbers mean.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/classes/point.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "private.h"

typedef struct Measuring
{
	List	   *estimates;
	ParamListInfo params;
	float	   *point;
} Measuring;

static bool
Measure(void *arg)
{
	Measuring  *measuring = arg;

	foreach_ptr(Estimate, estimate, measuring->estimates)
		measuring->point[foreach_current_index(estimate)] =
		(float) estimate->measure(estimate, measuring->params);
	return true;
}

/*
 * Make a class's estimates for these parameters.  The caller has the class's
 * locks.  Returns NULL if stock would have something to report.
 */
float *
MakePoint(List *estimates, ParamListInfo params)
{
	Measuring	measuring = {
		.estimates = estimates,
		.params = params,
		.point = palloc_array(float, list_length(estimates)),
	};
	bool		calls_planner = false;

	Assert(list_length(estimates) <= MAX_ESTIMATES);

	foreach_ptr(Estimate, estimate, estimates)
		calls_planner |= estimate->calls_planner;

	/* the others only read what the class has, so they are spared the guard */
	return (calls_planner ? RunGuarded(Measure, &measuring, true) :
			Measure(&measuring)) ? measuring.point : NULL;
}
