/*-------------------------------------------------------------------------
 *
 * kernel.c
 *	  All that the code for huge pages asks of the kernel.
 *
 * What the administrator has decided is read from files in /proc and /sys.  The
 * system calls that would tell the same are ones that a filter may punish.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/collapse_huge_pages/kernel.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "huge_pages_internal.h"
#include "storage/fd.h"

#ifdef __linux__

/* The C library's headers may be older than the kernel. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE		25
#endif

#define THP_FOLDER			"/sys/kernel/mm/transparent_hugepage/"
#define MIN_OS_PAGE_SIZE	4096
#define LINE_SIZE			256

/*
 * Find the first line of a file that starts with the prefix, and return the
 * rest of it, which lasts until the next call.  Returns "" if there is no such
 * file or line.
 */
static const char *
ReadKernelFile(const char *path, const char *prefix)
{
	static char line[LINE_SIZE];
	FILE	   *file = AllocateFile(path, "r");
	bool		found = false;

	if (file == NULL)
		return "";
	while (!found && fgets(line, sizeof(line), file) != NULL)
		found = strncmp(line, prefix, strlen(prefix)) == 0;
	FreeFile(file);
	return found ? line + strlen(prefix) : "";
}

static bool
KernelFileSays(const char *path, const char *prefix, const char *text)
{
	return strstr(ReadKernelFile(path, prefix), text) != NULL;
}

/* The size of a transparent huge page, or 0 if we cannot make one. */
Size
KernelHugePageSize(void)
{
	Size		size;

	/* a kernel that knows the advice accepts it for an empty range */
	if (madvise(NULL, 0, MADV_COLLAPSE) != 0)
		return 0;

	size = strtoul(ReadKernelFile(THP_FOLDER "hpage_pmd_size", ""), NULL, 10);
	return size <= MAX_RANGE_SIZE ? size : 0;
}

/*
 * What forbids huge pages to this process and its children for good, or NULL.
 */
const char *
KernelProcessObstacle(void)
{
	/* a line is an address and then the policy; without NUMA there is no file */
	const char *policy = strchr(ReadKernelFile("/proc/self/numa_maps", ""),
								' ');

	if (policy != NULL &&
		strncmp(policy, " default", strlen(" default")) != 0 &&
		strncmp(policy, " local", strlen(" local")) != 0)
		return gettext_noop("left to the NUMA policy");
	if (KernelFileSays("/proc/self/status", "THP_enabled:", "0"))
		return gettext_noop("transparent huge pages are disabled for the process");
	return NULL;
}

/*
 * Which of the kernel's settings forbids huge pages at the moment, or NULL.
 * MADV_COLLAPSE itself ignores "never".
 */
const char *
KernelSettingObstacle(Size page_size)
{
	char		for_size[MAXPGPATH];

	snprintf(for_size, sizeof(for_size), THP_FOLDER "hugepages-%zukB/enabled",
			 page_size / 1024);
	if (KernelFileSays(THP_FOLDER "enabled", "", "[never]") ||
		KernelFileSays(for_size, "", "[never]"))
		return gettext_noop("transparent_hugepage/enabled is never");
	if (KernelFileSays(THP_FOLDER "shmem_enabled", "", "[deny]"))
		return gettext_noop("transparent_hugepage/shmem_enabled is deny");
	return NULL;
}

/*
 * Might this process have a system call filter?  If we cannot tell, it might.
 */
bool
KernelFiltersCalls(void)
{
	return !KernelFileSays("/proc/self/status", "Seccomp:", "0");
}

/*
 * Reserve more addresses than we need, and keep an aligned stretch.  Or NULL.
 */
void *
KernelMapAligned(Size size, Size alignment, int flags)
{
	Size		length = TYPEALIGN(sysconf(_SC_PAGESIZE), size);
	char	   *reserved;
	char	   *start;

	reserved = mmap(NULL, length + alignment, PROT_NONE,
					MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (reserved == MAP_FAILED)
		return NULL;

	start = (char *) TYPEALIGN(alignment, reserved);
	if (mmap(start, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1,
			 0) == MAP_FAILED)
	{
		(void) munmap(reserved, length + alignment);
		return NULL;
	}

	/* if these fail, we lose only some addresses */
	if (start > reserved)
		(void) munmap(reserved, start - reserved);
	(void) munmap(start + length, reserved + alignment - start);
	return start;
}

/*
 * How much of a range is in memory, whichever process put it there.  This must
 * not be called under a system call filter (COLLAPSE_HUGE_PAGES-6).
 */
Size
KernelResidentBytes(char *start, Size length)
{
	unsigned char resident[MAX_RANGE_SIZE / MIN_OS_PAGE_SIZE];
	Size		page_size = sysconf(_SC_PAGESIZE);
	Size		pages = 0;

	Assert(length <= MAX_RANGE_SIZE);
	if (mincore(start, length, resident) != 0)
		return 0;
	for (Size i = 0; i < length / page_size; i++)
		pages += resident[i] & 1;
	return pages * page_size;
}

/* Make a huge page of a range.  Returns 0, or the reason for failure. */
int
KernelCollapse(char *start, Size length)
{
	/*
	 * Linux 6.1 and 6.12 answer EINVAL to a caller that has no page table for
	 * the range.  A read gives us one.
	 */
	(void) *(volatile char *) start;

	return madvise(start, length, MADV_COLLAPSE) == 0 ? 0 : errno;
}

#else							/* !__linux__ */

/* With no size for a huge page, nobody has a use for the other functions. */
Size
KernelHugePageSize(void)
{
	return 0;
}

const char *
KernelProcessObstacle(void)
{
	return NULL;
}

const char *
KernelSettingObstacle(Size page_size)
{
	return NULL;
}

bool
KernelFiltersCalls(void)
{
	return false;
}

void *
KernelMapAligned(Size size, Size alignment, int flags)
{
	return NULL;
}

Size
KernelResidentBytes(char *start, Size length)
{
	return 0;
}

int
KernelCollapse(char *start, Size length)
{
	return ENOSYS;
}

#endif							/* __linux__ */
