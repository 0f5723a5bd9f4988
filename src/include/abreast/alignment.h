/*-------------------------------------------------------------------------
 *
 * alignment.h
 *	  The header that the manual offers to extensions, for aligned shared
 *	  memory.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/alignment.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_ALIGNMENT_H
#define ABREAST_ALIGNMENT_H

#include "abreast/separate_cache_lines.h"

#endif							/* ABREAST_ALIGNMENT_H */
