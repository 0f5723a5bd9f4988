/*-------------------------------------------------------------------------
 *
 * stored_names.h
 *	  The names that versions 1.0 and 1.1 of the extension's SQL rely on.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * contrib/abreast/stored_names.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_STORED_NAMES_H
#define ABREAST_STORED_NAMES_H

#include "abreast/core.h"

extern const char *GroupBefore1_2(AbreastCounterGroup *group);
extern const char *ReasonBefore1_2(const char *reason);

#endif							/* ABREAST_STORED_NAMES_H */
