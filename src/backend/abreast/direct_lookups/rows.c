/*-------------------------------------------------------------------------
 *
 * rows.c
 *	  Describes a lookup's result to the client, and sends its rows.
 *
 * A row goes from the table's own slot into the message, with no projection.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/direct_lookups/rows.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_values.h"
#include "access/printtup.h"
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "libpq/protocol.h"
#include "lookup.h"
#include "mb/pg_wchar.h"
#include "tcop/tcopprot.h"
#include "varatt.h"

static inline bool
NamesNeedNoConversion(void)
{
	return pg_get_client_encoding() == GetDatabaseEncoding();
}

static inline bool
DescriptionFits(RowSender *sender)
{
	Lookup	   *lookup = sender->lookup;

	for (int i = 0; i < lookup->result->natts; i++)
	{
		if (lookup->described_formats[i] != sender->formats[i])
			return false;
	}
	return NamesNeedNoConversion();
}

/* Send a RowDescription: PostgreSQL's, or a copy of it (DIRECT_LOOKUPS-6). */
void
DescribeLookup(RowSender *sender, PlannedStmt *stmt)
{
	Lookup	   *lookup = sender->lookup;
	StringInfo	message = &sender->message;
	ErrorContextCallback *context;
	const char *statement;

	if (likely(lookup->description_length > 0 && DescriptionFits(sender)))
	{
		pq_putmessage(PqMsg_RowDescription, lookup->description,
					  lookup->description_length);
		return;
	}

	/* an error in a Describe message names no statement or parameters */
	context = error_context_stack;
	statement = debug_query_string;
	error_context_stack = NULL;
	debug_query_string = NULL;
	SendRowDescriptionMessage(message, lookup->result,
							  stmt->planTree->targetlist,
							  unconstify(int16 *, sender->formats));
	error_context_stack = context;
	debug_query_string = statement;
	if (NamesNeedNoConversion())
	{
		Assert(message->len <= GetMemoryChunkSpace(lookup->description));
		memcpy(lookup->description, message->data, message->len);
		memcpy(lookup->described_formats, sender->formats,
			   lookup->result->natts * sizeof(int16));
		lookup->description_length = message->len;
	}
}

/*
 * Add a column by its type's function.  That may keep something in its
 * FmgrInfo, so each execution has its own.
 */
static pg_noinline void
SendByFunction(RowSender *sender, int number, Datum value)
{
	int16		format = sender->formats[number];
	FmgrInfo   *function;
	MemoryContext oldcontext;

	if (sender->functions == NULL)
	{
		sender->functions = palloc0_array(FmgrInfo,
										  sender->lookup->result->natts);
		sender->row_context = AllocSetContextCreate(CurrentMemoryContext,
													"Direct lookup's row",
													ALLOCSET_DEFAULT_SIZES);
	}
	function = &sender->functions[number];
	if (!OidIsValid(function->fn_oid))
		fmgr_info_copy(function, &sender->lookup->columns[number].output[format],
					   CurrentMemoryContext);

	oldcontext = MemoryContextSwitchTo(sender->row_context);
	if (format == FORMAT_TEXT)
	{
		char	   *string = OutputFunctionCall(function, value);

		pq_sendcountedtext(&sender->message, string, (int) strlen(string));
	}
	else
	{
		bytea	   *bytes = SendFunctionCall(function, value);
		int			size = (int) VARSIZE(bytes) - VARHDRSZ;

		pq_sendint32(&sender->message, size);
		pq_sendbytes(&sender->message, VARDATA(bytes), size);
	}
	MemoryContextSwitchTo(oldcontext);
}

/* Send a DataRow with the lookup's columns of a row of its table. */
void
SendLookupRow(RowSender *sender, TupleTableSlot *row)
{
	Lookup	   *lookup = sender->lookup;
	StringInfo	message = &sender->message;

	slot_getsomeattrs(row, lookup->width);
	pq_beginmessage_reuse(message, PqMsg_DataRow);
	pq_sendint16(message, lookup->result->natts);
	for (int i = 0; i < lookup->result->natts; i++)
	{
		LookupColumn *column = &lookup->columns[i];
		int16		format = sender->formats[i];

		if (row->tts_isnull[column->offset])
			pq_sendint32(message, -1);
		else if (!AbreastFastPathSendColumn(message, &column->output[format],
											format,
											row->tts_values[column->offset]))
			SendByFunction(sender, i, row->tts_values[column->offset]);
	}
	pq_endmessage_reuse(message);
	if (sender->row_context != NULL)
		MemoryContextReset(sender->row_context);
}
