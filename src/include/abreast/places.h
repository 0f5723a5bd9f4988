/*-------------------------------------------------------------------------
 *
 * places.h
 *	  Small numbers for the processes that are running.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/places.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_PLACES_H
#define ABREAST_PLACES_H

#include "miscadmin.h"
#include "storage/proc.h"

/* The length of an array that has an element for each place. */
#define MAX_PLACES	(MaxBackends + NUM_AUXILIARY_PROCS)

#define NO_PLACE	(-1)

/* This process has one from BaseInit() until it has given up its buffers. */
extern PGDLLIMPORT int AbreastMyPlace;

extern Size AbreastPlacesShmemSize(void);
extern void AbreastPlacesShmemInit(void);
extern void AbreastTakePlace(void);
extern void AbreastLeavePlace(void);
extern int	AbreastPlacesUsed(void);

#endif							/* ABREAST_PLACES_H */
