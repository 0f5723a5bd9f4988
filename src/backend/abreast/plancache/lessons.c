/*-------------------------------------------------------------------------
 *
 * lessons.c
 *	  Lets what a text has earned in some environments shorten its learning in
 *	  the next.
 *
 * An application with a role or a schema for each tenant sends the same texts
 * in hundreds of environments, and each of those needs entries and classes of
 * its own.  A "lesson" has the credit that a text's hits have earned in all of
 * them.  A new environment spends that, in place of waiting to earn its own.
 *
 * A lesson decides only when we learn, and which inputs a trial leaves open.
 * It holds no value, query, plan or estimate, so one that is wrong, or that
 * belongs to another text with the same hash, costs only time (PLANCACHE-28).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/lessons.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "internal.h"

/*
 * The table is fixed, like that of the sightings.  A text is here once however
 * many tenants send it, and only if an entry of it has paid for itself.
 */
#define NUM_SETS		256
#define SET_SIZE		4

/*
 * A text teaches once it has paid in so many environments.  One or two say
 * only that a session has changed a setting.
 */
#define ENVIRONMENTS_TO_TEACH 3

/*
 * Credit is in tenths of a planning, as in choose.c.  The greatest bounds what
 * is wasted when new environments stop coming back.
 */
#define MAX_CREDIT		1000
#define EARLY_ENTRY_PRICE 3
#define REPAID_CREDIT	6

/* A statement with more inputs learns them by itself. */
#define MAX_TAUGHT_INPUTS 64

typedef struct Lesson
{
	uint32		text_hash;		/* the same in every environment */
	uint32		last_payer;		/* the hash of an entry */
	int16		credit;
	uint8		environments;	/* 0 if the slot is free */
	bool		has_served;		/* has any of its classes? */

	/* A bit for each input, as they were when a class last began to serve. */
	uint64		varying;
	uint64		twinned;
} Lesson;

static Lesson lessons[NUM_SETS][SET_SIZE];

static Lesson *
FindLesson(uint32 text_hash)
{
	Lesson	   *set = lessons[text_hash % NUM_SETS];

	for (int i = 0; i < SET_SIZE; i++)
	{
		if (set[i].text_hash == text_hash && set[i].environments > 0)
			return &set[i];
	}
	return NULL;
}

/* A prepared statement has one shape in all environments, and no lesson. */
static inline Lesson *
LessonOf(const Shape *shape)
{
	return shape->has_template ? FindLesson(shape->text_hash) : NULL;
}

static inline bool
CanSpend(const Lesson *lesson, int price)
{
	return lesson != NULL && lesson->environments == ENVIRONMENTS_TO_TEACH &&
		lesson->credit >= price;
}

static inline void
Earn(Lesson *lesson, int credit)
{
	lesson->credit = Min(lesson->credit + credit, MAX_CREDIT);
}

static uint64
TwinnedInputs(const Shape *shape)
{
	uint64		twinned = 0;

	for (int i = 0; i < shape->ninputs; i++)
		twinned |= (uint64) (shape->inputs[i].twin != i) << i;
	return twinned;
}

/* The entry that has this shape and this hash has paid for itself. */
void
TeachEntry(const Shape *shape, uint32 entry_hash)
{
	Lesson	   *lesson = LessonOf(shape);

	if (lesson == NULL)
	{
		Lesson	   *set = lessons[shape->text_hash % NUM_SETS];

		/* the text that is furthest from teaching gives way */
		lesson = &set[0];
		for (int i = 1; i < SET_SIZE; i++)
		{
			if (set[i].environments != lesson->environments ?
				set[i].environments < lesson->environments :
				set[i].credit < lesson->credit)
				lesson = &set[i];
		}
		memset(lesson, 0, sizeof(Lesson));
		lesson->text_hash = shape->text_hash;
		lesson->environments = 1;
	}
	else if (lesson->last_payer != entry_hash &&
			 lesson->environments < ENVIRONMENTS_TO_TEACH)
		lesson->environments++;
	lesson->last_payer = entry_hash;
	Earn(lesson, REPAID_CREDIT);
}

/* A class of the shape has served, perhaps for the first time. */
void
TeachHit(const Shape *shape, int credit, bool is_first)
{
	Lesson	   *lesson = LessonOf(shape);

	if (lesson == NULL)
		return;
	Earn(lesson, credit);
	if (!is_first || shape->ninputs > MAX_TAUGHT_INPUTS)
		return;

	lesson->has_served = true;
	lesson->twinned = TwinnedInputs(shape);
	lesson->varying = 0;
	for (int i = 0; i < shape->ninputs; i++)
		lesson->varying |= (uint64) shape->inputs[i].varies << i;
}

/* Pay for learning a text that this environment has not sent before. */
bool
BorrowForEntry(uint32 text_hash)
{
	Lesson	   *lesson = FindLesson(text_hash);

	if (!CanSpend(lesson, EARLY_ENTRY_PRICE))
		return false;
	lesson->credit -= EARLY_ENTRY_PRICE;
	AbreastCount(&PlanCacheCounters, PLANS_SHORTCUTS);
	return true;
}

/*
 * Pay towards a trial of a shape whose inputs have been observed, perhaps only
 * once, and take those to vary that have done so elsewhere.
 *
 * Pins are not passed on.  They can come of one tenant's indexes, and one too
 * many would leave another tenant with a class for each value.
 */
bool
BorrowForTrial(Shape *shape, int price)
{
	Lesson	   *lesson = LessonOf(shape);

	/* two inputs that are equal only by chance would make a useless class */
	if (!CanSpend(lesson, price) || !lesson->has_served ||
		shape->ninputs > MAX_TAUGHT_INPUTS ||
		TwinnedInputs(shape) != lesson->twinned)
		return false;

	for (int i = 0; i < shape->ninputs; i++)
		shape->inputs[i].varies |= (lesson->varying >> i) & 1;
	lesson->credit -= price;
	AbreastCount(&PlanCacheCounters, PLANS_SHORTCUTS);
	return true;
}
