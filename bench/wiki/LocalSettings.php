<?php
// What MediaWiki's installer chooses for PostgreSQL where PHP has no APCu, with Debian's cache of messages in files.

$home = getenv( 'WIKI_HOME' );

$wgSitename = 'Bench';
$wgServer = getenv( 'WIKI_SERVER' );
$wgScriptPath = '';
$wgSecretKey = file_get_contents( "$home/secret" );
$wgLocaltimezone = 'UTC';
$wgCacheDirectory = "$home/cache";
$wgTmpDirectory = $home;
$wgUploadDirectory = "$home/images";
$wgMainCacheType = CACHE_NONE;
$wgDefaultSkin = 'vector';
$wgShowExceptionDetails = true;
wfLoadSkin( 'Vector' );

$wgDBtype = 'postgres';
$wgDBserver = getenv( 'PGHOST' );
$wgDBport = getenv( 'PGPORT' );
$wgDBname = getenv( 'PGDATABASE' );
$wgDBuser = getenv( 'PGUSER' );
$wgDBpassword = '';
$wgDBmwschema = 'mediawiki';

// Whatever could call another host is off.  Jobs run at the end of a request, as they do by default.
$wgPingback = false;
$wgUseInstantCommons = false;
$wgEnableEmail = false;
$wgEnableUploads = false;
$wgEnableDnsBlacklist = false;
$wgRunJobsAsync = false;

// Chance decides which requests purge old rows, and each turn must get the same.
if ( isset( $_SERVER['HTTP_SEED'] ) ) {
	mt_srand( crc32( $_SERVER['HTTP_SEED'] . $_SERVER['REQUEST_URI'] ) );
}
