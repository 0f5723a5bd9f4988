/*-------------------------------------------------------------------------
 *
 * text.c
 *	  Matches a text with one that differs from it only in literals and
 *	  comments.
 *
 * A text fits a template if it is the same, byte for byte, outside the holes,
 * and each hole holds one whole token of the kind that it held.  It then has
 * the same tokens but for those, and the scanner need not run (PLANCACHE-5).
 *
 * Nothing here is a full scanner, and nothing needs to be.  Where it cannot be
 * sure of a token it makes no hole, and that part of the text must then match
 * byte for byte.  All of it assumes standard_conforming_strings, which
 * GetAnalysisEnvironment() has checked.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/plancache/texts/text.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "common/int.h"
#include "fmgr.h"
#include "nodes/miscnodes.h"
#include "parser/parse_node.h"
#include "port/pg_crc32c.h"
#include "private.h"
#include "utils/datum.h"

/* An integer with so few digits always fits an int4. */
#define SHORT_INTEGER 9

/* Makes an ASCII letter lower case, whatever the locale. */
#define LOWER_CASE_BIT 0x20

static inline bool
IsDigit(unsigned char c)
{
	return c >= '0' && c <= '9';
}

/*
 * Can this be part of a word?  The scanner takes every byte of a multibyte
 * character for a letter, and so must we.
 */
static inline bool
IsLetter(unsigned char c)
{
	return ((c | LOWER_CASE_BIT) >= 'a' && (c | LOWER_CASE_BIT) <= 'z') ||
		c == '_' || c == '$' || IS_HIGHBIT_SET(c);
}

static inline const char *
SkipDigits(const char *p)
{
	while (IsDigit(*p))
		p++;
	return p;
}

/* The kind of the token that begins here, which must be one of ours. */
static inline HoleKind
TokenKind(const char *p)
{
	if (!IsDigit(*p))
		return *p == '\'' ? HOLE_STRING : HOLE_COMMENT;
	p = SkipDigits(p);
	return p[0] == '.' && IsDigit(p[1]) ? HOLE_DECIMAL : HOLE_INTEGER;
}

/* The length of the token of this kind that begins here, or 0 if none does. */
static inline int
TokenLength(HoleKind kind, const char *start)
{
	const char *p = start;

	switch (kind)
	{
		case HOLE_INTEGER:
			return SkipDigits(p) - start;

		case HOLE_DECIMAL:
			p = SkipDigits(p);
			return p > start && p[0] == '.' && IsDigit(p[1]) ?
				SkipDigits(p + 1) - start : 0;

		case HOLE_STRING:
			/* a doubled quote reads as two strings that touch */
			while (*p == '\'')
			{
				if ((p = strchr(p + 1, '\'')) == NULL)
					return 0;
				p++;
			}
			return p - start;

		case HOLE_COMMENT:
			if (p[0] != '/' || p[1] != '*')
				return 0;
			for (p += 2; (p = strchr(p, '*')) != NULL; p++)
			{
				if (p[-1] == '/' && p > start + 2)
					return 0;	/* another is nested in it */
				if (p[1] == '/')
					return p + 2 - start;
			}
			return 0;
	}
	pg_unreachable();
}

/*
 * A quick test that most other statements fail.
 *
 * It spares BEGIN, COMMIT and the like the cost of being hashed and noted.  A
 * comment or a parenthesis may hide a query, so those pass.  A terminator
 * matches no letter, so this never reads past the end.
 */
static inline bool
MayBeQuery(const char *p)
{
	static const char keywords[][4] = {
		"sel", "ins", "upd", "del", "wit", "val", "tab"
	};

	while (*p == ' ' || *p == '\n' || *p == '\t' || *p == '\r')
		p++;
	for (int i = 0; i < lengthof(keywords); i++)
	{
		if ((p[0] | LOWER_CASE_BIT) == keywords[i][0] &&
			(p[1] | LOWER_CASE_BIT) == keywords[i][1] &&
			(p[2] | LOWER_CASE_BIT) == keywords[i][2])
			return true;
	}
	return *p == '/' || *p == '-' || *p == '(';
}

/*
 * Hash all of a text but its numbers, strings and comments.  Returns false if
 * it cannot be a query that we could remember.
 *
 * Quoted names and escapes are not followed, for speed.  At worst a text then
 * hashes unlike the entry that it would have matched.
 */
bool
HashText(const char *text, int *length, uint32 *hash)
{
	const char *hashed = text;
	const char *p = text;
	pg_crc32c	crc;

	if (!MayBeQuery(text) ||
		(*length = strnlen(text, MAX_TEXT_LENGTH)) == MAX_TEXT_LENGTH)
		return false;

	/* CRC-32C can be fed in pieces, and most processors have it built in */
	INIT_CRC32C(crc);
	while (*(p += strcspn(p, "0123456789'/-")) != '\0')
	{
		int			skipped;

		if (*p == '-')
			p += p[1] == '-' ? strcspn(p, "\n\r") : 1;
		else if (*p == '/' && p[1] != '*')
			p++;
		else if (IsDigit(*p) && text <p && IsLetter(p[-1]))
			p = SkipDigits(p);
		else
		{
			if ((skipped = TokenLength(TokenKind(p), p)) == 0)
				break;
			COMP_CRC32C(crc, hashed, p - hashed);
			hashed = p += skipped;
		}
	}
	if (hashed < &text[*length])
		COMP_CRC32C(crc, hashed, &text[*length] - hashed);
	*hash = crc;
	return true;
}

/*
 * Find all that could become holes.  Returns how many, or TOO_MANY_TOKENS, or
 * -1 if the text is of a kind that we do not follow.  *other_strings says
 * whether the text also has a string that could not become one.
 */
int
FindTokens(const char *text, Hole *holes, bool *other_strings)
{
	const char *p = text;
	int			count = 0;

	*other_strings = false;
	while (*p != '\0')
	{
		if (IsLetter(*p))
		{
			const char *word = p;

			while (IsLetter(*p) || IsDigit(*p))
				p++;

			/*
			 * A dollar quote can hide anything, and so can a string with
			 * escapes.
			 */
			if (*word == '$' && (p == word + 1 || SkipDigits(word + 1) != p))
				return -1;
			if (*p == '\'' && p == word + 1 && (*word | LOWER_CASE_BIT) == 'e')
			{
				for (p++; *p != '\0' && (*p != '\'' || p[1] == '\''); p++)
					p += (*p == '\\' || *p == '\'') && p[1] != '\0';
				if (*p == '\0')
					return -1;
				p++;
				*other_strings = true;

				/* it could continue in another string, with escapes too */
				word = p + strspn(p, " \t\n\r\f\v");
				if (*word == '\'' || *word == '-')
					return -1;
			}
		}
		else if (IsDigit(*p) || *p == '\'' || (p[0] == '/' && p[1] == '*'))
		{
			HoleKind	kind = TokenKind(p);
			int			length = TokenLength(kind, p);
			const char *next = p + length;
			Hole		hole = {kind, (int) (p - text), length};

			if (length == 0)
				return -1;
			if (count == MAX_HOLES)
				return TOO_MANY_TOKENS;

			/*
			 * Leave out what may be only the first part of a token, as in
			 * 1e5, or a string that continues on the next line, perhaps after
			 * a comment.
			 */
			if (kind == HOLE_STRING)
				next += strspn(next, " \t\n\r\f\v");
			if (kind == HOLE_COMMENT ||
				(kind == HOLE_STRING ?
				 *next != '\'' && (next[0] != '-' || next[1] != '-') :
				 !IsLetter(*next) && *next != '.'))
				holes[count++] = hole;
			else if (kind == HOLE_STRING)
				*other_strings = true;
			p += length;
		}
		else if (*p == '"')
		{
			if ((p = strchr(p + 1, '"')) == NULL)
				return -1;
			p++;
		}
		else
			p += p[0] == '-' && p[1] == '-' ? strcspn(p, "\n\r") : 1;
	}
	return count;
}

/*
 * Read digits as the parser would.  Returns their type, or InvalidOid if that
 * is numeric.
 *
 * A negative number is summed downwards, since the least int8 has no positive
 * twin.
 */
static inline Oid
ReadInteger(const Hole *hole, const char *digits, int length, int64 *value)
{
	*value = 0;
	for (int i = 0; i < length; i++)
	{
		if (pg_mul_s64_overflow(*value, 10, value) ||
			pg_add_s64_overflow(*value,
								hole->negative ? '0' - digits[i] :
								digits[i] - '0',
								value))
			return InvalidOid;
	}
	return *value == (int32) *value ? INT4OID : INT8OID;
}

/*
 * Does a text fit a template, with integers of the same types?
 *
 * The parser gives an integer its type by its size, and the type decides which
 * operator analysis picks.  So 5 and 5000000000 cannot share an entry.
 * "match" is overwritten even if the text does not fit.
 */
bool
MatchText(const Template *template, const char *text, int length,
		  TextMatch *match)
{
	int			done = 0;
	int			shift = 0;

	Assert(length < MAX_TEXT_LENGTH && text[length] == '\0');

	for (int i = 0; i < template->nholes; i++)
	{
		const Hole *hole = &template->holes[i];
		const char *token;
		int			token_length;
		int64		number;

		/* the first test keeps memcmp() within the text */
		if (hole->start + shift >= length ||
			memcmp(&text[done + shift], &template->text[done],
				   hole->start - done) != 0)
			return false;

		token = &text[hole->start + shift];
		token_length = TokenLength(hole->kind, token);
		if (token_length == 0)
			return false;
		if (hole->kind == HOLE_INTEGER &&
			hole->learned->consttype !=
			(token_length <= SHORT_INTEGER ? INT4OID :
			 ReadInteger(hole, token, token_length, &number)))
			return false;
		if (hole->fixed &&
			(token_length != hole->length ||
			 memcmp(token, &template->text[hole->start], token_length) != 0))
			return false;

		match->shifts[i] = shift += token_length - hole->length;
		done = hole->start + hole->length;
	}
	match->text = text;

	return length == template->length + shift &&
		memcmp(&text[done + shift], &template->text[done],
			   template->length - done) == 0;
}

/*
 * Convert a literal, or return false if stock would raise an error.
 *
 * The error itself is left to stock's analysis, which gives it the right
 * position and order (PLANCACHE-4).
 */
bool
ReadLiteral(const Hole *hole, const char *token, int length, Datum *value)
{
	ErrorSaveContext errors = {T_ErrorSaveContext};
	FmgrInfo	input;
	char	   *string;
	int			n = 0;

	Assert(hole->kind != HOLE_COMMENT && hole->learned != NULL && length > 0);

	if (hole->kind == HOLE_INTEGER)
	{
		int64		number;
		Oid			type = ReadInteger(hole, token, length, &number);

		*value = type == INT4OID ? Int32GetDatum(number) :
			Int64GetDatum(number);
		return type == hole->learned->consttype;
	}

	if (hole->kind == HOLE_DECIMAL)
		string = pnstrdup(token - hole->negative, length + hole->negative);
	else
	{
		/* dropping the quotes leaves room for the terminator */
		string = palloc(length);
		for (int i = 1; i < length - 1; i += token[i] == '\'' ? 2 : 1)
			string[n++] = token[i];
		string[n] = '\0';
	}
	fmgr_info(hole->input, &input);
	return InputFunctionCallSafe(&input, string, hole->ioparam, hole->typmod,
								 (Node *) &errors, value);
}

/*
 * ReadLiteral(), with the position of the token in any error that gets
 * through.
 */
static bool
ReadString(const Hole *hole, const char *source, int start, int length,
		   Datum *value)
{
	ParseState	pstate = {.p_sourcetext = source};
	ParseCallbackState callback;
	bool		valid;

	setup_parser_errposition_callback(&callback, &pstate, start);
	valid = ReadLiteral(hole, &source[start], length, value);
	cancel_parser_errposition_callback(&callback);
	return valid;
}

static inline bool
IsLearnedValue(const Hole *hole, Datum value)
{
	return datumIsEqual(value, hole->learned->constvalue,
						hole->learned->constbyval, hole->learned->constlen);
}

/*
 * Read the literals of a matching text, each into the next of "values".  Every
 * one is read anew, since 'now' or a label can have changed (PLANCACHE-6).
 * REASON_LEARNING means that all were read, but that one differs from the
 * template's in a hole that is not yet proven (PLANCACHE-5).
 */
Reason
ReadLiterals(const Template *template, const TextMatch *match,
			 ParamExternData *values)
{
	Reason		reason = REASON_NONE;

	for (int i = 0; i < template->nholes; i++)
	{
		const Hole *hole = &template->holes[i];
		int			start = hole->start + (i > 0 ? match->shifts[i - 1] : 0);
		int			length =
			hole->start + hole->length + match->shifts[i] - start;
		Datum		value;

		if (hole->kind == HOLE_COMMENT)
			continue;

		if (hole->kind == HOLE_STRING)
		{
			if (!ReadString(hole, match->text, start, length, &value))
				return Because(REASON_LITERAL, "invalid literal");
		}
		else if (!ReadLiteral(hole, &match->text[start], length, &value))
			return Because(REASON_LITERAL, "invalid literal");

		if (!hole->fixed)
			SetValue(values++, hole->learned->consttype, value, false,
					 PARAM_FLAG_CONST);

		/*
		 * Until a hole is proven, we do not know that its constant came from
		 * its token alone.  So only the very same token is trusted.  Another
		 * spelling of the same value is not: it may differ where analysis
		 * read it for something else too.
		 */
		if (hole->proven)
			continue;
		if (!IsLearnedValue(hole, value))
		{
			if (hole->fixed)
				return REASON_CHANGED;
			reason = REASON_LEARNING;
		}
		else if (length != hole->length ||
				 memcmp(&match->text[start], &template->text[hole->start],
						length) != 0)
			reason = REASON_LEARNING;
	}
	return reason;
}

/*
 * Analysis of a text with these literals has made the query that the template
 * promised.
 */
void
ProveHoles(Template *template, const ParamExternData *values)
{
	for (Hole *hole = template->holes;
		 hole < template->holes + template->nholes; hole++)
	{
		if (HoleIsInput(hole))

			/* only a value that differs has shown anything */
			hole->proven |= !IsLearnedValue(hole, values++->value);
	}
}

#ifdef USE_ASSERT_CHECKING
/* Check every invariant of a template.  This changes nothing. */
void
AssertTemplateIsSound(const Template *template)
{
	int			end = 0;

	Assert(template->length == strlen(template->text));
	Assert(template->nholes >= 0 && template->nholes <= MAX_HOLES);

	for (int i = 0; i < template->nholes; i++)
	{
		const Hole *hole = &template->holes[i];
		const char *token = &template->text[hole->start];

		/* each is one whole token, after the one before */
		Assert(hole->start >= end && hole->length > 0);
		end = hole->start + hole->length;
		Assert(end <= template->length);
		Assert(TokenKind(token) == hole->kind);
		Assert(TokenLength(hole->kind, token) == hole->length);

		Assert((hole->learned == NULL) == (hole->kind == HOLE_COMMENT));
		if (hole->learned == NULL)
			continue;

		/* analysis made a constant of it at that place (PLANCACHE-5) */
		Assert(hole->learned->location == hole->start - hole->negative);
		Assert(!hole->learned->constisnull && OidIsValid(hole->input));
		Assert(!hole->negative || token[-1] == '-');

		/* a fixed one is there only to be read again (PLANCACHE-6) */
		Assert(!hole->fixed || (hole->unstable && !hole->proven));
	}
}
#endif
