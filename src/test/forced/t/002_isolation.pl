
# Copyright (c) 2026, The Abreast Project

# PostgreSQL's isolation suite, with both caches serving from the first execution.

use strict;
use warnings FATAL => 'all';

use Forced;
use Test::More;

run_forced('isolation', 'pg_isolation_regress', 'isolation_schedule');

done_testing();
