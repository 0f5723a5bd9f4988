/*-------------------------------------------------------------------------
 *
 * tls_rules.c
 *	  Whether pg_hba.conf lets a parked process take a TLS handshake.
 *
 * A client names its database and role only after the handshake, and the
 * connection cannot then move to another process.  So a parked process takes
 * a handshake only if any other login from that address would be refused.
 * This file admits nobody: PostgreSQL's code still matches the rules.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/backend/abreast/parked_backends/tls_rules.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "abreast/parked_backends.h"
#include "libpq/ifaddr.h"
#include "parked_internal.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/* A reload that fails for TLS changes the setting, but not what is in force. */
bool		abreast_tls_has_crl_dir = false;

typedef enum AddressMatch
{
	ADDRESS_DIFFERS,
	ADDRESS_MAY_MATCH,
	ADDRESS_MATCHES,
} AddressMatch;

/* What the lines so far do with the TLS connections from one address. */
typedef struct Admission
{
	bool		sessions_rejected;	/* can no later line admit a session? */
	bool		replication_rejected;	/* nor physical replication? */
	bool		has_key;
	ParkKey		key;
} Admission;

static bool
IsKeyword(const AuthToken *token, const char *keyword)
{
	return !token->quoted && strcmp(token->string, keyword) == 0;
}

static bool
HasKeyword(List *tokens, const char *keyword)
{
	foreach_ptr(AuthToken, token, tokens)
	{
		if (IsKeyword(token, keyword))
			return true;
	}
	return false;
}

/* Does the token stand for at most one name? */
static bool
IsSingleName(const AuthToken *token)
{
	return token->regex == NULL && strlen(token->string) < NAMEDATALEN &&
		!IsKeyword(token, "all") && (token->quoted || token->string[0] != '+');
}

/* Host names and the machine's own addresses can change, so we ask neither. */
static AddressMatch
MatchAddress(const HbaLine *line, const SockAddr *client)
{
	if (line->conntype == ctLocal || line->conntype == ctHostNoSSL ||
		line->conntype == ctHostGSS)
		return ADDRESS_DIFFERS;
	if (line->ip_cmp_method == ipCmpAll)
		return ADDRESS_MATCHES;
	if (line->ip_cmp_method != ipCmpMask || line->hostname != NULL)
		return ADDRESS_MAY_MATCH;
	if (line->addr.ss_family == client->addr.ss_family &&
		pg_range_sockaddr(&client->addr, &line->addr, &line->mask))
		return ADDRESS_MATCHES;
	return ADDRESS_DIFFERS;
}

/* Returns false if the pair of tokens may admit a second key. */
static bool
Admit(Admission *admission, const AuthToken *database, const AuthToken *role)
{
	ParkKey		key;

	if (IsKeyword(database, "replication"))
		return admission->replication_rejected;
	if (admission->sessions_rejected)
		return true;
	if (!IsSingleName(database) || !IsSingleName(role) ||
		IsKeyword(database, "samerole") || IsKeyword(database, "samegroup"))
		return false;

	namestrcpy(&key.role, role->string);
	namestrcpy(&key.database,
			   IsKeyword(database, "sameuser") ? role->string : database->string);
	if (admission->has_key)
		return memcmp(&key, &admission->key, sizeof(key)) == 0;
	admission->key = key;
	admission->has_key = true;
	return true;
}

/* To ignore a rejection that is less than total errs on the safe side. */
static void
Reject(Admission *admission, const HbaLine *line)
{
	if (!HasKeyword(line->roles, "all"))
		return;
	if (HasKeyword(line->databases, "all"))
		admission->sessions_rejected = true;
	if (HasKeyword(line->databases, "replication"))
		admission->replication_rejected = true;
}

/*
 * Can a client at this address log in over TLS with only one key, and with
 * which (PARKED_BACKENDS-12)?  The rules do not tell logical replication from
 * a session, so the caller must also see that the role may not replicate.
 */
bool
TlsAdmitsOneKey(const SockAddr *client, ParkKey *key)
{
	Admission	admission = {0};

	/* OpenSSL reads these files on demand, and keeps what it has read */
	if (abreast_tls_has_crl_dir)
		return false;

	Assert(PostmasterContext != NULL);
	foreach_ptr(HbaLine, line, AbreastHbaLines())
	{
		AddressMatch match = MatchAddress(line, client);

		if (match == ADDRESS_MATCHES && line->auth_method == uaReject)
			Reject(&admission, line);
		if (match == ADDRESS_DIFFERS || line->auth_method == uaReject)
			continue;

		foreach_ptr(AuthToken, database, line->databases)
		{
			foreach_ptr(AuthToken, role, line->roles)
			{
				if (!Admit(&admission, database, role))
					return false;
			}
		}
	}
	*key = admission.key;
	return admission.has_key;
}
