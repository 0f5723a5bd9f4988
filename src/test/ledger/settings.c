/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  Describes every setting, with hidden ones and placeholders.
 *
 * At login a session has chosen nothing yet, so all must be as in the first
 * session, whatever the two clients asked for.  Later we leave out those that
 * the client, the role or the database gave.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/ledger/settings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "ledger.h"
#include "utils/guc_tables.h"

/* A setting's values as text. */
typedef struct Values
{
	char		now[100];
	char		reset[100];
	char		boot[100];
	bool		has_reset_extra;
} Values;

static bool
IsChosen(const struct config_generic *setting)
{
	return setting->source >= PGC_S_GLOBAL && setting->source <= PGC_S_CLIENT;
}

bool
IsChosenSetting(const char *name)
{
	const struct config_generic *setting = find_option(name, false, true, DEBUG5);

	return setting && IsChosen(setting);
}

#define AS_IS(value)		(value)
#define OR_NULL(string)		((string) ? (string) : "(null)")

/* The setting's own bytes are left out, since a string's address changes. */
#define READ_VALUES(type, format, convert) \
	do { \
		const struct type *typed = (const struct type *) setting; \
		\
		snprintf(values->now, sizeof(values->now), format, convert(*typed->variable)); \
		snprintf(values->reset, sizeof(values->reset), format, convert(typed->reset_val)); \
		snprintf(values->boot, sizeof(values->boot), format, convert(typed->boot_val)); \
		values->has_reset_extra = typed->reset_extra != NULL; \
		IgnoreBytes(moment, typed, sizeof(*typed)); \
		IgnoreBytes(moment, typed->variable, sizeof(*typed->variable)); \
	} while (0)

static void
ReadValues(Moment moment, const struct config_generic *setting, Values *values)
{
	switch (setting->vartype)
	{
		case PGC_BOOL:
			READ_VALUES(config_bool, "%d", AS_IS);
			break;
		case PGC_INT:
			READ_VALUES(config_int, "%d", AS_IS);
			break;
		case PGC_REAL:
			READ_VALUES(config_real, "%.17g", AS_IS);
			break;
		case PGC_STRING:
			READ_VALUES(config_string, "%s", OR_NULL);
			break;
		case PGC_ENUM:
			READ_VALUES(config_enum, "%d", AS_IS);
			break;
	}
}

static void
NoteSetting(Moment moment, const struct config_generic *setting)
{
	Fact	   *fact = AddFact("setting", setting->name);
	Values		values = {0};

	/* this flag sends nothing unless the value is not the one last reported */
	int			status = setting->status & ~GUC_NEEDS_REPORT;

	ReadValues(moment, setting, &values);
	snprintf(fact->value, sizeof(fact->value),
			 "%s from %s (context %d, role %u, extra %d); "
			 "reset to %s from %s (context %d, role %u, extra %d); "
			 "flags %x, status %x, stack %d, line %d, reported %s, file %s",
			 values.now, GucSource_Names[setting->source], (int) setting->scontext,
			 setting->srole, setting->extra != NULL,
			 values.reset, GucSource_Names[setting->reset_source],
			 (int) setting->reset_scontext, setting->reset_srole, values.has_reset_extra,
			 setting->flags, status, setting->stack != NULL, setting->sourceline,
			 OR_NULL(setting->last_reported), OR_NULL(setting->sourcefile));

	fact->is_chosen = moment == AT_READY && IsChosen(setting);
	fact->is_placeholder = (setting->flags & GUC_CUSTOM_PLACEHOLDER) != 0;
	fact->is_untouched = !fact->is_placeholder && setting->stack == NULL &&
		setting->source <= PGC_S_ARGV && setting->reset_source == setting->source &&
		strcmp(values.now, values.reset) == 0 &&
		(setting->source != PGC_S_DEFAULT || strcmp(values.now, values.boot) == 0);
}

void
NoteSettings(Moment moment)
{
	int			count;
	struct config_generic **settings = get_guc_variables(&count);
	const dlist_node *member = NULL;
	int			unlisted = 0;

	for (int i = 0; i < count; i++)
	{
		NoteSetting(moment, settings[i]);
		if (settings[i]->source != PGC_S_DEFAULT)
		{
			member = &settings[i]->nondef_link;
			unlisted++;
		}
	}
	pfree(settings);

	/* RESET ALL, EXPLAIN and parallel workers go by this ring, less its head */
	for (const dlist_node *node = member ? member->next : NULL;
		 node != member && unlisted >= 0; node = node->next)
		unlisted--;
	if (unlisted != 0)
		AddFact("process", "changed settings that are not listed")->count = unlisted;
}
