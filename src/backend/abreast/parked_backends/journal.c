/*-------------------------------------------------------------------------
 *
 * journal.c
 *	  Puts the settings back as they were before authentication.
 *
 * A process starts with each setting at its reset value.  SET changes only the
 * present value, so RESET undoes it, and nothing need be recorded.  The start
 * of a session changes reset values too, and the journal has what those were
 * (PARKED_BACKENDS-16).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/journal.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <locale.h>

#include "abreast/parked_backends_reset.h"
#include "parked_internal.h"
#include "utils/pg_locale.h"

/* A session starts with about ten. */
#define MAX_RECORDS 128

#define MAX_PLACEHOLDERS 256

/* A setting's reset value.  guc.c frees neither pointer while it is here. */
typedef struct Record
{
	struct config_generic *setting; /* or NULL, if a library has replaced it */
	const char *name;
	config_var_value value;
	GucSource	source;
	GucContext	context;
	Oid			role;
	bool		is_string;
} Record;

static Record records[MAX_RECORDS];
static int	num_records;

/* The names of those that the session made.  guc.c never frees such a name. */
static const char *placeholders[MAX_PLACEHOLDERS];
static int	num_placeholders;

/* The locale of messages before the first session. */
static char first_locale[LOCALE_NAME_BUFLEN];

#define SWAP(type, a, b) \
	do { type swapped_ = (a); (a) = (b); (b) = swapped_; } while (0)

/* Exchange a setting's reset value with another, and call no hook. */
static void
SwapResetValue(struct config_generic *setting, config_var_value *value)
{
#define SWAP_RESET(kind, type, field) \
	SWAP(type, ((struct kind *) setting)->reset_val, value->val.field); \
	SWAP(void *, ((struct kind *) setting)->reset_extra, value->extra)

	switch (setting->vartype)
	{
		case PGC_BOOL:
			SWAP_RESET(config_bool, bool, boolval);
			break;
		case PGC_INT:
			SWAP_RESET(config_int, int, intval);
			break;
		case PGC_REAL:
			SWAP_RESET(config_real, double, realval);
			break;
		case PGC_STRING:
			SWAP_RESET(config_string, char *, stringval);
			break;
		case PGC_ENUM:
			SWAP_RESET(config_enum, int, enumval);
			break;
	}
}

static const char *
MessageLocale(void)
{
#ifdef LC_MESSAGES
	const char *locale = setlocale(LC_MESSAGES, NULL);

	if (locale != NULL)
		return locale;
#endif
	return "C";
}

/*
 * A setting's reset value may be about to change.  What comes from the server's
 * configuration belongs to the process: either a library is taking over a
 * placeholder's value, or this is a reload, after which nobody parks.
 */
void
AbreastJournalSetting(struct config_generic *setting, GucSource source)
{
	Record	   *record = &records[num_records];
	config_var_value value = {0};

	if ((setting->status & ABREAST_GUC_IN_JOURNAL) || !MayEverPark() ||
		(source < PGC_S_GLOBAL && source != PGC_S_DYNAMIC_DEFAULT))
		return;
	if (num_records == MAX_RECORDS)
	{
		NoteObstacle(PARK_NOT_SESSION_STATE);
		return;
	}

	/* the session's user is set before anything that the client chooses */
	if (first_locale[0] == '\0')
		strlcpy(first_locale, MessageLocale(), sizeof(first_locale));

	SwapResetValue(setting, &value);
	record->value = value;
	SwapResetValue(setting, &value);
	record->setting = setting;
	record->name = setting->name;
	record->source = setting->reset_source;
	record->context = setting->reset_scontext;
	record->role = setting->reset_srole;
	record->is_string = setting->vartype == PGC_STRING;
	setting->status |= ABREAST_GUC_IN_JOURNAL;
	num_records++;
}

bool
AbreastJournalHolds(const void *pointer)
{
	for (Record *record = records; record < records + num_records; record++)
	{
		if (record->value.extra == pointer ||
			(record->is_string && record->value.val.stringval == pointer))
			return true;
	}
	return false;
}

void
AbreastNotePlaceholder(struct config_generic *setting)
{
	if (!MayEverPark())
		return;
	if (num_placeholders < MAX_PLACEHOLDERS)
		placeholders[num_placeholders++] = setting->name;
	else
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

/* A library is defining a setting, and will free any placeholder for it. */
void
AbreastNoteNewSetting(struct config_generic *setting)
{
	struct config_generic *old = find_option(setting->name, false, true, ERROR);

	for (Record *record = records; record < records + num_records; record++)
	{
		if (old != NULL && (old->flags & GUC_CUSTOM_PLACEHOLDER) &&
			record->setting == old)
			record->setting = NULL;
	}
	NoteLateSetting(setting->name);
	if (setting->flags & GUC_REPORT)
		(void) AbreastListReported(setting);
}

/*
 * A library's setting has been given its placeholder's values.  If it refused
 * one, that was with a warning.  The next session may well bring the same
 * value, which would now be an error, and at its start a fatal one.
 */
void
AbreastNoteReplacement(const struct config_generic *setting,
					   const struct config_generic *placeholder)
{
	if (setting->source != placeholder->source ||
		setting->reset_source != placeholder->reset_source)
		NoteObstacle(PARK_NOT_SESSION_STATE);
}

/*
 * Run RESET, with the rights of the postmaster.  That calls the assign hook,
 * tells the plan cache, and frees the present value.  It calls no check hook,
 * so it needs no transaction.  As a reload, it leaves other settings alone.
 */
static void
Reset(struct config_generic *setting)
{
	int			flags = setting->flags;

	/* the transaction's modes and the seed refuse RESET only from a user */
	setting->flags &= ~GUC_NO_RESET;
	(void) set_config_with_handle(setting->name, setting, NULL,
								  setting->context == PGC_INTERNAL ?
								  PGC_INTERNAL : PGC_POSTMASTER,
								  PGC_S_SESSION, InvalidOid, GUC_ACTION_SET,
								  true, ERROR, true);
	setting->flags = flags;
	Assert(setting->stack == NULL && setting->source == setting->reset_source);
}

/* Some setting whose present value is from SET, or NULL. */
static struct config_generic *
FindChangedSetting(void)
{
	dlist_iter	iter;

	dlist_reverse_foreach(iter, &guc_nondef_list)
	{
		struct config_generic *setting =
			dlist_container(struct config_generic, nondef_link, iter.cur);

		if (setting->source > PGC_S_OVERRIDE)
			return setting;
	}
	return NULL;
}

/* The record is no longer in the journal, and the setting has been reset. */
static void
Restore(Record record)
{
	struct config_generic *setting = record.setting;

	/* the library's setting gets what it would have from that placeholder */
	if (setting == NULL)
	{
		if (record.value.val.stringval != NULL)
			(void) set_config_option_ext(record.name,
										 record.value.val.stringval,
										 record.context, record.source,
										 record.role, GUC_ACTION_SET, true,
										 DEBUG3, false);
		guc_free(record.value.val.stringval);
		return;
	}

	/* the old reset value is also the present one, and is freed as that */
	setting->status &= ~ABREAST_GUC_IN_JOURNAL;
	SwapResetValue(setting, &record.value);
	setting->reset_source = record.source;
	setting->reset_scontext = record.context;
	setting->reset_srole = record.role;
	Reset(setting);
}

/* Nothing points to a placeholder that has no value. */
static void
RemovePlaceholder(const char *name)
{
	struct config_generic *setting = find_option(name, false, true, ERROR);

	if (setting == NULL || !(setting->flags & GUC_CUSTOM_PLACEHOLDER))
		return;
	Assert(setting->name == name && setting->source == PGC_S_DEFAULT);
	Assert(*((struct config_string *) setting)->variable == NULL);

	(void) hash_search(guc_hashtab, &name, HASH_REMOVE, NULL);
	guc_free(unconstify(char *, name));
	guc_free(setting);
}

void
RestoreSettings(void)
{
	struct config_generic *setting;

	/* an assign hook can change other settings, so each search starts anew */
	while ((setting = FindChangedSetting()) != NULL)
		Reset(setting);

	/* and that of "role" adds is_superuser to the journal, if it has left */
	while (num_records > 0)
		Restore(records[--num_records]);

	while (num_placeholders > 0)
		RemovePlaceholder(placeholders[--num_placeholders]);

	/* an empty lc_messages means the environment, which SET has overwritten */
#ifdef LC_MESSAGES
	if (strcmp(MessageLocale(), first_locale) != 0 &&
		pg_perm_setlocale(LC_MESSAGES, first_locale) == NULL)
		elog(ERROR, "could not restore locale \"%s\"", first_locale);
#endif
}
