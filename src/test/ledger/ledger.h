/*-------------------------------------------------------------------------
 *
 * ledger.h
 *	  What the files of the ledger's library share.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/ledger/ledger.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef LEDGER_H
#define LEDGER_H

/* The points in the start of a session at which the process is observed. */
typedef enum Moment
{
	AT_LOGIN,					/* in ClientAuthentication_hook */
	AT_READY,					/* as the cancel key is sent */
} Moment;

#define NUM_MOMENTS (AT_READY + 1)

/* Something that is compared by its name and its value, and not as bytes. */
typedef struct Fact
{
	const char *kind;
	char		name[200];
	char		value[400];
	long		count;			/* the value, of what is only counted */
	bool		is_chosen;		/* by this session's client, role or database? */
	bool		is_placeholder;
	bool		is_untouched;	/* a setting, as its library defined it? */
} Fact;

/* ledger.c */
extern void *MapMemory(Size size);
extern void Report(const char *kind, const char *name,
				   const char *before, const char *after);

/* variables.c */
extern void CopyVariables(void);
extern void IgnoreBytes(Moment moment, const void *address, Size size);
extern void CompareVariables(Moment moment);

/* facts.c */
extern void MeasureHashTables(void);
extern Fact *AddFact(const char *kind, const char *name);
extern void NoteMessage(char type, const char *body, size_t length);
extern void NoteProcess(void);
extern void CompareFacts(Moment moment);

/* settings.c */
extern bool IsChosenSetting(const char *name);
extern void NoteSettings(Moment moment);

#endif							/* LEDGER_H */
