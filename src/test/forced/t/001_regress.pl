
# Copyright (c) 2026, The Abreast Project

# PostgreSQL's regression suite, with both caches serving from the first execution.

use strict;
use warnings FATAL => 'all';

use Forced;
use Test::More;

run_forced('regress', 'pg_regress', 'parallel_schedule');

done_testing();
