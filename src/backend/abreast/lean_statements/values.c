/*-------------------------------------------------------------------------
 *
 * values.c
 *	  Reads parameters and sends columns of the commonest types directly.
 *
 * These go by the OID of a built-in function, for which the function manager
 * never asks the catalogs, calls a hook or keeps statistics
 * (LEAN_STATEMENTS-7).
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/lean_statements/values.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/lean_statements_values.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "varatt.h"

/* A function can change the client's encoding, so this is asked each time. */
static inline bool
EncodingsAgree(void)
{
	return pg_get_client_encoding() == GetDatabaseEncoding();
}

/* OidInputFunctionCall() for a parameter, which has no typmod. */
Datum
AbreastFastPathReadParameter(Oid function, char *string, Oid ioparam)
{
	if (abreast_fast_paths && string != NULL)
	{
		if (function == F_INT4IN)
			return Int32GetDatum(pg_strtoint32(string));
		if (function == F_INT8IN)
			return Int64GetDatum(pg_strtoint64(string));
	}
	return OidInputFunctionCall(function, string, ioparam, -1);
}

/* Make room for a column of at most this size, and say where its bytes go. */
static inline char *
BeginColumn(StringInfo message, int size)
{
	if (unlikely(message->maxlen - message->len <= size + (int) sizeof(uint32)))
		enlargeStringInfo(message, size + (int) sizeof(uint32));
	return message->data + message->len + sizeof(uint32);
}

static inline bool
EndColumn(StringInfo message, int size)
{
	pq_writeint32(message, size);
	message->len += size;
	return true;
}

static inline bool
SendBytes(StringInfo message, const void *bytes, int size)
{
	memcpy(BeginColumn(message, size), bytes, size);
	return EndColumn(message, size);
}

static inline bool
SendDigits(StringInfo message, int64 value)
{
	if (!EncodingsAgree())
		return false;
	return EndColumn(message,
					 pg_lltoa(value, BeginColumn(message, MAXINT8LEN + 1)));
}

static inline bool
SendString(StringInfo message, Datum value, bool binary)
{
	const struct varlena *string = (const struct varlena *) DatumGetPointer(value);
	Size		size;

	/* detoasting and converting allocate, which needs the row's context */
	if (VARATT_IS_EXTERNAL(string) || VARATT_IS_COMPRESSED(string))
		return false;
	if (!EncodingsAgree())
		return false;
	size = VARSIZE_ANY_EXHDR(string);

	/* an output function returns a C string, which ends at any zero byte */
	if (!binary)
		size = strnlen(VARDATA_ANY(string), size);
	return SendBytes(message, VARDATA_ANY(string), (int) size);
}

static inline bool
SendColumn(StringInfo message, Oid function, Datum value)
{
	uint16		two;
	uint32		four;
	uint64		eight;

	switch (function)
	{
		case F_INT2OUT:
			return SendDigits(message, DatumGetInt16(value));
		case F_INT4OUT:
			return SendDigits(message, DatumGetInt32(value));
		case F_INT8OUT:
			return SendDigits(message, DatumGetInt64(value));
		case F_BOOLOUT:
			return EncodingsAgree() &&
				SendBytes(message, DatumGetBool(value) ? "t" : "f", 1);
		case F_TEXTOUT:
		case F_VARCHAROUT:
		case F_BPCHAROUT:
			return SendString(message, value, false);
		case F_INT2SEND:
			two = pg_hton16(DatumGetInt16(value));
			return SendBytes(message, &two, sizeof(two));
		case F_INT4SEND:
			four = pg_hton32(DatumGetInt32(value));
			return SendBytes(message, &four, sizeof(four));
		case F_INT8SEND:
			eight = pg_hton64(DatumGetInt64(value));
			return SendBytes(message, &eight, sizeof(eight));
		case F_BOOLSEND:
			return SendBytes(message, DatumGetBool(value) ? "\1" : "\0", 1);
		case F_TEXTSEND:
		case F_VARCHARSEND:
		case F_BPCHARSEND:
			return SendString(message, value, true);
		default:
			return false;
	}
}

#ifdef USE_ASSERT_CHECKING
/* Does the message, from this point on, hold what the function would give? */
static bool
FunctionAgrees(StringInfo message, int start, FmgrInfo *function, bool binary,
			   Datum value)
{
	void	   *result = DatumGetPointer(FunctionCall1(function, value));
	uint32		size = binary ? VARSIZE(result) - VARHDRSZ : strlen(result);
	uint32		length_word = pg_hton32(size);
	char	   *column = message->data + start;
	bool		same;

	same = message->len - start == sizeof(size) + size &&
		memcmp(column, &length_word, sizeof(size)) == 0 &&
		memcmp(column + sizeof(size), binary ? VARDATA(result) : result,
			   size) == 0;
	pfree(result);
	return same;
}
#endif

/*
 * Add a column that is not null to a DataRow message.  Returns false, having
 * done nothing, if its output or send function has to be called.
 */
bool
AbreastFastPathSendColumn(StringInfo message, FmgrInfo *function, int16 format,
						  Datum value)
{
	int			start PG_USED_FOR_ASSERTS_ONLY = message->len;

	if (!abreast_fast_paths || !SendColumn(message, function->fn_oid, value))
		return false;
	Assert(FunctionAgrees(message, start, function, format != 0, value));
	return true;
}
