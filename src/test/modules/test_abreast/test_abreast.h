/*-------------------------------------------------------------------------
 *
 * test_abreast.h
 *	  What each part of the tests' library does when that is loaded.
 *
 * Copyright (c) 2026, The Abreast Project
 *
 * src/test/modules/test_abreast/test_abreast.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEST_ABREAST_H
#define TEST_ABREAST_H

extern void test_alignment_init(void);
extern void test_plancache_init(void);

#endif							/* TEST_ABREAST_H */
