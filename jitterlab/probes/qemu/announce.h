/* A system call that Linux does not have, by which a guest speaks to the plugin. Its first argument is the subject. */
#pragma once
#define ANNOUNCE 27244

/* The first two are for users' programs too, so their numbers stay. */
enum subject { REGION_BEGINS = 1, REGION_ENDS, GREETING, CALL_BEGINS, CALL_RETURNS };
