/*-------------------------------------------------------------------------
 *
 * variables.c
 *	  Finds the bytes of static variables that a session has changed.
 *
 * Each session is compared with the one before.  That finds the same bytes as
 * comparing each with the first, and it shows which session changed them.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/ledger/variables.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "fmgr.h"
#include "ledger.h"
#include "miscadmin.h"

#define MAX_SEGMENTS	128

#if SIZEOF_VOID_P == 8
typedef Elf64_Phdr ProgramHeader;
typedef Elf64_Dyn DynamicEntry;
typedef Elf64_Rela Relocation;
#else
typedef Elf32_Phdr ProgramHeader;
typedef Elf32_Dyn DynamicEntry;
typedef Elf32_Rela Relocation;
#endif

/* What the server or one of its libraries can write. */
typedef struct Segment
{
	const char *path;
	uintptr_t	base;			/* what was added to the file's addresses */
	uintptr_t	start;
	Size		size;
	char	   *now;
	char	   *before[NUM_MOMENTS];
} Segment;

static Segment segments[MAX_SEGMENTS];
static int	num_segments;
static bool was_observed[NUM_MOMENTS];

static void CopySegment(Segment *segment) __attribute__((no_sanitize_address, noinline));

/*
 * AddressSanitizer forbids the gaps between variables, so this is not
 * instrumented, and must not be turned into a call of memcpy().
 */
static void
CopySegment(Segment *segment)
{
	const volatile uint64 *words = (const volatile uint64 *) segment->start;

	for (Size i = 0; i < segment->size / sizeof(uint64); i++)
		((uint64 *) segment->now)[i] = words[i];
}

static bool
IsModule(const char *path)
{
	for (DynamicFileList *module = get_first_loaded_module();
		 module; module = get_next_loaded_module(module))
	{
		const char *module_path;
		const char *name;
		const char *version;

		get_loaded_module_details(module, &module_path, &name, &version);
		if (strcmp(path, module_path) == 0)
			return true;
	}
	return false;
}

static const ProgramHeader *
FindHeader(const struct dl_phdr_info *object, uint32 type)
{
	const ProgramHeader *found = NULL;

	/* the last segment to be loaded is the one with the variables */
	for (int i = 0; i < object->dlpi_phnum; i++)
	{
		if (object->dlpi_phdr[i].p_type == type)
			found = &object->dlpi_phdr[i];
	}
	return found;
}

/*
 * A library that a session loaded is compared with its file.  The pointers
 * that the loader fills in are taken as we first find them.
 */
static void
ReadFromFile(const Segment *segment, const struct dl_phdr_info *object, char *copy)
{
	const ProgramHeader *load = FindHeader(object, PT_LOAD);
	const DynamicEntry *entry;
	const Relocation *relocations = NULL;
	Size		count = 0;
	int			fd = open(segment->path, O_RDONLY);

	if (fd < 0 ||
		pread(fd, copy + (segment->base + load->p_vaddr - segment->start),
			  load->p_filesz, load->p_offset) != load->p_filesz ||
		close(fd) != 0)
		elog(FATAL, "could not read file \"%s\": %m", segment->path);

	entry = (void *) (segment->base + FindHeader(object, PT_DYNAMIC)->p_vaddr);
	for (; entry->d_tag != DT_NULL; entry++)
	{
		/* some loaders have added the base already */
		if (entry->d_tag == DT_RELA)
			relocations = (void *) (entry->d_un.d_ptr +
									(entry->d_un.d_ptr < segment->base ? segment->base : 0));
		else if (entry->d_tag == DT_RELASZ)
			count = entry->d_un.d_val / sizeof(*relocations);
	}
	for (Size i = 0; relocations && i < count; i++)
	{
		Size		offset = segment->base + relocations[i].r_offset - segment->start;

		if (offset < segment->size)
			memcpy(copy + offset, segment->now + offset, sizeof(void *));
	}
}

static int
AddSegment(struct dl_phdr_info *object, size_t size, void *unused)
{
	const ProgramHeader *load = FindHeader(object, PT_LOAD);
	uintptr_t	start = object->dlpi_addr + load->p_vaddr;
	uintptr_t	end = start + load->p_memsz;
	bool		is_server = num_segments == 0;
	Segment    *segment;

	for (int i = 0; i < num_segments; i++)
	{
		if (segments[i].base == object->dlpi_addr)
			return 0;
	}
	if ((!is_server && !IsModule(object->dlpi_name)) ||
		(start <= (uintptr_t) segments && (uintptr_t) segments < end))
		return 0;
	if (num_segments == MAX_SEGMENTS)
		elog(FATAL, "too many libraries for the ledger");

	segment = &segments[num_segments++];
	segment->path = is_server ? my_exec_path : object->dlpi_name;
	segment->base = object->dlpi_addr;
	segment->start = TYPEALIGN_DOWN(sizeof(uint64), start);
	segment->size = TYPEALIGN(sizeof(uint64), end) - segment->start;
	segment->now = MapMemory(segment->size);
	CopySegment(segment);
	for (int moment = 0; moment < NUM_MOMENTS; moment++)
	{
		segment->before[moment] = MapMemory(segment->size);
		if (was_observed[moment])
			ReadFromFile(segment, object, segment->before[moment]);
	}
	return 0;
}

void
CopyVariables(void)
{
	for (int i = 0; i < num_segments; i++)
		CopySegment(&segments[i]);
	dl_iterate_phdr(AddSegment, NULL);
}

/* Leaves out of the next comparison what is compared in another way. */
void
IgnoreBytes(Moment moment, const void *address, Size size)
{
	for (Segment *segment = segments; segment < segments + num_segments; segment++)
	{
		Size		offset = (uintptr_t) address - segment->start;

		if (offset < segment->size)
			memcpy(segment->before[moment] + offset, segment->now + offset, size);
	}
}

/* Reports each run of changed bytes, by its addresses in the file. */
static void
ReportChanges(const Segment *segment, const char *before)
{
	Size		address = segment->start - segment->base;
	char		runs[600];
	int			used = 0;

	for (Size i = 0; i < segment->size;)
	{
		Size		first = i;

		if (i % sizeof(uint64) == 0 &&
			*(const uint64 *) (before + i) == *(const uint64 *) (segment->now + i))
		{
			i += sizeof(uint64);
			continue;
		}
		while (i < segment->size && before[i] != segment->now[i])
			i++;
		if (i == first)
		{
			i++;
			continue;
		}
		used += sprintf(runs + used, "%zx-%zx ", address + first, address + i);
		if (used > sizeof(runs) - 40)
		{
			Report("bytes", segment->path, "", runs);
			used = 0;
		}
	}
	if (used > 0)
		Report("bytes", segment->path, "", runs);
}

void
CompareVariables(Moment moment)
{
	for (Segment *segment = segments; segment < segments + num_segments; segment++)
	{
		char	   *before = segment->before[moment];

		if (was_observed[moment])
			ReportChanges(segment, before);
		segment->before[moment] = segment->now;
		segment->now = before;
	}
	was_observed[moment] = true;
}
