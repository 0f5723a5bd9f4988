/*-------------------------------------------------------------------------
 *
 * hot_arrays.c
 *	  Which named allocations are arrays that many backends write.
 *
 * This serves the abreast_shmem_layout view.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/core/hot_arrays.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/core.h"

#define MAX_HOT_ARRAYS 32

typedef struct HotArray
{
	const char *name;
	Size		stride;
} HotArray;

/* Filled while shared memory is set up, and inherited by fork(). */
static HotArray hot_arrays[MAX_HOT_ARRAYS];
static int	num_hot_arrays;

static HotArray *
FindHotArray(const char *name)
{
	for (int i = 0; i < num_hot_arrays; i++)
	{
		if (strcmp(hot_arrays[i].name, name) == 0)
			return &hot_arrays[i];
	}
	return NULL;
}

/*
 * Record the stride of the array that a named allocation starts with.  The
 * name must be a constant.
 */
void
AbreastNoteHotArray(const char *name, Size stride)
{
	/* after a crash, the postmaster sets everything up again */
	HotArray   *array = FindHotArray(name);

	if (array == NULL)
	{
		if (num_hot_arrays == MAX_HOT_ARRAYS)
			elog(ERROR, "too many hot arrays");
		array = &hot_arrays[num_hot_arrays++];
	}
	array->name = name;
	array->stride = stride;
}

/* The recorded stride, or zero if there is none. */
Size
AbreastHotArrayStride(const char *name)
{
	HotArray   *array = FindHotArray(name);

	return array ? array->stride : 0;
}
