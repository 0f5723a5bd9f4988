/*-------------------------------------------------------------------------
 *
 * test_oauth.c
 *	  A validator for OAuth, to which a token is its bearer's name.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * IDENTIFICATION
 *	  src/test/modules/test_abreast/test_oauth.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "libpq/oauth.h"

static bool
BelieveToken(const ValidatorModuleState *state, const char *token,
			 const char *role, ValidatorModuleResult *result)
{
	result->authn_id = pstrdup(token);
	result->authorized = true;
	return true;
}

const OAuthValidatorCallbacks *
_PG_oauth_validator_module_init(void)
{
	static const OAuthValidatorCallbacks callbacks = {
		.magic = PG_OAUTH_VALIDATOR_MAGIC,
		.validate_cb = BelieveToken,
	};

	return &callbacks;
}
