# src/backend/abreast/folder.mk
#
# The makefile of each folder includes this, once it has set OBJS.

# The JIT compiler inlines no function that is compiled so.  Ours use hidden
# symbols, which the code that it makes could not reach.
BITCODE_CFLAGS += -fno-inline-functions

include $(top_srcdir)/src/backend/common.mk
