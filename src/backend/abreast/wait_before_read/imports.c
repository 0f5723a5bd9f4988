/*-------------------------------------------------------------------------
 *
 * imports.c
 *	  Tells whether a library can reach the client's socket.
 *
 * The names that a library imports are in its table of dynamic strings
 * (WAIT_BEFORE_READ-9).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/wait_before_read/imports.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#endif

#include "client_wait.h"

#ifdef USE_BLOCKING_READS
/* Does the library import a way to the client's socket?  If in doubt, yes. */
bool
MayReachSocket(void *handle)
{
	static const char *const ways[] = {
		"MyProcPort", "MyClientSocket", "FeBeWaitSet", "ClientAuthentication_hook"
	};
	struct link_map *map;
	uintptr_t	names = 0;
	size_t		size = 0;

	if (dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
		return true;
	for (int i = 0; map->l_ld[i].d_tag != DT_NULL; i++)
	{
		if (map->l_ld[i].d_tag == DT_STRTAB)
			names = map->l_ld[i].d_un.d_ptr;
		else if (map->l_ld[i].d_tag == DT_STRSZ)
			size = map->l_ld[i].d_un.d_val;
	}
	if (names == 0 || size == 0)
		return true;

	/* some loaders leave this as an offset */
	if (names < map->l_addr)
		names += map->l_addr;

	/* the linker may store a name as the tail of a longer one */
	for (int i = 0; i < lengthof(ways); i++)
	{
		if (memmem((const void *) names, size, ways[i], strlen(ways[i]) + 1))
			return true;
	}
	return false;
}
#endif
