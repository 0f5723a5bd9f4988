/*-------------------------------------------------------------------------
 *
 * version_line.h
 *	  The version as pg_config reports it.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/include/abreast/version_line.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ABREAST_VERSION_LINE_H
#define ABREAST_VERSION_LINE_H

/*
 * Turn "18.6 (Abreast 0.2)" into "PostgreSQL 18.6 (Abreast 18.6-0.2)".
 *
 * Makefiles look for PostgreSQL's release in the second word, in the last word,
 * or after any space.  All of that works on Debian, whose suffix repeats the
 * release before its own revision, so ours has the same form.
 */
static inline char *
AbreastVersionLine(const char *version)
{
	const char *name = "(Abreast ";
	const char *own = strstr(version, name);

	if (own == NULL)
		return psprintf("PostgreSQL %s", version);
	own += strlen(name);
	return psprintf("PostgreSQL %.*s%.*s-%s", (int) (own - version), version,
					(int) strcspn(version, " "), version, own);
}

#endif							/* ABREAST_VERSION_LINE_H */
