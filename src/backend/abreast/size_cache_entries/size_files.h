/*-------------------------------------------------------------------------
 *
 * size_files.h
 *	  Measures a fork by the names of its files.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/backend/abreast/size_cache_entries/size_files.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_SIZE_FILES_H
#define ABREAST_SIZE_FILES_H

#include "storage/block.h"
#include "storage/relfilelocator.h"

#pragma GCC visibility push(hidden)

extern BlockNumber ForkBlocksOnDisk(RelFileLocator locator, ForkNumber fork);
extern bool ForkHasBlocksOnDisk(RelFileLocator locator, ForkNumber fork,
								BlockNumber nblocks);

#pragma GCC visibility pop

#endif							/* ABREAST_SIZE_FILES_H */
