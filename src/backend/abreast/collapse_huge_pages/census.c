/*-------------------------------------------------------------------------
 *
 * census.c
 *	  Finds out how much of each range of shared memory is in use.
 *
 * The kernel takes milliseconds for each gigabyte to say so.  So only the
 * background writer asks, a little in each of its rounds, and both collapse.c
 * and the view abreast_huge_pages go by what it last found.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/collapse_huge_pages/census.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "huge_pages_internal.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "utils/memutils.h"

/*
 * We rest for so many times as long as a count took (COLLAPSE_HUGE_PAGES-3).
 * The limit is for a process that lost the CPU meanwhile, and so grows with
 * the memory.
 */
#define REST_PER_COUNT		100
#define MAX_REST_MS_PER_GB	1000.0

Census *
MakeCensus(const CollapsibleMapping *mapping)
{
	/* a last, short range cannot be collapsed, but is counted */
	Size		num_ranges = (mapping->size - 1) / mapping->range_size + 1;
	Census	   *census;

	census = MemoryContextAllocZero(TopMemoryContext,
									offsetof(Census, in_use) +
									num_ranges * sizeof(uint32));
	census->mapping = mapping;
	census->num_ranges = num_ranges;
	return census;
}

/*
 * How much of a stretch we know to be in memory without asking the kernel: the
 * buffer descriptors, and the buffers that hold a page.
 */
static Size
BufferPoolBytes(const char *start, const char *end)
{
	const char *first_desc = Max(start, (char *) BufferDescriptors);
	const char *end_of_descs = Min(end,
								   (char *) (BufferDescriptors + NBuffers));
	int64		first = Max((start - BufferBlocks) / BLCKSZ, 0);
	int64		limit = Min((end - BufferBlocks) / BLCKSZ, NBuffers);
	Size		bytes = Max(end_of_descs - first_desc, 0);

	for (int64 i = first; i < limit; i++)
	{
		if (pg_atomic_read_u32(&GetBufferDescriptor(i)->state) & BM_TAG_VALID)
			bytes += BLCKSZ;
	}
	return bytes;
}

static Size
BytesInUse(const CollapsibleMapping *mapping, Size range)
{
	Size		offset = range * mapping->range_size;
	Size		size = Min(mapping->range_size, mapping->size - offset);
	char	   *start = mapping->start + offset;

	/*
	 * a filter may kill a process for asking the kernel
	 * (COLLAPSE_HUGE_PAGES-6)
	 */
	if (mapping->filtered)
		return BufferPoolBytes(start, start + size);
	return KernelResidentBytes(start, size);
}

/* A part of a first count would mislead, as would the buffers alone. */
static void
PublishTotal(Census *census)
{
	if (census->counts > 0 && !census->mapping->filtered)
		pg_atomic_write_u64(&census->mapping->totals->resident_bytes,
							census->total);
}

static void
RecordRange(Census *census, Size range, Size bytes)
{
	Assert(range < census->num_ranges && bytes <= MAX_RANGE_SIZE);

	census->total = census->total - census->in_use[range] + bytes;
	census->in_use[range] = bytes;
}

/* A range has become a huge page, and so is wholly in memory. */
void
CensusNoteHugePage(Census *census, Size range)
{
	RecordRange(census, range, census->mapping->range_size);
	PublishTotal(census);
}

/*
 * Go on counting, unless we are resting, until the count or the round ends.
 * The kernel is not asked about a range that "states" shows to be huge.
 */
void
ContinueCensus(Census *census, const uint8 *states, double round_ends)
{
	double		began = Milliseconds();
	double		now = began;
	double		max_rest;

	if (now < census->resume_at)
		return;

	/* this counts at least one range, however short the round */
	do
	{
		Size		range = census->next++;

		if (states[range] == RANGE_IS_HUGE)
			continue;
		RecordRange(census, range, BytesInUse(census->mapping, range));
		now = Milliseconds();
	} while (census->next < census->num_ranges && now < round_ends);
	census->spent += now - began;

	if (census->next == census->num_ranges)
	{
		max_rest = MAX_REST_MS_PER_GB * census->mapping->size / (1 << 30);
		census->resume_at = now + Min(census->spent * REST_PER_COUNT,
									  Max(max_rest, MAX_REST_MS));
		census->spent = 0;
		census->next = 0;
		census->counts++;
	}
	PublishTotal(census);
}
