/*-------------------------------------------------------------------------
 *
 * core.h
 *	  The registry of mechanisms, their counters, and the versions of the
 *	  catalogs.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/core.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_CORE_H
#define ABREAST_CORE_H

#include "port/atomics.h"

#ifdef PG_HAVE_ATOMIC_U64_SIMULATION
#define HAVE_NATIVE_U64_ATOMICS false
#else
#define HAVE_NATIVE_U64_ATOMICS true
#endif

/*
 * The line that most CPUs keep coherent.  What we lay out ourselves goes by
 * the larger PG_CACHE_LINE_SIZE, since some CPUs fetch lines in pairs.
 */
#define COHERENCY_LINE_SIZE 64

/* counters.c */

#define MAX_GROUP_COUNTERS 24

/*
 * Some counters of one mechanism.  Users see their names.  The mechanism fills
 * in the first two fields, and indexes the names by an enum of its own.
 */
typedef struct AbreastCounterGroup
{
	const char *prefix;			/* NULL, or what is shown before each name */
	const char *counter_names[MAX_GROUP_COUNTERS];

	const char *mechanism;		/* its name in the registry */
	int			count;
	int			first;			/* where they are in a process's slot */
	pg_atomic_uint64 *mine;		/* this process's values */
} AbreastCounterGroup;

static inline void
AbreastCountMany(AbreastCounterGroup *group, int counter, uint64 n)
{
	pg_atomic_uint64 *value = &group->mine[counter];

	Assert(counter >= 0 && counter < group->count);

	/* there is one writer, so this needs no locked instruction */
	pg_atomic_write_u64(value, pg_atomic_read_u64(value) + n);
}

static inline void
AbreastCount(AbreastCounterGroup *group, int counter)
{
	AbreastCountMany(group, counter, 1);
}

/* A counter's name in the view abreast_counters. */
static inline char *
AbreastCounterName(AbreastCounterGroup *group, int counter)
{
	return psprintf("%s%s", group->prefix ? group->prefix : "",
					group->counter_names[counter]);
}

extern void AbreastRegisterCounterGroup(AbreastCounterGroup *group);
extern AbreastCounterGroup *AbreastGetCounterGroup(int number);
extern Size AbreastCountersShmemSize(void);
extern void AbreastCountersShmemInit(void);
extern void AbreastAttachCounters(void);
extern uint64 AbreastServerCount(AbreastCounterGroup *group, int counter);
extern uint64 AbreastSessionCount(AbreastCounterGroup *group, int counter);
extern void AbreastResetCounters(void);

/* registry.c */

/*
 * All that the rest of the server needs to know of a mechanism's code.  Only
 * define_settings is required.
 */
typedef struct AbreastDescriptor
{
	void		(*define_settings) (void);

	/* Why it does nothing although it is turned on, or NULL.  No commas. */
	const char *(*obstacle) (void);

	Size		(*shmem_size) (void);
	void		(*shmem_init) (void);
	AbreastCounterGroup *counters[2];
} AbreastDescriptor;

#define ABREAST_MECHANISM(setting, off) \
	extern PGDLLIMPORT const AbreastDescriptor abreast_##setting##_descriptor;
#include "abreast/registry.h"
#undef ABREAST_MECHANISM

/* A line of the registry. */
typedef struct AbreastMechanism
{
	const char *setting;		/* its name and switch, without "abreast." */
	const char *off;			/* the value that turns it off */
	const AbreastDescriptor *code;	/* empty if the build leaves it out */
} AbreastMechanism;

/* This ends with a NULL setting. */
extern PGDLLIMPORT const AbreastMechanism AbreastMechanisms[];

#define foreach_mechanism(m) \
	for (const AbreastMechanism *(m) = AbreastMechanisms; (m)->setting; (m)++)

extern void AbreastDefineSettings(void);
extern Size AbreastShmemSize(void);
extern void AbreastShmemInit(void);
extern bool AbreastMechanismIsTurnedOn(const AbreastMechanism *mechanism);
extern const char *AbreastMechanismObstacle(const AbreastMechanism *mechanism);

/* switches.c */
extern void AbreastNoteSwitch(const AbreastMechanism *mechanism);
extern void AbreastTurnOffByDefault(const AbreastMechanism *mechanism);
extern bool AbreastParseSwitchWord(const char *name, const char *value,
								   int *result);

/* withheld.c */
extern void AbreastDefineLeftOutSettings(void);
extern const char *AbreastWhyLeftOut(const AbreastMechanism *mechanism);
extern const char *AbreastWhyStandingDown(const AbreastMechanism *mechanism);

/* stack_depth.c */
extern ssize_t AbreastStackAllowance(ssize_t bytes);

/* startup_log.c */
extern void AbreastLogMechanisms(void);

/* hot_arrays.c */
extern void AbreastNoteHotArray(const char *name, Size stride);
extern Size AbreastHotArrayStride(const char *name);

#define StaticAssertWholeLines(type) \
	StaticAssertDecl(sizeof(type) % PG_CACHE_LINE_SIZE == 0, \
					 #type " must be a whole number of cache lines")

/* aligned_shmem.c */
extern Size ShmemAlignedSize(Size size, Size alignment);
extern void *ShmemAllocAligned(Size size, Size alignment);

/* patched into shmem.c: ShmemInitStruct(), at a multiple of alignment */
extern void *ShmemInitStructAligned(const char *name, Size size,
									Size alignment, bool *foundPtr);

/* catalog_versions.c */

typedef struct CatalogVersions
{
	uint64		functions;		/* which code a call or an operator runs */
	uint64		types;			/* rows of pg_type */
} CatalogVersions;

/* None is ever zero. */
extern PGDLLIMPORT CatalogVersions abreast_catalog_versions;

extern void AbreastNoteCatalogChange(int cacheid);
extern void AbreastNoteAllCatalogsChanged(void);

#endif							/* ABREAST_CORE_H */
