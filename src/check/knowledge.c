/* A binary radix tree with no single-child nodes (a Patricia tree), counted by references. */
#include "check/knowledge.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/mem.h"

struct Knowledge {
  uint64_t prefix; /* of a leaf, its key */
  uint64_t bit;    /* on which the children differ; 0 in a leaf */
  Knowledge *children[2];
  uint32_t time;
  _Atomic uint32_t references;
};

static bool covers(const Knowledge *node, uint64_t key) {
  return (key & -(node->bit << 1)) == node->prefix;
}

uint32_t knowledge_get(const Knowledge *node, uint64_t key) {
  while (node && node->bit) node = node->children[(key & node->bit) != 0];
  return node && node->prefix == key ? node->time : 0;
}

Knowledge *knowledge_retain(Knowledge *node) {
  if (node) node->references++;
  return node;
}

void knowledge_release(Knowledge *node) {
  if (!node || --node->references) return;
  knowledge_release(node->children[0]);
  knowledge_release(node->children[1]);
  free(node);
}

static Knowledge *make(Knowledge node) {
  Knowledge *made = mem_resize(NULL, 1, sizeof *made);
  *made = node;
  atomic_init(&made->references, 1);
  return made;
}

/* Takes over `left` and `right`. Gives back one of the two models if it has just those children. */
static Knowledge *branch(Knowledge *model, Knowledge *other, Knowledge *left, Knowledge *right) {
  assert(left && right);
  Knowledge *same = left == model->children[0] && right == model->children[1]   ? model
                    : left == other->children[0] && right == other->children[1] ? other
                                                                                : NULL;
  if (!same)
    return make((Knowledge){.prefix = model->prefix, .bit = model->bit, .children = {left, right}});
  left->references--;
  right->references--;
  return knowledge_retain(same);
}

static Knowledge *unite(Knowledge *a, Knowledge *b) {
  if (!a || !b || a == b) return knowledge_retain(a ? a : b);
  if (a->bit < b->bit) return unite(b, a);
  if (a->bit == b->bit && a->prefix == b->prefix) {
    if (!a->bit) return knowledge_retain(b->time >= a->time ? b : a);
    return branch(b, a, unite(a->children[0], b->children[0]),
                  unite(a->children[1], b->children[1]));
  }
  if (a->bit > b->bit && covers(a, b->prefix)) {
    const bool is_right = b->prefix & a->bit;
    return branch(a, a, unite(a->children[0], is_right ? NULL : b),
                  unite(a->children[1], is_right ? b : NULL));
  }
  const uint64_t bit = (uint64_t)1 << (63 - __builtin_clzll(a->prefix ^ b->prefix));
  const bool a_is_right = a->prefix & bit;
  return make((Knowledge){
      .prefix = a->prefix & -(bit << 1),
      .bit = bit,
      .children = {knowledge_retain(a_is_right ? b : a), knowledge_retain(a_is_right ? a : b)}});
}

void knowledge_learn(Knowledge **knowledge, Knowledge *other) {
  if (!other || other == *knowledge) return;
  Knowledge *united = unite(*knowledge, other);
  knowledge_release(*knowledge);
  *knowledge = united;
}

void knowledge_raise(Knowledge **knowledge, uint64_t key, uint32_t time) {
  if (knowledge_get(*knowledge, key) >= time) return;
  Knowledge *leaf = make((Knowledge){.prefix = key, .time = time});
  knowledge_learn(knowledge, leaf);
  knowledge_release(leaf);
}
