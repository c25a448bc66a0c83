/* knowledge.h: a sparse vector clock: for each key, the time up to which its accesses are known to
 * have happened.
 *
 * A value never changes, and shares most of its memory with those that it was made from, so a chain
 * of n hand-overs costs n log n. NULL knows nothing. Host threads may share a value. */
#ifndef CUSH_KNOWLEDGE_H
#define CUSH_KNOWLEDGE_H

#include <stdint.h>

typedef struct Knowledge Knowledge;

/* Returns 0 for a key that it does not know. */
uint32_t knowledge_get(const Knowledge *node, uint64_t key);

/* These replace `*knowledge`, which the caller owns, with one that knows more. */
void knowledge_raise(Knowledge **knowledge, uint64_t key, uint32_t time);
void knowledge_learn(Knowledge **knowledge, Knowledge *other);

/* Takes one more reference, and returns the node. These accept NULL. */
Knowledge *knowledge_retain(Knowledge *node);
void knowledge_release(Knowledge *node);

#endif
